"""What a project declares that it needs, in `pyproject.toml` and requirements files."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from suffice.system.config import nearest
from suffice.system.errors import UsageError
from suffice.system.inputs import Sources, parse_toml, to_text

MAX_DEPTH = 50
_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_LOCATION = re.compile(r"[.~/\\]|[A-Za-z]:[\\/]|[\w+.-]+://|file:|git\+|\$\{|[\w.-]+[/\\]")
_ARCHIVE = re.compile(r"[^\s@]+\.(whl|zip|tar\.\w+|tgz)(\[|;|\s|$)")
_INCLUDES = {"-r": False, "--requirement": False, "-c": True, "--constraint": True}
_PIP_OPTIONS = (
    "-i -f --index-url --extra-index-url --no-index --find-links --no-binary --only-binary "
    "--prefer-binary --require-hashes --pre --trusted-host --use-feature --all-releases "
    "--only-final --no-require-hashes"
)


class Need(Struct, frozen=True):
    place: str  # a file, and its line or key
    requirement: Requirement | None  # None for a path or URL that names no package
    constraint: bool = False  # it binds only where the package is installed


class _Metadata(Struct, rename="kebab"):
    name: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    requires_python: str = ""
    dynamic: list[str] = []


class _Include(Struct, rename="kebab"):
    include_group: str


class _Pyproject(Struct, rename="kebab"):
    project: _Metadata = msgspec.field(default_factory=_Metadata)
    dependency_groups: dict[str, list[str | _Include]] = {}
    tool: dict[str, Any] = {}


def read_needs(
    root: Path,
    files: Sequence[str] = (),
    extras: Sequence[str] = (),
    groups: Sequence[str] = (),
    sources: Sources | None = None,
) -> list[Need]:
    """`pyproject.toml`, and the named requirements files or else `requirements.txt`.

    Python itself is needed under the name `python`.
    """
    reader = _Reader(root, sources or Sources())
    needs = list(reader.pyproject(extras, groups))
    for name in files or ["requirements.txt"]:
        needs += reader.file(root, name, "checks.dependency.args" if files else "")
    return needs


class _Reader:
    def __init__(self, root: Path, sources: Sources) -> None:
        self.root, self.sources, self.seen = root, sources, set[object]()
        self.data = self._read_pyproject("pyproject.toml")

    def _read_pyproject(self, name: str) -> _Pyproject:
        raw = parse_toml(self.sources.read(self.root / name) or b"", name)
        try:
            return msgspec.convert(raw, _Pyproject)
        except msgspec.ValidationError as error:
            raise UsageError(f"{name}: {error}") from None

    def pyproject(self, extras: Sequence[str], groups: Sequence[str]) -> Iterator[Need]:
        project = self.data.project
        if project.requires_python:
            place = "pyproject.toml, requires-python"
            yield Need(place, _parse(f"python {project.requires_python}", place))
        yield from self._entries(project.dependencies, "dependencies", 0)
        if "dependencies" in project.dynamic:
            yield from self._dynamic()
        elif not project.dependencies and "poetry" in self.data.tool:
            yield Need("pyproject.toml, tool.poetry", None)
        for name in extras:
            yield from self._table("extra", name, 0)
        for name in groups:
            yield from self._table("group", name, 0)

    def _dynamic(self) -> Iterator[Need]:
        try:
            files = self.data.tool["setuptools"]["dynamic"]["dependencies"]["file"]
        except (KeyError, TypeError):
            yield Need("pyproject.toml, dynamic dependencies", None)
            return
        for name in files if isinstance(files, list) else [files]:
            yield from self.file(self.root, str(name), "pyproject.toml, dynamic dependencies")

    def _table(self, kind: str, name: str, depth: int) -> Iterator[Need]:
        data = self.data
        tables = data.project.optional_dependencies if kind == "extra" else data.dependency_groups
        key = next((k for k in tables if canonicalize_name(k) == canonicalize_name(name)), None)
        if key is None:
            hint = f"; the nearest is {nearest(name, tables)!r}" if tables else ""
            raise UsageError(f"pyproject.toml has no {kind} {name!r}{hint}")
        if self._is_new((kind, key), depth, "pyproject.toml"):
            yield from self._entries(tables[key], f"{kind} {key}", depth + 1)

    def _entries(self, entries: Sequence[str | _Include], key: str, depth: int) -> Iterator[Need]:
        place, own = f"pyproject.toml, {key}", canonicalize_name(self.data.project.name)
        for entry in entries:
            if isinstance(entry, _Include):
                yield from self._table("group", entry.include_group, depth)
            elif canonicalize_name((found := _parse(entry, place)).name) != own:
                yield Need(place, found)
            else:  # the project names itself to gather its own extras
                for extra in sorted(found.extras):
                    yield from (_under(n, found) for n in self._table("extra", extra, depth))

    def file(
        self, folder: Path, named: str, by: str, constraint: bool = False, depth: int = 0
    ) -> Iterator[Need]:
        """`by` is the place that names the file; with none, it need not exist."""
        if (data := self.sources.read(path := folder / named, 2**24)) is None and by:
            raise UsageError(f"{by}: there is no file {named!r}")
        name = Path(os.path.relpath(path, self.root)).as_posix()
        if not data or not self._is_new((path.resolve(), constraint), depth, name):
            return
        for number, line in _logical_lines(to_text(data, name)):
            place = f"{name}, line {number}"
            flag, value = found.groups() if (found := _OPTION.fullmatch(line)) else ("", line)
            if flag in _INCLUDES and "://" not in value:
                included = _unquote(value)
                yield from self.file(path.parent, included, place, _INCLUDES[flag], depth + 1)
            elif flag in ("", "-e", "--editable", *_INCLUDES):
                yield from self._line(re.split(r"\s+(?:--|-C)", value)[0], place, constraint)
            elif flag not in _PIP_OPTIONS.split():
                raise UsageError(f"{place}: pip has no option {flag} for requirements files")

    def _line(self, text: str, place: str, constraint: bool) -> Iterator[Need]:
        if not (_LOCATION.match(text.lstrip("\"'")) or _ARCHIVE.match(text)):
            yield Need(place, _parse(text, place), constraint)
            return
        location, marker = [*re.split(r";\s" if "://" in text else ";", text, maxsplit=1), ""][:2]
        location, _, extras = _unquote(location.strip()).rstrip("]").partition("[")
        condition = f"; {marker}" if marker else ""
        if "://" not in location and os.path.abspath(self.root / location) == str(self.root):
            whole = _parse(f"project[{extras}]{condition}", place)
            for extra in sorted(whole.extras) if self.data.project.name else ():
                yield from (_under(need, whole) for need in self._table("extra", extra, 0))
        else:
            name = self._name_at(location)
            yield Need(place, _parse(name + condition, place) if name else None, constraint)

    def _name_at(self, location: str) -> str:
        if egg := re.search(r"[#&]egg=([\w.-]+)", location):
            return egg[1]
        try:
            name, version, _, _ = parse_wheel_filename(re.split(r"[/\\]", location)[-1])
        except (InvalidWheelFilename, ValueError):
            return self._read_pyproject(f"{location}/pyproject.toml").project.name
        return f"{name}=={version}"

    def _is_new(self, key: object, depth: int, name: str) -> bool:
        if depth > MAX_DEPTH:
            raise UsageError(f"{name}: includes are nested over {MAX_DEPTH} deep")
        new = key not in self.seen
        self.seen.add(key)
        return new


def _under(need: Need, parent: Requirement) -> Need:
    """The need, where the marker of what asked for it holds too."""
    if need.requirement and parent.marker:
        own = f" and ({need.requirement.marker})" if need.requirement.marker else ""
        need.requirement.marker = Requirement(f"x; ({parent.marker}){own}").marker
    return need


def _parse(text: str, place: str) -> Requirement:
    try:
        return Requirement(text)
    except (InvalidRequirement, RecursionError) as error:
        # The line itself is left out: a URL in it may hold a password.
        raise UsageError(f"{place}: not a requirement: {str(error).splitlines()[0]}") from None


def _unquote(value: str) -> str:
    try:
        return shlex.split(value)[0] if value.startswith(("'", '"')) else value
    except ValueError:
        return value


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines joined at backslashes and stripped of comments, each with its first line's number."""
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        is_comment = line.lstrip().startswith("#")
        parts.append("" if is_comment else line.removesuffix("\\"))
        if is_comment or not line.endswith("\\"):
            if whole := re.split(r"(?:^|\s)#", "".join(parts))[0].strip():
                yield number - len(parts) + 1, whole
            parts = []
