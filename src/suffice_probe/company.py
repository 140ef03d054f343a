"""What runs beside a unit: child processes and threads, which may have started long before."""

import sys
from _thread import get_ident
from collections import defaultdict
from io import FileIO
from os import kill, name, rename, stat
from os.path import join
from types import FrameType

from suffice_probe.lines import LINE_BITS, Lines, identity


class Children:
    """Children announce themselves in one file; each is credited to the units it lives through."""

    def __init__(self, folder: str, owner: str) -> None:
        self._folder, self._index = folder, join(folder, f"{owner}.children")
        self._read, self._alive, self._launchers = 0, dict[str, int](), set[int]()
        self.beside: defaultdict[str, set[int]] = defaultdict(set)
        FileIO(self._index, "a").close()

    def expect(self, unit: int) -> None:
        self._launchers.add(unit)

    def credit(self, unit: int, starting: bool) -> None:
        if stat(self._index).st_size > self._read:
            with FileIO(self._index) as index:
                index.seek(self._read)
                rows = index.readall()
            self._read += len(rows)
            for token, number in map(str.split, rows.decode().splitlines()):
                self._alive[token] = int(number)
                self.beside[token] |= {unit, *self._launchers}
            self._launchers.clear()
        for token, pid in list(self._alive.items()) if starting else ():
            if self._lives(token, pid):
                self.beside[token].add(unit)
            else:
                del self._alive[token]

    def _lives(self, token: str, pid: int) -> bool:
        try:
            if name == "nt":  # where `kill` kills, but a mapped file cannot be renamed
                journal = join(self._folder, f"{token}.child")
                rename(journal, journal)
                return False
            kill(pid, 0)
        except OSError as error:
            return isinstance(error, PermissionError)
        return True


def thread_codes(lines: Lines) -> dict[int, set[int]]:
    """For each other thread that is inside the project's code, the code objects on its stack."""
    found: dict[int, set[int]] = defaultdict(set)
    frame: FrameType | None
    for thread, frame in sys._current_frames().items():
        while frame and thread != get_ident():
            base = lines.bases.get(identity(frame.f_code))
            if base is not None and not lines.codes[base >> LINE_BITS].at_import:
                found[thread].add(base >> LINE_BITS)
            frame = frame.f_back
    return found
