"""The Cython source behind the extension modules that a run loaded, cut into parts."""

import io
import re
import tokenize
from collections.abc import Iterable, Iterator
from pathlib import Path

from suffice.recording.ingest import Observed
from suffice.recording.model import Outline, Part, digest
from suffice.system.git import Snapshot, content_id

_CYTHON = (".pyx", ".pxd", ".pxi")
_FUNCTION = re.compile(r"(?:async def|def|cp?def(?! (?:class|enum|extern) )) .*?(\w+) \(.* :$")
_CLASS = re.compile(r"(?:cdef )?class (\w+)")
_BINDING = re.compile(r"((?:cdef [\w ]+ )?(\w+)) = ([^(;=]+)$")
_VARIABLE = re.compile(r"(?!(?:from|c?import|ctypedef|def) )")
_SCALAR = re.compile(r"""(?:- )?(?:\d[\w.+-]*|\w*"[^"]*"|\w*'[^']*'|True|False|None)$""")
_SILENT = re.compile(r"\b(?:cpdef|ccall|nogil|gil|profile|ufunc|\w*cache\w*)\b")
_STORED = re.compile(r"\. (\w+) (?:\[.*\] )?(?:\S{0,2}(?<![=!<>])= |\. \w+ \()")
_DIRECTIVE = re.compile(r"#\s*(?:cython|distutils)\s*:")
Line = tuple[int, int, str]  # its number, its depth, and its tokens between spaces


def _lines(data: bytes) -> Iterator[Line]:
    words, depth, first = list[str](), 0, 0
    for kind, text, (row, _), _, _ in tokenize.tokenize(io.BytesIO(data).readline):
        depth += (kind == tokenize.INDENT) - (kind == tokenize.DEDENT)
        if kind == tokenize.NEWLINE and words:
            yield first, depth, " ".join(words)
            words = []
        elif kind == tokenize.COMMENT:
            yield from [(row, 0, text)] if _DIRECTIVE.match(text) else ()
        elif kind != tokenize.ENCODING and (text.strip() or (words and kind != tokenize.NL)):
            first = first if words else row
            words.append(text)


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d]\w*", text))


def _parts(lines: list[Line], owner: str = "") -> Iterator[Part]:
    """Functions, simple bindings, and whatever else stands outside functions."""
    at = 0
    while at < len(lines):
        start, (first, depth, _) = at, lines[at]
        while lines[at][2].startswith("@") and at + 1 < len(lines):
            at += 1
        text, end = lines[at][2], at + 1
        while end < len(lines) and lines[end][1] > depth:
            end += 1
        head, body = "\n".join(line[2] for line in lines[start : at + 1]), lines[at + 1 : end]
        rest, at = "\n".join(f"{level} {text}" for _, level, text in body), end
        if body and (found := _FUNCTION.match(text)):
            words, name = _words(rest), found[1]
            doc = body[0][2] if body[0][2].endswith(("'", '"')) and body[0][2][0] in "ru'\"" else ""
            stores = [] if name in ("__init__", "__cinit__") else _STORED.findall(rest)
            stores += _words(" ".join(re.findall(r"\bglobal .*", rest)))
            shape, span = f"{owner} {head} {doc} {'yield' in words}", (first, body[-1][0])
            kind = "silent" if _SILENT.search(head) else "function"
            yield Part(kind, name, shape, digest(rest.encode()), words, frozenset(stores), span)
        elif found := _CLASS.match(text):
            yield Part("other", "", head, "", _words(head))
            yield from _parts(body, found[1])
        elif not (owner or body) and (found := _BINDING.match(head)):
            kind = "constant" if _SCALAR.match(found[3]) else "variable"
            yield Part(kind, found[2], found[1], found[3], _words(found[3]))
        else:
            whole = f"{head}\n{rest}"
            declared = re.findall(r"(\w+) (?:= |, |\[ |$)", whole.replace("\n", " \n"), re.M)
            names = declared if _VARIABLE.match(text) and not (owner and "=" not in text) else ()
            yield Part("other", "", f"{owner} {whole}", "", _words(whole), frozenset(names))


def read_outline(snapshot: Snapshot, path: str, binary: str) -> Outline:
    """It names the binary's content only if that can be trusted to be built from this source."""
    texts = snapshot.read([path, header := f"{path[:-4]}.pxd"])
    try:
        parts = list(_parts(list(_lines(texts[path]))))
        file = snapshot.top / binary
        sources = (snapshot.top / each for each in snapshot.files if each.endswith(_CYTHON))
        edited = max(max(s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, sources))
        fresh = file.stat().st_mtime_ns >= edited
    except (KeyError, OSError, SyntaxError, ValueError, tokenize.TokenError):
        words = _words(texts.get(path, b"").decode(errors="replace"))
        return Outline("", binary, "", (Part("other", "", "", "", words),))
    if header in texts:
        parts.append(Part("silent", "", "", "", _words(texts[header].decode(errors="replace"))))
    fresh = fresh and not any("include" in part.words for part in parts if part.kind == "other")
    built = content_id(file.resolve()) if fresh and snapshot.vouches(path, texts) else None
    return Outline(snapshot.files[path], binary, built or "", tuple(parts))


def _only(paths: Iterable[str], end: str) -> str | None:
    found = [path for path in paths if f"/{path}".endswith(f"/{end}") or end.endswith(f"/{path}")]
    return found[0] if len(found) == 1 else None


def add_outlines(seen: Observed, snapshot: Snapshot) -> None:
    """Also rename each `compiled:FILE:LINE` to the number of its part, which edits leave alone."""
    outlines = seen.head.outlines
    for key in seen.reads:
        if key.startswith("module:") and not key.endswith(".py"):
            _, name, binary = key.split(":", 2)
            if path := _only(snapshot.files, f"{name.replace('.', '/')}.pyx"):
                outlines[path] = read_outline(snapshot, path, binary)
    sites = (site for file in seen.sites.values() for site in file.values())
    for table in (seen.reads, *sites) if outlines else ():
        for key in [key for key in table if key.startswith("compiled:") and ".pyx:" in key]:
            file, _, line = key.removeprefix("compiled:").replace("\\", "/").rpartition(":")
            path, units = _only(outlines, file), table.pop(key)
            parts = enumerate(outlines[path].parts if path else ())
            at = next((i for i, part in parts if part.lines[0] <= int(line) <= part.lines[1]), -1)
            key = f"compiled:{path}:{at}" if path else "compiled:?"
            table[key] = table.get(key, 0) | units
