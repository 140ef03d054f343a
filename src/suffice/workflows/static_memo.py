"""Keeping the discovered tests and their links between plans.

They are most of a plan's work, and depend only on the tests' own files and on the shape of the
others, so an edit inside a function of the product leaves them as they are.
"""

import sys
import zlib
from contextlib import suppress
from hashlib import blake2b
from itertools import chain

import msgspec
from msgspec.structs import replace

from suffice.discovery.targets import Discovery
from suffice.selection.static.graph import Graph, Links
from suffice.source.cache import code_version
from suffice.system.files import write_atomic
from suffice.workflows.discover import Source


class _Memo(msgspec.Struct):
    versions: dict[str, list[str | None]]  # the content ids of the tests' own files
    found: Discovery  # without contexts, which many targets share
    contexts: list[tuple[str, ...]]
    context_of: list[int]
    links: Links  # without `users`, which repeats few keys many times
    keys: list[str]
    users: dict[str, list[int]]


def start_graph(source: Source, found: Discovery, links: Links | None = None) -> Graph:
    found.declared = [e.module for e in source.entry_points if not e.group.endswith("scripts")]
    return Graph(source.both, found, source.programs(), links)


def graph_of_tests(source: Source) -> Graph:
    file, key = source.project.state() / "tests.memo", _key(source)
    with suppress(OSError, msgspec.DecodeError):
        data = file.read_bytes()
        if data[:20] == _seal(key, data[20:]):
            memo = msgspec.msgpack.decode(data[20:], type=_Memo)
            if memo.versions == _versions(source, memo.found):
                for target, number in zip(memo.found.targets, memo.context_of, strict=True):
                    target.context = memo.contexts[number]
                name = memo.keys.__getitem__
                memo.links.users = {key: [*map(name, users)] for key, users in memo.users.items()}
                source.add_texts(memo.found.files)
                return start_graph(source, memo.found, memo.links)
    graph = start_graph(source, source.tests())
    with suppress(OSError, UnicodeEncodeError):
        data = msgspec.msgpack.encode(_memo(source, graph))
        write_atomic(file, _seal(key, data) + data)
    return graph


def _memo(source: Source, graph: Graph) -> _Memo:
    targets, numbers = graph.found.targets, dict[tuple[str, ...], int]()
    context_of = [numbers.setdefault(target.context, len(numbers)) for target in targets]
    found = replace(graph.found, targets=[replace(target, context=()) for target in targets])
    links = graph.links()
    keys = list(dict.fromkeys(chain.from_iterable(links.users.values())))
    number = {key: index for index, key in enumerate(keys)}.__getitem__
    users = {key: [*map(number, dict.fromkeys(some))] for key, some in links.users.items()}
    links.users = {}
    return _Memo(_versions(source, found), found, list(numbers), context_of, links, keys, users)


def _versions(source: Source, found: Discovery) -> dict[str, list[str | None]]:
    sides = source.base.files, source.head.files
    return {path: [side.get(path) for side in sides] for path in (*found.files, *found.plugins)}


def _key(source: Source) -> bytes:
    shapes = [
        (path, outline.shape, outline.error) for path, outline in source.both.outlines.items()
    ]
    gone = [path for path in source.changed if path not in source.head.files]
    code = code_version("source", "discovery", "selection/static", "workflows"), sys.version
    settings = source.options, source.entry_points, source.both.modules.roots
    described = code, shapes, source.paths, gone, settings, sorted(source.programs())
    return blake2b(ascii(described).encode(), digest_size=16).digest()


def _seal(key: bytes, data: bytes) -> bytes:
    return key + zlib.crc32(data).to_bytes(4)
