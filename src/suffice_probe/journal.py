"""A child process's record: flat, and written as it goes into a mapped file.

Whatever a child does, its imports too, is credited to the units that it runs beside. The
mapping outlives `kill -9`, `os._exit` and the closing of every descriptor.
"""

import os
from mmap import mmap
from types import FrameType

from suffice_probe.lines import LINE_BITS, LINE_MASK, Lines, Sink
from suffice_probe.variables import COPY

SIZE = 1 << 25
_FLAGS = os.O_CREAT | getattr(os, "O_BINARY", 0)
_open, _close, _write, _truncate, _random = os.open, os.close, os.write, os.ftruncate, os.urandom
_kept: list[mmap] = []  # closing one would close a descriptor that may be somebody else's by now


class Journal:
    def __init__(self, lines: Lines, folder: str, owner: str, argv: list[str]) -> None:
        self._lines, self._seen = lines, set[object]()
        token = _random(8).hex()
        descriptor = _open(os.path.join(folder, f"{token}.child"), _FLAGS | os.O_RDWR)
        _truncate(descriptor, SIZE)
        self._file = mmap(descriptor, SIZE)
        _kept.append(self._file)
        _close(descriptor)
        self._file.seek(1)  # the first byte tells that the journal is not whole
        self._file[0] = ord("+")
        self.write("argv", *argv)
        index = _open(os.path.join(folder, f"{owner}.children"), _FLAGS | os.O_WRONLY | os.O_APPEND)
        _write(index, f"{token} {os.getpid()}\n".encode())
        _close(index)
        lines.hits.__class__ = Sink
        lines.take()
        lines.hits.step = self._hit
        lines.hits.__class__ = _WriteThrough

    def write(self, *fields: str) -> None:
        if fields not in self._seen or fields[0] == "launch":
            self._seen.add(fields)
            row = "\x1f".join(field.replace("\x1e", " ").replace("\0", " ") for field in fields)
            try:
                self._file.write(f"{row}\x1e".encode("utf-8", "surrogatepass"))
            except ValueError:
                self.fail("it is full")

    def _hit(self, key: int, _: object) -> None:
        code = self._lines.codes[key >> LINE_BITS]
        self.write("load" if code.at_import else "run", code.path, str(key & LINE_MASK))
        if self._lines.lost:
            self.fail("another tool took the trace function")

    def step(self, key: int, frame: FrameType) -> None:
        if key & LINE_MASK:
            self._lines.hits[key] = None

    def read(self, key: str, party: str, site: tuple[str, int]) -> None:
        self.write("read", key.replace(COPY, "env:", 1) if key.startswith(COPY) else key)

    def use_file(self, path: str) -> bool:
        return ("wrote", path) not in self._seen

    def has_made(self, path: str) -> bool:
        return not self.use_file(path)

    def change_file(self, path: str, name: str | None, replaced: bool) -> None:
        if replaced:
            self._seen.add(("wrote", path))
        if name:
            self.write("write", f"file:{name}")

    def launch(self, argv: list[str]) -> None:
        self.write("launch", *argv)

    def thread_starts(self) -> None:
        pass

    def fail(self, cause: str) -> None:
        self._file[0] = ord("!")
        if self._file.tell() < SIZE - 1000:
            self.write("failed", cause)


class _WriteThrough(Sink):
    def __setitem__(self, key: int, _: object) -> None:
        if key not in self:
            dict.__setitem__(self, key, None)
            self.step(key, None)
