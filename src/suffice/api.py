"""`suffice plan` and `suffice run` for Python callers. Bad input raises UsageError."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from suffice.model.plan import Plan
from suffice.model.suite import Request

if TYPE_CHECKING:
    from suffice.workflows.dossier import Result

AnyPath = str | os.PathLike[str]


def plan(
    folder: AnyPath = ".",
    *,
    base: str | None = None,
    head: str = "WORKTREE",
    static: bool = False,
    full: bool = False,
    pytest_args: Sequence[str] = (),
    config: AnyPath | None = None,
) -> Plan:
    """The tests that `run` would run in the project at or above the folder, and why."""
    from suffice.workflows.plan import make_plan

    request = Request(base, head, static, full, tuple(pytest_args))
    return make_plan(request, Path(folder), _path(config)).plan


def run(
    folder: AnyPath = ".",
    *,
    base: str | None = None,
    static: bool = False,
    full: bool = False,
    pytest_args: Sequence[str] = (),
    config: AnyPath | None = None,
    output_dir: AnyPath | None = None,
    sign: AnyPath | None = None,
    echo: TextIO | None = None,
) -> "Result":
    """Run the gate and write its packet. pytest's output goes to `echo`, if given."""
    from suffice.workflows.run import run_gate

    request = Request(base, "WORKTREE", static, full, tuple(pytest_args))
    return run_gate(
        request,
        Path(folder),
        _path(config),
        output_dir=_path(output_dir),
        sign=_path(sign),
        echo=echo,
    )


def _path(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path)
