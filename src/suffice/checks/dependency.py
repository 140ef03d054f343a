"""The dependency check: is what the project declares installed in its interpreter?

Judging takes longer than all the rest of a run in which nothing changed. So its answer is kept
for as long as the files that it read and the interpreter's packages stay as they were.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from suffice import __version__
from suffice.checks.tools import Bench, Found
from suffice.model.evidence import CheckOutcome, Finding
from suffice.system.config import DependencyCheck
from suffice.system.inputs import Sources
from suffice.system.memo import recall, remember


class _Kept(Struct):
    sources: Sources
    found: tuple[CheckOutcome, str, tuple[Finding, ...]]


def run_dependency(check: DependencyCheck, bench: Bench) -> Found:
    root, file = bench.project.root, bench.project.state() / "cache" / "dependency"
    folders = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *bench.python.path]
    key = ascii((__version__, root, check, bench.python, *_stamps(root, folders)))
    if (kept := recall(file, key, _Kept)) and kept.sources.are_unchanged():
        return Found(*kept.found)
    from suffice.checks.needs import judge_needs

    found = judge_needs(check, bench, sources := Sources())
    remember(file, key, _Kept(sources, (found.outcome, found.summary, found.findings)))
    return found


def _stamps(root: Path, folders: list[str]) -> Iterator[object]:
    """When each package's metadata on the interpreter's path was written."""
    for folder in folders:
        paths = [os.path.join(root, folder)]
        with suppress(OSError):  # an archive stands for all that it holds
            names = sorted(name for name in os.listdir(paths[0]) if name.lower().endswith("-info"))
            inside = ("", "/METADATA", "/PKG-INFO", "/requires.txt")
            paths = [f"{paths[0]}/{name}{file}" for name in names for file in inside]
        for path in paths:
            with suppress(OSError):
                status = os.stat(path)
                yield path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
