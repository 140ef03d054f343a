"""pytest's arguments: those that only change its output, those that narrow the suite, and the rest.

Only the rest can change what a test does, so only they call for another recording. An option
that is not known here is one of the rest.
"""

import os
import re
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from suffice.model.suite import Request

_SHOW = {"--tb", "--color", "--durations", "--durations-min", "--junitxml", "--junit-xml", "-r"}
_SHOW |= {"--junit-prefix", "--show-capture", "--code-highlight", "--verbosity", "--basetemp"}
_SHOW |= {"-n", "--numprocesses", "--dist", "--maxprocesses"}
_SHOW_FLAGS = {"--quiet", "--verbose", "--showlocals", "--no-header", "--no-summary", "--pdb"}
_SHOW_FLAGS |= {"--full-trace", "--disable-warnings", "--trace", "--setup-show"}
_NARROW = {"-k", "-m", "--deselect", "--ignore", "--ignore-glob"}
_NARROW_FLAGS = {"--lf", "--last-failed", "--sw", "--stepwise", "--co", "--collect-only"}
_STOP, _STOP_FLAGS = {"--maxfail"}, {"--exitfirst"}
_OTHERS_WITH_VALUE = {"-p", "-c", "-o", "-W", "--rootdir", "--cov", "--confcutdir"}


class Arguments(Struct, frozen=True):
    rest: tuple[str, ...]
    narrowing: tuple[str, ...]  # they choose among the tests
    stopping: tuple[str, ...]  # they end the run at a failure


def sort_arguments(arguments: tuple[str, ...], root: Path) -> Arguments:
    rest, narrowing, stopping = list[str](), list[str](), list[str]()
    words = iter(arguments)
    for word in words:
        if flags := re.fullmatch(r"-([qvlxs]+)(r\w+)?", word):
            stopping += ["-x"] * ("x" in flags[1])
            rest += ["-s"] * ("s" in flags[1])
            continue
        option = word.partition("=")[0] if word.startswith("--") else word[:2]
        takes_value = word in _SHOW | _NARROW | _STOP | _OTHERS_WITH_VALUE
        whole = [word, next(words, "")] if takes_value else [word]
        if option in _NARROW | _NARROW_FLAGS:
            narrowing += whole
        elif option in _STOP | _STOP_FLAGS:
            stopping += whole
        elif _is_path(word, root):
            narrowing.append(word)
            if rest and rest[-1].startswith("--") and "=" not in rest[-1]:  # or that one's value
                rest.append(word)
        elif option not in _SHOW | _SHOW_FLAGS:
            rest += whole
    return Arguments(tuple(rest), tuple(narrowing), tuple(stopping))


def _is_path(word: str, folder: Path) -> bool:
    return (
        bool(word) and not word.startswith("-") and os.path.exists(folder / word.partition("::")[0])
    )


def from_root(request: Request, root: Path) -> Request:
    """pytest runs in the project's root, but paths were typed from here."""
    here, given = Path.cwd().resolve(), request.pytest_args
    if here == root or not here.is_relative_to(root):
        return request
    prefix = os.path.relpath(here, root)
    words = (
        os.path.join(prefix, word)
        if before not in ("-k", "-m", "-p") and _is_path(word, here)
        else word
        for before, word in zip(("", *given), given, strict=False)
    )
    return replace(request, pytest_args=tuple(words))
