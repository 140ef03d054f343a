"""Readings of state that is kept in C, where the garbage collector does not show it."""

from collections.abc import Callable
from operator import length_hint
from os import SEEK_CUR, lseek, urandom
from typing import Any

from suffice_probe.lines import identity

Gauge = Callable[[Any], object]
_UNKNOWN = urandom(8).hex()  # what was written cannot be told, so no two runs leave the same


def _read_so_far(file: Any) -> object:
    return file.closed or (file.mode in ("r", "rb") and lseek(file.fileno(), 0, SEEK_CUR))


GAUGES: dict[str, Gauge] = {
    "functools._lru_cache_wrapper": lambda cached: cached.cache_info()[1::2],
    "sqlite3.Connection": lambda connection: (connection.total_changes, _UNKNOWN),
    "_thread.lock": lambda lock: lock.locked(),
    **dict.fromkeys(("_io.TextIOWrapper", "_io.BufferedReader"), _read_so_far),
    "itertools.count": repr,
    "_io.StringIO": lambda text: (text.tell(), hash(text.getvalue())),
    "_io.BytesIO": lambda data: (data.tell(), hash(data.getvalue())),
    "builtins.bytearray": lambda data: hash(bytes(data[:100_000])),
    "array.array": lambda data: hash(data[:100_000].tobytes()),
    "numpy.ndarray": lambda data: hash(data.tobytes()) if data.nbytes < 100_000 else 0,
    "_contextvars.ContextVar": lambda variable: identity(variable.get(None)),
    "_queue.SimpleQueue": lambda queue: queue.qsize(),
    "asyncio.queues.Queue": lambda queue: queue.qsize(),
    **dict.fromkeys(("threading.Event", "asyncio.locks.Event"), lambda event: event.is_set()),
    "random.Random": lambda generator: hash(generator.getstate()),
    "builtins.generator": lambda generator: generator.gi_frame and generator.gi_frame.f_lasti,
    **{f"builtins.{kind}_iterator": length_hint for kind in ("list", "tuple", "range")},
}
