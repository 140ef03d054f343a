"""Following mentions forwards: the code that some code can come to run."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cache, cached_property

from suffice.discovery.codebase import Codebase, End
from suffice.source.outline import Definition, Trait

_MAKERS = ("__init__", "__new__", "__post_init__", "__call__")
_IMPLICIT = (
    *_MAKERS,
    "__init_subclass__",
    "setUp",
    "setUpClass",
    "setup_method",
    "setup_class",
    "tearDown",
)


class Calls:
    """The definitions that some code can come to use. It grows, and yields each of them once.

    A method counts where a function names it together with its class, or on `self`. The code that
    we start from may have been given any object, so there its name is enough.
    """

    def __init__(self, code: Codebase) -> None:
        self.code, self._seen, self._started = code, set[End](), set[End]()
        self._meaning = cache(self._find_meaning)
        self._near, self._names = set[End](), set[str]()

    def extend(self, ends: Iterable[End], loosely: bool = True) -> Iterator[tuple[str, Definition]]:
        queue = [end for end in ends if end not in self._started]
        self._started.update(queue)
        for definition in [d for end in queue if loosely for d in self.code.definitions(end)]:
            for name in definition.attributes.split() if definition.kind == "def" else ():
                queue += self._methods.get(name, ()) if name not in self._names else ()
                self._names.add(name)
        while queue:
            end = queue.pop()
            if end not in self._seen:
                self._seen.add(end)
                for path, definition in self.code.located(end):
                    yield path, definition
                    queue += self.named(path, definition) if definition.kind != "value" else ()

    def near(self, end: End, words: Container[str]) -> Iterator[tuple[str, Definition]]:
        """The function, the methods among its words, and the plain functions that these call."""
        queue = [end]
        for path, definition in self.code.located(end):
            queue += (e for e in self.named(path, definition) if e.name.endswith(_MAKERS))
            queue += (
                m
                for n in definition.attributes.split()
                if n in words
                for m in self._methods.get(n, ())
            )
        for end in queue:
            if end not in self._near:
                self._near.add(end)
                for path, definition in self.code.located(end):
                    yield path, definition
                    queue += (
                        e
                        for e in self.named(path, definition)
                        if "." not in e.name and self.code.has(e.key, "def")
                    )

    def named(self, path: str, definition: Definition, at_import: bool = False) -> list[End]:
        """What it mentions, with those methods of the classes among that which it may call."""
        code, ends = self.code, list[End]()
        # A context manager is taken to undo whatever it does.
        names = [
            *(n for n in definition.attributes.split() if n not in ("__enter__", "__exit__")),
            *_IMPLICIT,
        ]
        for chain in definition.eager if at_import else definition.uses:
            found, classes = self._meaning(path, chain)
            if chain in definition.decorators and not at_import and definition.kind == "def":
                found = [
                    e for e in found if any(d.traits & Trait.CALLABLE for d in code.definitions(e))
                ]
                classes = []  # it ran at import, and only a wrapper that it made runs now
            ends += found
            is_base = definition.kind == "class" and chain in definition.value
            for members in classes:
                ends += (
                    members[n]
                    for n in (("__init_subclass__",) if is_base else names)
                    if n in members
                )
        if definition.kind == "def" and not at_import:
            members = code.members(End(path, definition.name.rpartition(".")[0]))
            ends += (members[name] for name in names[: -len(_IMPLICIT)] if name in members)
        return ends

    def _find_meaning(self, path: str, chain: str) -> tuple[list[End], list[dict[str, End]]]:
        code = self.code
        keys = code.resolve(path, chain).via if chain[0] not in '*.!"' else ()
        ends = [End.of(key) for key in keys if not key.endswith("::")]
        # A shared object stands for the class that made it.
        values = (
            (e.path, d.value[0])
            for e in ends
            for d in code.definitions(e)
            if d.kind == "value" and d.value
        )
        makers = [
            e for at, maker in values for e in code.resolve(at, maker.removesuffix("()")).ends
        ]
        return ends, list(filter(None, map(code.members, [*ends, *makers])))

    @cached_property
    def _methods(self) -> dict[str, list[End]]:
        found = defaultdict(list)
        for path, outline in self.code.outlines.items():
            for definition in outline.definitions:
                owner, _, name = definition.name.rpartition(".")
                if owner and definition.kind == "def" and not name.startswith(("test", "__")):
                    found[name].append(End(path, definition.name))
        return found
