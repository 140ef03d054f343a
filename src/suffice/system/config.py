"""The project's configuration: `suffice.toml`, or `[tool.suffice]` in `pyproject.toml`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from suffice.system.errors import UsageError
from suffice.system.inputs import parse_toml, read_limited
from suffice.system.process import split_command

T = TypeVar("T", bound=Struct)
Percent = Annotated[float, Meta(ge=0, le=100)]
FILES = ("suffice.toml", "pyproject.toml")
TEST_CONDITIONS = ("removed-tests", "skipped-tests", "retried-tests")
"""What `review_on` takes besides the names of checks."""
_ADVICE = "Correct it; docs/checks.md lists every key."


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Check(Table, frozen=True):
    enabled: bool = True
    required: bool = True
    description: str = ""
    args: tuple[str, ...] = ()
    timeout: Annotated[float, Meta(gt=0, le=10**7)] | None = None  # seconds


class CommandCheck(Check, frozen=True):
    command: str | None = None


class PytestCheck(CommandCheck, frozen=True):
    retries: Annotated[int, Meta(ge=0, le=100)] = 0


class CoverageCheck(Check, frozen=True):
    required: bool = False
    threshold: Percent | None = None  # by default coverage.py's `fail_under`, or else 80
    changed_threshold: Percent | None = None
    branch: bool = False


class DependencyCheck(Check, frozen=True):
    required: bool = False
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


class ContractCheck(Check, frozen=True, kw_only=True):
    contract: str
    cases: str
    answers: str | None = None
    provider: str | None = None
    calibration: str | None = None


class Evaluation(Table, frozen=True):
    review_on: tuple[str, ...] = ()


class Repository(Table, frozen=True):
    base_revision: str | None = None


class Edge(Table, frozen=True):
    """`source` (targets or files, as a pattern) depends on `to` (files, as a pattern)."""

    source: str = field(name="from")
    to: str
    why: str = ""


class Selection(Table, frozen=True):
    source_roots: tuple[str, ...] = ()
    always_run: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    edges: tuple[Edge, ...] = ()


class Config(Table, frozen=True):
    checks: dict[str, Any] = {}  # the tables as written; once parsed, each value is a Check
    evaluation: Evaluation = Evaluation()
    repository: Repository = Repository()
    selection: Selection = Selection()

    @property
    def pytest(self) -> PytestCheck:
        check: PytestCheck = self.checks.get("pytest", PytestCheck())
        return check

    @property
    def coverage(self) -> CoverageCheck:
        check: CoverageCheck = self.checks.get("coverage", CoverageCheck())
        return check


BUILT_IN: dict[str, type[Check]] = {
    "pytest": PytestCheck,
    "ruff": CommandCheck,
    "coverage": CoverageCheck,
    "dependency": DependencyCheck,
}


def load_config(root: Path, path: Path | None = None) -> Config:
    """The configuration in the named file; otherwise the root's own, or the defaults."""
    for file in [path] if path else [root / name for name in FILES if (root / name).exists()]:
        config = parse_config(read_limited(file), str(path or file.name))
        if config is not None:
            return config
    if path:
        raise UsageError(f"{path} has no [tool.suffice] table", "Add one, or drop `--config`.")
    return Config()


def parse_config(data: bytes, name: str) -> Config | None:
    """None for a `pyproject.toml` that does not configure Suffice."""
    if Path(name).name != "pyproject.toml":
        return convert_config(parse_toml(data, name), name)
    tools = parse_toml(data, name).get("tool") if b"suffice" in data else None
    if not isinstance(tools, dict) or "suffice" not in tools:
        return None
    return convert_config(tools["suffice"], name, "tool.suffice.")


def convert_config(raw: object, file: str, at: str = "") -> Config:
    """Check plain tables; `at` is their place in the file."""
    config = convert_table(raw, Config, file, at)
    checks = {name: _check(name, table, file, at) for name, table in config.checks.items()}
    known = {*BUILT_IN, *checks, *TEST_CONDITIONS}
    for name in config.evaluation.review_on:
        if name not in known:
            raise UsageError(
                f"{file}: `{at}evaluation.review_on` names {name!r}, which is no check or "
                f"condition; the nearest is `{nearest(name, known)}`",
                _ADVICE,
            )
    return msgspec.structs.replace(config, checks=checks)


def nearest(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    return get_close_matches(word.lower()[:100], sorted(known), n=1, cutoff=0)[0]


def _check(name: str, table: object, file: str, at: str) -> Check:
    place = f"{file}: `{at}checks.{name}`"
    if not re.fullmatch(r"\w[\w.-]{0,63}", name) or name in (*TEST_CONDITIONS, "plan-audit"):
        raise UsageError(f"{place} cannot name a check", "Use letters, digits, `_`, `-` and `.`.")
    is_contract = isinstance(table, dict) and "contract" in table
    kind = BUILT_IN.get(name, ContractCheck if is_contract else CommandCheck)
    try:
        check = convert_table(table, kind, file, f"{at}checks.{name}.")
    except UsageError:
        if name in BUILT_IN or is_contract or not _is_misspelt(name):
            raise
        check = CommandCheck()
    if isinstance(check, CommandCheck) and check.command is not None:
        try:
            split_command(check.command)
        except ValueError as error:
            raise UsageError(f"{file}: `{at}checks.{name}.command`: {error}", _ADVICE) from None
    elif kind is CommandCheck and name not in BUILT_IN:
        raise UsageError(
            f"{place} has neither `command` nor `contract`, and is not built in; "
            f"the nearest built-in check is `{nearest(name, BUILT_IN)}`",
            _ADVICE,
        )
    return check


def _is_misspelt(name: str) -> bool:
    from difflib import get_close_matches

    return bool(get_close_matches(name.lower(), BUILT_IN, cutoff=0.8))


def convert_table(raw: object, kind: type[T], file: str, at: str, advice: str = _ADVICE) -> T:
    try:
        return msgspec.convert(raw, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
    path = path.rstrip("`").lstrip(".")
    table = f"{at}{path}." if path else at
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        near = nearest(unknown[1], _keys(kind, path))
        cause = f"unknown key `{table}{unknown[1]}`; the nearest is `{near}`"
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        cause = f"the key `{table}{missing[1]}` is missing"
    else:
        cause = cause.replace("`object`", "a table").replace(" | null", "").replace(" enum", "")
        cause = f"`{table.rstrip('.')}`: {cause[0].lower()}{cause[1:]}"
    raise UsageError(f"{file}: {cause}", advice)


def _keys(kind: type[Struct], path: str) -> tuple[str, ...]:
    """The keys of the table at a path such as `selection.edges[0]`."""
    for step in re.findall(r"[a-z_]+", path):
        inner = next(f.type for f in msgspec.structs.fields(kind) if f.encode_name == step)
        kind = getattr(inner, "__args__", [inner])[0]
    return kind.__struct_encode_fields__
