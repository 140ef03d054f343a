"""Keeping the discovered tests and the graph's links between plans.

They are most of a plan's work. The tests depend only on their own files and on the shape of the
others, so after an edit inside a function of the product, only that file is linked again.
"""

import marshal  # it loads a string or a tuple once, however many lists hold it
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b

from msgspec.structs import astuple

from suffice.discovery.targets import Discovery, Runnable
from suffice.selection.static.graph import Linked
from suffice.selection.static.links import Links
from suffice.source.cache import code_version
from suffice.system.files import write_atomic
from suffice.workflows.discover import Source


class Memo:
    def __init__(self, source: Source) -> None:
        self._source, self._file = source, source.project.state() / "tests.memo"
        self._key, self.linked = _key(source), Linked()
        recalled = self._recall()
        self.found, self._is_new = recalled or source.tests(), not recalled

    def _recall(self) -> Discovery | None:
        try:
            data = memoryview(self._file.read_bytes())
        except OSError:
            return None
        if data[:20] != self._seal(data[20:]):
            return None
        versions, targets, rest, imported, parts = marshal.loads(data[20:])
        found = Discovery([Runnable(*target) for target in targets], *rest)
        stale = {path for path, version in versions.items() if version != self._version(path)}
        if not stale.isdisjoint([*found.files, *found.plugins]):
            return None
        sound = (part for part in parts if part.partition("::")[0] not in stale)
        self.linked = Linked(imported, {part: Links(*parts[part]) for part in sound})
        self._source.add_texts(found.files)
        return found

    def keep(self) -> None:
        """Call it once the graph is linked."""
        if not self._is_new:
            return
        known: dict[str, str] = {}

        def shared(keys: Iterable[str]) -> list[str]:
            return [known.setdefault(key, key) for key in keys]

        parts = {
            part: (dict(zip(shared(users), map(shared, users.values()), strict=True)), leads)
            for part, (users, leads) in self.linked.parts.items()
        }
        targets = [
            (t.id, t.path, *shared([t.entry]), tuple(shared(t.needs)), t.context)
            for t in self.found.targets
        ]
        versions = {path: self._version(path) for path in self._source.both.outlines}
        rest = astuple(self.found)[1:]
        data = marshal.dumps((versions, targets, rest, self.linked.imported, parts))
        with suppress(OSError):
            write_atomic(self._file, self._seal(data) + data)

    def _version(self, path: str) -> tuple[str | None, str | None]:
        return self._source.base.files.get(path), self._source.head.files.get(path)

    def _seal(self, data: bytes | memoryview) -> bytes:
        return self._key + zlib.crc32(data).to_bytes(4)


def _key(source: Source) -> bytes:
    shapes = [(path, each.shape, each.error) for path, each in source.both.outlines.items()]
    gone = [path for path in source.changed if path not in source.head.files]
    code = code_version("source", "discovery", "selection/static", "workflows"), sys.version
    settings = source.options, source.entry_points, source.both.modules.roots
    described = code, shapes, source.paths, gone, settings, sorted(source.programs)
    return blake2b(ascii(described).encode(), digest_size=16).digest()
