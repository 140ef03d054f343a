"""`suffice init`: a minimal configuration, with the settings of DiffSeal and diffcone if any."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from suffice.system.config import FILES, Edge, convert_config, convert_table, parse_config
from suffice.system.errors import UsageError
from suffice.system.files import write_atomic
from suffice.system.git import find_top
from suffice.system.inputs import parse_toml, read_limited
from suffice.system.project import find_root

MINIMAL = """\
# Suffice's configuration. All of it is optional; `suffice plan` shows what applies.

[checks.pytest]
# command = "uv run pytest"

[checks.coverage]
required = false
# threshold = 80.0
# changed_threshold = 100.0

# [checks.types]
# command = "mypy src"

[evaluation]
review_on = []  # names of checks, "removed-tests", "skipped-tests", "retried-tests"
"""


class _AlwaysRun(Struct, forbid_unknown_fields=True):
    targets: str | list[str]
    why: str = ""


class _Index(Struct, forbid_unknown_fields=True):
    exclude: list[str] = []


class _Diffcone(Struct, forbid_unknown_fields=True):
    edges: list[Edge] = []
    always_run: list[_AlwaysRun] = []
    index: _Index = msgspec.field(default_factory=_Index)


def init_project(folder: Path | None = None, target: Path | None = None) -> tuple[Path, list[str]]:
    """The file written, and the files whose settings it carries over."""
    folder = (folder or Path.cwd()).resolve()
    find_top(folder)
    root = find_root(folder)
    for file in [target] if target else [root / name for name in FILES]:
        is_shared = file.name == "pyproject.toml" and not target
        if file.exists() and (not is_shared or parse_config(read_limited(file), file.name)):
            cause = "already has [tool.suffice]" if is_shared else "already exists"
            raise UsageError(f"{file.name} {cause}", "Edit it, or remove it first.")
    readers = {".diffseal.toml": _from_diffseal, "diffcone.toml": _from_diffcone}
    sources, tables = [name for name in readers if (root / name).exists()], dict[str, Any]()
    for name in sources:
        tables |= readers[name](parse_toml(read_limited(root / name), name), name)
    text = f"# Carried over from {' and '.join(sources)}.\n{''.join(_toml(tables, ()))}"
    write_atomic(target := target or root / FILES[0], (text if sources else MINIMAL).encode())
    return target, sources


def _from_diffseal(tables: dict[str, Any], name: str) -> dict[str, Any]:
    convert_config(tables, name)
    checks = tables.setdefault("checks", {})
    checks.setdefault("ruff", {})  # DiffSeal runs Ruff unless told not to
    # Its `args` are for a second run of pytest, of which only the sources still apply.
    if sources := [a for a in checks.get("coverage", {}).pop("args", ()) if a.startswith("--cov=")]:
        checks["coverage"]["args"] = [source.removeprefix("--cov=") for source in sources]
    checks.get("dependency", {}).pop("args", None)
    if not tables.get("repository", {}).get("base_revision"):
        tables.pop("repository", None)
    return tables


def _from_diffcone(tables: dict[str, Any], name: str) -> dict[str, Any]:
    old = convert_table(tables, _Diffcone, name, "")
    lists = (
        [one.targets] if isinstance(one.targets, str) else one.targets for one in old.always_run
    )
    selection = {
        "always_run": [target for targets in lists for target in targets],
        "exclude": old.index.exclude,
        "edges": msgspec.to_builtins(old.edges),
    }
    return {"selection": {key: value for key, value in selection.items() if value}}


def _toml(table: dict[str, Any], path: tuple[str, ...], brackets: int = 1) -> Iterator[str]:
    """TOML for checked settings, whose plain values are all written as in JSON."""
    nested = {k: v for k, v in table.items() if isinstance(v, dict) or (k == "edges" and v)}
    if path and (not nested or len(nested) < len(table)):
        name = ".".join(key if re.fullmatch(r"[\w-]+", key, re.A) else f'"{key}"' for key in path)
        yield f"\n{'[' * brackets}{name}{']' * brackets}\n"
    for key, value in table.items():
        if key not in nested:
            yield f"{key} = {json.dumps(value, ensure_ascii=False)}\n".replace("\x7f", "\\u007f")
    for key, value in nested.items():
        for inner in [value] if isinstance(value, dict) else value:
            yield from _toml(inner, (*path, key), 1 if inner is value else 2)
