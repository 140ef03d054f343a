"""How one module's code was rewritten, kept in `__pycache__` as Python keeps its own bytecode."""

import marshal
import sys
from contextlib import suppress
from importlib.util import cache_from_source
from io import FileIO
from os import getpid, replace
from types import CodeType
from zlib import crc32

from suffice_probe import rewrite

with FileIO(rewrite.__file__) as _source:
    _VERSION = crc32(_source.readall())


class Recipes:
    def __init__(self, filename: str) -> None:
        self._path = filename and cache_from_source(filename, optimization="suffice")
        self._known: dict[object, rewrite.Recipe] = {}
        self._used: dict[object, rewrite.Recipe] = {}
        with suppress(OSError), FileIO(self._path) as file:
            data = file.readall()
            if data[:4] == _seal(data[4:]):
                self._known = marshal.loads(data[4:])

    def of(self, code: CodeType, size: int, exits: bool) -> rewrite.Recipe:
        key = code.co_code, code.co_linetable, code.co_exceptiontable, size, exits
        found = self._used[key] = self._known.get(key) or rewrite.instrument(code, size, exits)
        return found

    def save(self) -> None:
        if not sys.dont_write_bytecode and not self._used.keys() <= self._known.keys():
            data, draft = marshal.dumps(self._used), f"{self._path}.{getpid()}"
            with suppress(OSError):
                with FileIO(draft, "w") as file:
                    file.write(_seal(data) + data)
                replace(draft, self._path)


def _seal(data: bytes) -> bytes:
    return crc32(data, _VERSION).to_bytes(4)
