"""Rows of a CSV or JSON Lines file as people save it, read one at a time."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import msgspec

from suffice.system.errors import UsageError

MAX_LINE, MAX_LINES, MAX_TITLE_LINES = 2**20, 5_000_000, 20
Row = dict[str, Any]
_Lines = Iterable[str]


class Columns(NamedTuple):
    names: tuple[tuple[str, ...], ...]  # each column's own name, then other names for it
    marks: frozenset[str]  # a header has at least two of these


class BadRow(Exception):
    """Why a row cannot be used; whoever knows the file and the line adds them."""


def bad_row(path: Path, line: int, cause: object) -> UsageError:
    return UsageError(f"{path}, line {line}: {cause}", "Correct it; see docs/contracts.md.")


def read_rows(path: Path, columns: Columns) -> Iterator[tuple[int, Row]]:
    """Each row that is not empty, with its line, keyed by the columns' own names."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = _lines(file, path)
            head = list(islice(lines, MAX_TITLE_LINES))
            start = "".join(head).lstrip()[:1]
            if start == "[" and not _header(head, columns):
                raise bad_row(path, 1, "this is a JSON array; write one object on each line")
            if start == "{":
                yield from _json_rows(chain(head, lines), path, columns)
            elif start:
                yield from _csv_rows(head, lines, path, columns)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8", "Save it as UTF-8 CSV or JSON Lines.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}", "Check the path.") from None


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE or number > MAX_LINES:
            limits = f"{MAX_LINES:,} lines of {MAX_LINE:,} characters"
            raise bad_row(path, number, f"the file is past the limit of {limits}")
        yield line


def _json_rows(lines: _Lines, path: Path, columns: Columns) -> Iterator[tuple[int, Row]]:
    decode = msgspec.json.Decoder(Row).decode
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            row = decode(line)
            places = _places(tuple(row), columns)
        except (msgspec.DecodeError, RecursionError) as error:
            cause = "write null for NaN" if re.search(r":\s*NaN\b", line) else error
            raise bad_row(path, number, f"not one whole JSON object ({cause})") from None
        except BadRow as error:
            raise bad_row(path, number, error) from None
        values = list(row.values())
        yield number, {name: values[at] for name, at in places}


def _csv_rows(
    head: list[str], rest: _Lines, path: Path, columns: Columns
) -> Iterator[tuple[int, Row]]:
    if not (found := _header(head, columns)):
        names = ", ".join(name for name, *_ in columns.names[:3])
        raise bad_row(path, 1, f"neither JSON Lines nor CSV with a header such as {names}")
    line, delimiter, header = found
    csv.field_size_limit(MAX_LINE)
    spaced = all(cell.startswith(" ") for cell in header[1:])  # as typed: `a, b, c`
    lines = chain(head[line:], rest)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    skipped = line
    try:
        places = _places(header, columns)
        line += 1
        for cells in reader:
            if "".join(cells[len(header) :]).strip():
                raise BadRow(f"more cells than the header has; quote text that holds {delimiter!r}")
            if "".join(cells).strip():
                cells += [""] * (len(header) - len(cells))
                yield line, {name: cells[at] for name, at in places}
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise bad_row(path, line, f"a quote is unclosed or misplaced ({error})") from None
    except BadRow as error:
        raise bad_row(path, line, error) from None


def _header(head: list[str], columns: Columns) -> tuple[int, str, tuple[str, ...]] | None:
    """The first line that names our columns, which also tells the delimiter."""
    for number, line in enumerate(head, 1):
        for delimiter in ",;\t|":
            cells = tuple(next(csv.reader([line[:100_000]], delimiter=delimiter), ()))
            if len(columns.marks.intersection(map(_plain, cells))) >= 2:
                return number, delimiter, cells
    return None


@lru_cache(maxsize=64)
def _places(header: Sequence[str], columns: Columns) -> tuple[tuple[str, int], ...]:
    plain, places = [_plain(cell) for cell in header], []
    for own, *others in columns.names:
        wanted = [own] if own in plain else others
        found = [at for at, name in enumerate(plain) if name in wanted]
        if len(found) > 1:
            rivals = " and ".join(repr(header[at]) for at in found)
            raise BadRow(f"both {rivals} could be `{own}`; give that name to just one")
        places += [(own, at) for at in found]
    return tuple(places)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().strip('"').lower())
