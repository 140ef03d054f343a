"""The manifest: a list of targets that `discover` writes, and that people write for any runner."""

import json
from pathlib import Path
from posixpath import join
from typing import Annotated, Any

import msgspec

from suffice.discovery.codebase import Codebase
from suffice.discovery.targets import Discovery, Runnable
from suffice.system.config import nearest
from suffice.system.errors import UsageError
from suffice.system.inputs import read_limited, to_text

MAX_BYTES = 2**28
_ADVICE = "Correct it; docs/static.md describes the format."
Word = Annotated[str, msgspec.Meta(min_length=1, max_length=4096)]


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    runner: Word
    runner_id: Word
    entry_symbol: Word
    lifecycle_dependencies: tuple[Word, ...] = ()


class Manifest(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    source_roots: tuple[str, ...] = ()
    targets: tuple[Entry, ...]
    discovery: dict[str, Any] = {}  # how it was made; only `incomplete` is read


def read_manifest(path: Path) -> Manifest:
    text = to_text(read_limited(path, MAX_BYTES), str(path))
    try:
        manifest = msgspec.convert(json.loads(text, object_pairs_hook=_without_repeats), Manifest)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        if key := cause.partition("unknown field `")[2].partition("`")[0]:
            known = (Entry if "$.targets" in cause else Manifest).__struct_fields__
            cause += f"; the nearest key is `{nearest(key, known)}`"
        raise UsageError(f"{path} is not a valid manifest: {cause}", _ADVICE) from None
    seen = set()
    for at, entry in enumerate(manifest.targets):
        if (entry.runner, entry.runner_id) in seen:
            raise UsageError(f"{path}: `targets[{at}]` repeats {entry.runner_id!r}", _ADVICE)
        seen.add((entry.runner, entry.runner_id))
    return manifest


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key `{key}` appears twice in one object")
        table[key] = value
    return table


def targets_of(manifest: Manifest, code: Codebase, prefix: str) -> Discovery:
    """A symbol that names nothing becomes a key that selection takes as always changed."""
    found = Discovery()
    causes = manifest.discovery.get("incomplete", ())
    found.unseen = {"": [*map(str, causes)]} if isinstance(causes, list) and causes else {}
    for entry in manifest.targets:
        path, keys = _keys(code, prefix, entry.entry_symbol)
        needs = [
            key for symbol in entry.lifecycle_dependencies for key in _keys(code, prefix, symbol)[1]
        ]
        if entry.entry_symbol.count(".") and keys[-1].endswith("::<import>"):
            needs.append(f"{path}::<all>")
        found.targets.append(
            Runnable(entry.runner_id, path, keys[-1], (*keys, *needs), (), entry.runner)
        )
    return found


def _keys(code: Codebase, prefix: str, symbol: str) -> tuple[str, list[str]]:
    """The symbol's file, and its keys: its module's import first, and its own last."""
    path, colons, name = symbol.partition("::")
    if colons and prefix + path in code.outlines:
        path = prefix + path
        return path, [f"{path}::<import>", f"{path}::{name or '<import>'}"]
    via, ends = code.resolve(join(prefix, "_"), ":" + symbol.replace(":", "."))
    known = [
        e
        for e in ends
        if e.path in code.outlines and not e.rest and (not e.name or code.definitions(e))
    ]
    if not known:
        return "", [f"?::{symbol}"]
    imports = [f"{key}<import>" for key in via if key.endswith(".py::")]
    return known[-1].path, [*imports, *via, *(e.key + "<import>" * (not e.name) for e in known)]


def write_manifest(found: Discovery, code: Codebase, prefix: str, snapshot: str) -> Manifest:
    def local(path: str) -> str:
        return path.removeprefix(prefix) if f"{path}/" != prefix else ""

    def symbol(key: str) -> str | None:
        """Dotted where that leads back to the key; otherwise the key itself."""
        if key not in symbols:
            path, _, name = key.removesuffix("<import>").partition("::")
            roots = [root for root in code.modules.roots if path.startswith(join(root, ""))]
            dotted = f"{code.modules.dotted(path, max(roots, key=len, default=''))}.{name}".rstrip(
                "."
            )
            is_sound = (
                all(map(str.isidentifier, dotted.split(".")))
                and _keys(code, prefix, dotted)[0] == path
            )
            exists = path in code.outlines and (not name or name in code.scope(path))
            symbols[key] = (dotted if is_sound else f"{local(path)}::{name}") if exists else None
        return symbols[key]

    symbols: dict[str, str | None] = {}
    entries = []
    for target in found.targets:
        needs = set(filter(None, map(symbol, (*target.needs, *target.context))))
        entry = symbol(target.entry) or target.entry
        entries.append(Entry(target.runner, target.id, entry, tuple(sorted(needs - {entry}))))
    return Manifest(
        source_roots=tuple(
            local(root) or "." for root in code.modules.roots if join(root, "").startswith(prefix)
        ),
        targets=tuple(entries),
        discovery={"snapshot": snapshot, "incomplete": found.incomplete},
    )
