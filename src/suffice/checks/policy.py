"""Which checks apply, and whether a change asks for less than its base did."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from posixpath import dirname, join, normpath
from typing import Any

import msgspec

from suffice.checks import ruff
from suffice.checks.tools import Bench
from suffice.model.evidence import Policy, Rule
from suffice.system.config import BUILT_IN, FILES, Check, Config, parse_config
from suffice.system.git import Snapshot

DEFAULT_THRESHOLD = 80.0
COVERAGE_SETTINGS = (".coveragerc", ".coveragerc.toml", "setup.cfg", "tox.ini", "pyproject.toml")
_NEUTRAL_KEYS = ("enabled", "description", "timeout")
_NEUTRAL_ARGS = ("-q", "-qq", "-v", "-vv", "--quiet", "--verbose")


def wants_ruff(snapshot: Snapshot, prefix: str) -> bool:
    folders = PurePosixPath(prefix, "x").parents
    paths = [str(folder / name) for folder in folders for name in ruff.SETTINGS]
    return ruff.is_configured(snapshot.read(paths))


def enabled_checks(config: Config, snapshot: Snapshot, bench: Bench) -> dict[str, Check]:
    """The built-in checks and then the others. With no table, Ruff must be set up to count."""
    checks = {name: kind() for name, kind in BUILT_IN.items()} | config.checks
    if "ruff" not in config.checks and not (
        bench.locate("ruff") and wants_ruff(snapshot, bench.project.prefix)
    ):
        del checks["ruff"]
    return {name: check for name, check in checks.items() if check.enabled}


def describe(config: Config, checks: dict[str, Check]) -> Policy:
    def settings(check: Check) -> dict[str, Any]:
        table = msgspec.structs.asdict(check).items()
        return {k: v for k, v in table if k not in ("enabled", "required") and v is not None}

    rules = tuple(Rule(name, check.required, settings(check)) for name, check in checks.items())
    return Policy(rules, config.evaluation.review_on, msgspec.to_builtins(config.selection))


def config_at(base: Snapshot, prefix: str, named: str | None) -> Config | None:
    """The base's configuration: the file at the path `named` if it has one, or else its own."""
    paths = [*([named] if named else []), *(prefix + name for name in FILES)]
    for path, data in base.read(paths).items():
        if base.files[path].endswith("+link"):
            target = normpath(join(dirname(path), os.fsdecode(data)))
            data = b"".join(base.read([target]).values())
        if (config := parse_config(data, path)) is not None:
            return config
    return None


def fail_under(snapshot: Snapshot, prefix: str) -> float:
    """The threshold where the configuration has none; the highest, if several files set one."""
    text = b"\n".join(snapshot.read(prefix + name for name in COVERAGE_SETTINGS).values())
    found = re.findall(rb"(?m)^[^#\n]*\bfail_under *[=:] *['\"]?(\d+\.?\d*)", text)
    return max(map(float, found), default=0) or DEFAULT_THRESHOLD


def weakenings(
    old: Config, old_checks: dict[str, Check], new: Config, new_checks: dict[str, Check]
) -> Iterator[str]:
    """Every difference that could let through a change that the old configuration would stop."""
    for name, check in old_checks.items():
        if name not in new_checks:
            yield f"the check {name} is no longer enabled"
            continue
        for key, was in msgspec.structs.asdict(check).items():
            now = getattr(new_checks[name], key, None)
            if key not in _NEUTRAL_KEYS and _asks_less(key, was, now):
                yield _sentence(f"checks.{name}.{key}", was, now)
    for table in ("evaluation", "repository", "selection"):
        for key, was in msgspec.structs.asdict(getattr(old, table)).items():
            if _asks_less(key, was, now := getattr(getattr(new, table), key)):
                yield _sentence(f"{table}.{key}", was, now)


def _asks_less(key: str, was: Any, now: Any) -> bool:
    """Where no order is known, as between two commands, any change counts."""
    match key:
        case "required" | "branch":
            return bool(was and not now)
        case "threshold" if now is None:  # coverage.py's `fail_under` takes over, at any value
            return was is not None
        case "threshold":
            return bool(now < (DEFAULT_THRESHOLD if was is None else was))
        case "changed_threshold":
            return bool((now or 0) < (was or 0))
        case "retries":
            return bool(now > was)
        case "extras" | "groups" | "review_on" | "always_run":
            return not set(was) <= set(now)
        case "edges":
            return not {(e.source, e.to) for e in was} <= {(e.source, e.to) for e in now}
        case "exclude":
            return not set(now) <= set(was)
        case "args":
            was, now = ([a for a in args if a not in _NEUTRAL_ARGS] for args in (was, now))
    return bool(was != now)


def _sentence(key: str, was: object, now: object) -> str:
    old, new = ("unset" if v is None else msgspec.json.encode(v).decode() for v in (was, now))
    return f"{key} went from {old} to {new}"
