"""Line events for Python 3.11, which has no `sys.monitoring`, by adding to the bytecode.

Wherever a line starts, four instructions do `sink[key] = key`. That is many times cheaper than a
trace function, and leaves the one trace slot to debuggers and coverage.py. Positions, jumps and
exception ranges are moved along, so tracebacks and other tools see the same lines.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from opcode import hasjrel, opmap, opname
from types import CodeType

_CONST, _EXTENDED, _RESUME, _SEND = map(opmap.get, ("LOAD_CONST", "EXTENDED_ARG", "RESUME", "SEND"))
_STORE = bytes([opmap["STORE_SUBSCR"], 0, 0, 0])  # with its cache entry
_BACKWARD = {op for op in hasjrel if "BACKWARD" in opname[op]}
_NO_INTERRUPT, _RETURN = opmap["JUMP_BACKWARD_NO_INTERRUPT"], opmap["RETURN_VALUE"]
# These follow their neighbour by a rule of the interpreter, so nothing may come before them.
_GLUED = {_RESUME, _NO_INTERRUPT, *map(opmap.get, ("PRECALL", "CALL", "YIELD_VALUE"))}
_NOTABLE = re.compile(b"[%b]" % re.escape(bytes([*hasjrel, opmap["RESUME"], _RETURN])))
_ENTRY = re.compile(rb"[\x80-\xff][\x00-\x7f]*")
_DELTA = re.compile(rb"[\x40-\x7f]*[\x00-\x3f]")
_SPAN = bytes((byte & 7) + 1 for byte in range(256))
_NOT_HEADS = bytes(range(128))


Recipe = tuple[bytes, bytes, bytes, list[int | None]]
"""New instructions, locations and exception ranges, and each key's line from the code's first."""


def instrument(code: CodeType, size: int, exits: bool) -> Recipe:
    """Set `sink[key]` on each line, and if asked at returns, whose key has no line.

    The sink and then the keys are to follow `size` constants.
    """
    raw = code.co_code
    ops = raw[::2]
    jumps: dict[int, tuple[int, int]] = {}  # first unit: the jump's own unit, and its target
    lines = _line_starts(code)
    starts, entered = sorted(lines), ops.index(opmap["RESUME"]) + 1
    handlers = list(_read_handlers(code.co_exceptiontable))
    places, returns = {*starts, entered, *(handler[2] for handler in handlers)}, set()
    for found in _NOTABLE.finditer(ops):
        at = first = found.start()
        if ops[at] == _RETURN:
            returns.add(at)
        elif ops[at] == _RESUME:
            places.add(at + 1)
        elif ops[at] not in (_SEND, _NO_INTERRUPT):  # an await's loop stays in one piece
            while ops[first - 1] == _EXTENDED:
                first -= 1
            distance = int.from_bytes(raw[2 * first + 1 : 2 * at + 2 : 2])
            jumps[first] = at, at + 1 + (-distance if ops[at] in _BACKWARD else distance)
            places.add(jumps[first][1])
        elif ops[at] == _SEND:
            places.add(at + 4)
    load_sink, keys, probes = _load(size), dict[int, bytes](), dict[int, bytes]()

    def probe(line: int) -> bytes:
        if line not in keys:
            load_key = _load(size + 1 + len(keys))
            keys[line] = load_key + load_sink + load_key + _STORE
        return keys[line]

    for at in places:
        line = lines[starts[bisect_left(starts, at + 1) - 1]]
        if line and entered <= at < len(ops) and ops[at] not in _GLUED and ops[at] != _SEND:
            probes[at] = probe(line)
    for at in returns if exits else ():
        probes[at] = probes.get(at, b"") + probe(0)
    offsets = [line - code.co_firstlineno if line else None for line in keys]
    return *_assemble(code, raw, probes, jumps, handlers), offsets


def _line_starts(code: CodeType) -> dict[int, int | None]:
    starts: dict[int, int | None] = {}
    previous: int | None = -1
    for offset, _, line in code.co_lines():
        if line != previous:
            starts[offset // 2] = previous = line
    return starts


def _load(index: int) -> bytes:
    return _instruction(opmap["LOAD_CONST"], index, max(1, (index.bit_length() + 7) // 8))


def _instruction(op: int, argument: int, width: int) -> bytes:
    encoded = bytearray([opmap["EXTENDED_ARG"], 0] * width)
    encoded[1::2], encoded[-2] = argument.to_bytes(width), op
    return bytes(encoded)


def _assemble(
    code: CodeType,
    raw: bytes,
    probes: dict[int, bytes],
    jumps: dict[int, tuple[int, int]],
    handlers: list[list[int]],
) -> tuple[bytes, bytes, bytes]:
    size = (len(raw) + sum(map(len, probes.values()))) // 2 + 2 * len(jumps)
    width = (size.bit_length() + 7) // 8  # every jump gets room for the longest
    cuts = sorted(probes.keys() | jumps.keys())
    growth = [len(probes.get(at, b"")) // 2 for at in cuts]
    for place, at in enumerate(cuts):
        if at in jumps:
            growth[place] += max(0, width - (jumps[at][0] + 1 - at))
    shifts = [0, *accumulate(growth)]

    def moved(at: int) -> int:
        return at + shifts[bisect_left(cuts, at)]

    out, done = bytearray(), 0
    for at in cuts:
        out += raw[2 * done : 2 * at] + probes.get(at, b"")
        done = at
        if at in jumps:
            own, target = jumps[at]
            room, done = max(width, own + 1 - at), own + 1
            out += _instruction(raw[2 * own], abs(moved(target) - moved(done)), room)
    table = b"".join(
        _handler(moved(start), moved(start + length) - moved(start), moved(target), depth)
        for start, length, target, depth in handlers
    )
    return bytes(out + raw[2 * done :]), _stretch(code.co_linetable, cuts, growth), table


def _stretch(table: bytes, cuts: list[int], growth: list[int]) -> bytes:
    """The location table, with each new unit at the position of the instruction it precedes."""
    entries = _ENTRY.findall(table)
    ends = list(accumulate(table.translate(_SPAN, _NOT_HEADS)))
    for at, extra in zip(cuts, growth, strict=True):
        place = bisect_left(ends, at + 1)
        entry = _ENTRY.match(entries[place])[0]  # type: ignore[index]
        kind, rest = entry[0] >> 3 & 15, entry[1:]
        if kind in (11, 12):  # the copies stay on its line
            kind = 10
        elif kind in (13, 14):
            rest = _DELTA.sub(b"\0", rest, count=1)
        while extra > 0:
            entries[place] += bytes([128 | kind << 3 | min(extra, 8) - 1]) + rest
            extra -= 8
    return b"".join(entries)


def _read_handlers(table: bytes) -> Iterator[list[int]]:
    numbers, value = [], 0
    for byte in table:
        value = value << 6 | byte & 63
        if not byte & 64:
            numbers.append(value)
            value = 0
    return (numbers[at : at + 4] for at in range(0, len(numbers), 4))


def _handler(*numbers: int) -> bytes:
    out = bytearray()
    for number in numbers:
        out += bytes(number >> shift & 63 | 64 for shift in (24, 18, 12, 6) if number >> shift)
        out.append(number & 63)
    out[0] |= 128
    return bytes(out)
