"""Files that code reads instead of importing, and the code that can name them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property
from posixpath import basename, dirname, splitext

from suffice.discovery.codebase import End
from suffice.discovery.modules import folders_above
from suffice.selection.static.graph import CONVENTIONAL
from suffice.selection.static.layout import Layout
from suffice.source.outline import Definition, Trait

_OPENS = re.compile(r"\b(open|read_text|read_bytes)\b")
_READS = re.compile(
    r"\b(open|read|read_text|read_bytes|readlines|copy\w*|exists|is_?file|getlines?|r?glob|iterdir|listdir|walk)\b"
)


class Files:
    def __init__(
        self, layout: Layout, read_pairs: Callable[[list[str]], dict[str, list[str]]]
    ) -> None:
        """`read_pairs` gives the dotted names in each of some files of the head."""
        self.layout, self.graph, self._read_pairs = layout, layout.graph, read_pairs
        self._index = cache(self._index_strings)

    def readers(self, path: str) -> list[str] | None:
        """The definitions that can name the file; None if a library may find it by itself."""
        if path.endswith(".py") and self._is_conventional(path):
            return None
        if path.endswith(".py") or self.layout.is_paperwork(path):
            return list(self._naming(path, strictly=True))
        home, paths = self.layout.home(path), self._includers(path)
        if not any(self._index("").get(word) for one in paths for word in self._own_words(one)):
            return None
        found = [key for one in paths for key in self._naming(one, strictly=False)]
        finders = (*self.graph.having(Trait.LOCATES), *self.graph.having(Trait.LISTS))
        return found + [key for key in finders if dirname(key.partition("::")[0]) == home]

    def _own_words(self, path: str) -> list[str]:
        """The parts of its path that tell it from the code and the other files around it."""
        name, folders = basename(path), path[len(self.layout.home(path)) :].split("/")[:-1]
        return [*filter(None, (name, splitext(name)[0], name.partition(".")[0], *folders))]

    def _is_conventional(self, path: str) -> bool:
        """Whether no code imports the module, and a library may, by a usual or a given name."""
        if not (self.graph.uses_libraries and self.graph.is_stray(path)):
            return False
        return bool(CONVENTIONAL.search(path) or self.named(basename(path)[:-3]))

    def spelling(self, module: str, name: str) -> list[str]:
        """The data files that hold `module.name`, as settings and pickles do."""
        return self._pairs.get(f"{module}.{name}", [])

    @cached_property
    def _pairs(self) -> dict[str, list[str]]:
        paths = sorted(filter(self.layout.may_name_code, self.layout.head.files))
        files = defaultdict(list)
        for path, pairs in self._read_pairs(paths).items():
            for pair in pairs:
                files[pair].append(path)
        return files

    def named(self, name: str) -> list[str]:
        return [key for key, _ in self._index("").get(basename(name), ())]

    def _includers(self, path: str) -> list[str]:
        """The file, and those beside it that name it, as one template includes another."""
        home = self.layout.home(path)
        near = (p for p in self.layout.head.files if p.startswith(home) and not p.endswith(".py"))
        contents, paths = (
            self.layout.head.read(p for p in near if not self.layout.is_paperwork(p)),
            [path],
        )
        for known in paths:
            name = basename(known).encode()
            paths += (p for p, data in contents.items() if p not in paths and name in data)
        return paths

    def _naming(self, path: str, strictly: bool) -> Iterator[str]:
        """`strictly`, a part of the name counts only in tests and in code that finds files."""
        name, is_code, modules = basename(path), path.endswith(".py"), self.graph.code.modules
        is_used = path in self.graph.loaded
        index = self._index(".py" if is_used else "")
        folders = [up for up in folders_above(path) if up not in modules.roots and not is_used]
        parts = [basename(up) for up in folders if not (strictly and modules.is_package(up))]
        parts += [] if is_code else [splitext(name)[1]]
        if not strictly:
            parts += self._own_words(path)
            parts += (modules.dotted(up, modules.home(up)) for up in folders[:1])
        for word in filter(None, [name, *parts]):
            for key, definition in index.get(word, ()):
                is_near = self.graph.is_test_code(key) or definition.traits & Trait.LOCATES
                opens = definition.kind == "value" or _READS.search(definition.attributes)
                if not strictly or (word == name and not is_code) or (is_near and opens):
                    yield key
        yield from self._listers(path, index.get("*", []), strictly)

    def _listers(
        self, path: str, listers: list[tuple[str, Definition]], strictly: bool
    ) -> Iterator[str]:
        """Code that lists a folder, with a pattern that fits the file, or to read it all."""
        name, above = basename(path), set(path.split("/")[:-1])
        for key, definition in listers:
            is_near = self.graph.is_test_code(key) or definition.traits & Trait.LOCATES
            patterns = {basename(text) for text in definition.strings.split("\n")} - {"", "."}
            patterns -= {"*"} if strictly and not is_near else set()
            if any(fnmatchcase(name, f"*{p}" if p[0] == "." else p) for p in patterns):
                yield key
        for key in filter(self.graph.is_test_code, self.graph.having(Trait.LISTS)):
            for lister in self.graph.code.definitions(End.of(key)):
                named = re.split("[/\n]", lister.strings)
                if _OPENS.search(lister.attributes) and not above.isdisjoint(named):
                    yield key

    def _index_strings(self, needed: str) -> dict[str, list[tuple[str, Definition]]]:
        """Definitions by the last part of each string; under `*`, those that list a folder."""
        index = defaultdict(list)
        for path, definition in self.graph.definitions():
            if definition.strings and needed in definition.strings:
                entry = f"{path}::{definition.name}", definition
                for text in definition.strings.replace("\\", "/").split("\n"):
                    parts = [part for part in text.split("/") if part and not set(part) & {*"*{%"}]
                    for word in {parts[-1], parts[-1].rpartition(" ")[2]} if parts else ():
                        index[word].append(entry)
                    if text[:1] in ("%", "{") and "." in text:  # a name with a computed stem
                        index[splitext(text)[1]].append(entry)
                if definition.traits & Trait.LISTS:
                    index["*"].append(entry)
        return index
