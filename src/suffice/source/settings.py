"""Build and runner settings, compared by meaning."""

import re
import tomllib
from hashlib import blake2b
from typing import Any

RUNNER_FILES = frozenset(
    {"pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml"}
    | {"tox.ini", "setup.cfg"}
)
_BUILD_TOOLS = ("setuptools", "hatch", "flit", "poetry", "pdm", "maturin", "scikit-build")
_BUILD_KEYS = ("dependencies", "entry-points", "scripts", "gui-scripts", "name")


def runner_settings(name: str, data: bytes) -> str:
    """A digest of what pytest takes from a file of that name; empty where it takes nothing."""
    parsed = _parse(name, data)
    if parsed is None:
        return _digest(data)
    if name == "pyproject.toml":
        return _digest(parsed.get("tool", {}).get("pytest"))
    section = parsed.get("tool:pytest" if name == "setup.cfg" else "pytest")
    return _digest([section] if "pytest" in name else section)  # an empty one still sets the root


def build_settings(name: str, data: bytes) -> str:
    """A digest of what decides how the project is built and what is installed with it."""
    parsed = _parse(name, data)
    if parsed is None:
        return _digest(data)
    if name != "pyproject.toml":
        return _digest(
            {k: v for k, v in parsed.items() if k.startswith(("options", "build"))} or None
        )
    project, tools = parsed.get("project", {}), parsed.get("tool", {})
    parts = [
        parsed.get("build-system"),
        *map(project.get, _BUILD_KEYS),
        *(_without_prose(tools.get(tool)) for tool in _BUILD_TOOLS),
    ]
    return _digest(parts if any(parts) else None)


def installed_settings(name: str, data: bytes) -> str:
    """A digest of further requirements, and of our and the plugins' tables, for static plans."""
    parsed = (_parse(name, data) if name == "pyproject.toml" else None) or {}
    tools = parsed.get("tool", {})
    ours = tools.get("suffice")
    parts = [
        parsed.get("dependency-groups"),
        parsed.get("project", {}).get("optional-dependencies"),
        {name: table for name, table in tools.items() if name.startswith(("pytest_", "pytest-"))},
        ours.get("checks") if isinstance(ours, dict) else ours,
    ]
    return _digest(parts if any(parts) else None)


def dotted_pairs(data: bytes) -> list[str]:
    """Each `module.name` in a data file, however settings or a pickle spell it."""
    pairs = re.findall(rb"\b([A-Za-z_]\w*+)(?:[.:]|\x94?\x8c.)(?=([A-Za-z_]\w*))", data, re.DOTALL)
    if data.rstrip().endswith(b"."):
        pairs += re.findall(rb"(?:c|\.)([A-Za-z_]\w{0,80}+)\n(?=([A-Za-z_]\w*)\n)", data)
    return sorted({b".".join(pair).decode() for pair in pairs})


def _without_prose(table: Any) -> Any:
    """Poetry keeps the package's description beside its build settings."""
    prose = ("version", "description", "authors", "classifiers", "keywords", "homepage", "urls")
    return {k: v for k, v in table.items() if k not in prose} if isinstance(table, dict) else table


def _parse(name: str, data: bytes) -> dict[str, Any] | None:
    """None where the file cannot be read as pytest reads it; its bytes then stand for it."""
    try:
        parsed = tomllib.loads(data.decode()) if name.endswith(".toml") else _ini(data.decode())
    except (ValueError, RecursionError):
        return None
    return parsed if all(type(parsed.get(k, {})) is dict for k in ("tool", "project")) else None


def _ini(text: str) -> dict[str, Any]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError from error
    return {section: dict(parser[section]) for section in parser.sections()}


def _digest(value: object) -> str:
    return (
        "" if value is None else blake2b(ascii(_sorted(value)).encode(), digest_size=8).hexdigest()
    )


def _sorted(value: object) -> object:
    if isinstance(value, dict):
        return sorted((key, _sorted(item)) for key, item in value.items())
    return [_sorted(item) for item in value] if isinstance(value, list) else value
