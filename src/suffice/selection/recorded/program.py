"""The recorded modules as one program: what a name means, and where it is used."""

import builtins
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property

from suffice.recording.model import Recording
from suffice.selection.recorded.module import IMPORTED, Meaning, Source, Use
from suffice.source.facts import SELF, TEXT, UNKNOWN, imported_module

_PACKAGE = ("/", "__init__.py")
_OWN_TOOLS = frozenset({"pytest", "_pytest", "typing_extensions", "mock"})


_UNKNOWN = (Meaning("unknown"),)


def stem(path: str) -> str:
    parts = path.removesuffix("/__init__.py").split("/")
    return parts[-1].partition(".")[0]


def is_third_party(library: str) -> bool:
    package = library.partition(".")[0]
    return package not in sys.stdlib_module_names and package not in _OWN_TOOLS


class Program:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.modules = recording, recording.head.modules
        self._sources: dict[str, Source] = {}
        self._having: dict[str, list[str]] = {}
        self._resolved: dict[str, tuple[str, ...]] = {}
        self._open: dict[str, bool] = {}
        self._holders: dict[str, int] = {}
        self._globals: dict[tuple[str, str], list[Use]] = {}

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(
                path, self.recording.facts(path), self.recording.trace(path)
            )
        return self._sources[path]

    def having(self, word: str) -> list[Source]:
        if word not in self._having:
            spaced = f" {word} "
            if len(self._having) < 50:
                self._having[word] = [
                    p for p, module in self.modules.items() if spaced in module.words
                ]
            else:
                self._having[word] = self._by_word.get(word, [])
        return [self.source(path) for path in self._having[word]]

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path, module in self.modules.items():
            for word in module.words.split():
                found.setdefault(word, []).append(path)
        return found

    @cached_property
    def roots(self) -> set[str]:
        """The folders from which the project's modules are imported."""
        found = {"", *self.recording.head.layout.roots}
        for path, module in self.modules.items():
            plain = path.removesuffix(".py").removesuffix("/__init__")
            tails = (name.replace(".", "/") for name in module.names)
            found.update(plain.removesuffix(t) for t in tails if f"/{plain}".endswith(f"/{t}"))
        return found

    def names_of(self, path: str) -> set[str]:
        """The module names under which a file could be imported; the one from `/` is its path."""
        folder, _, file = path.rpartition("/")
        plain = (
            folder if file == "__init__.py" else f"{folder}/{file.partition('.')[0]}".lstrip("/")
        )
        names = {plain[len(r) :].replace("/", ".") for r in self.roots if plain.startswith(r)}
        return {*names, f"/{plain}", *(self.modules[path].names if path in self.modules else ())}

    @cached_property
    def _by_name(self) -> dict[str, tuple[str, ...]]:
        """Modules, and the folders that hold them: a namespace package ends in a slash."""
        found: dict[str, tuple[str, ...]] = {}
        for path, module in self.modules.items():
            guessed = {
                n for n in self.names_of(path) if n.partition(".")[0] not in sys.stdlib_module_names
            }
            for name in {*module.names, *guessed, *([] if module.names else [stem(path)])}:
                found[name] = (*found.get(name, ()), path)
        for name, paths in list(found.items()):
            cut = "/" if name.startswith("/") else "."
            folder = paths[0].removesuffix("/__init__.py")
            while cut in name[1:]:
                name, folder = name.rpartition(cut)[0], folder.rpartition("/")[0]
                found.setdefault(name, (f"{folder}/",))
        return found

    def resolve(self, module: str) -> tuple[str, ...]:
        """The recorded files that a module's name may stand for."""
        return self._by_name.get(module, ())

    def submodule(self, path: str, name: str) -> tuple[str, ...]:
        if not path.endswith(_PACKAGE):
            return ()
        return self.resolve(f"/{path.removesuffix('__init__.py')}{name}")

    def meaning(self, source: Source, words: tuple[str, ...]) -> tuple[Meaning, ...]:
        """What a chain may stand for, followed through imports and modules."""
        if words[0] in (SELF, UNKNOWN, TEXT):
            return _UNKNOWN
        if words not in source.meanings:
            source.meanings[words] = ()  # a cycle of imports means nothing
            source.meanings[words] = tuple(dict.fromkeys(self._meanings(source, words)))
        return source.meanings[words]

    def _meanings(self, source: Source, words: tuple[str, ...]) -> Iterator[Meaning]:
        name, rest = words[0], words[1:]
        binders = source.bindings.get((-1, name), [])
        for at in binders:
            statement = source.statements[at]
            if statement.kind != "import":
                kind = statement.kind if statement.kind in ("def", "class") else "value"
                yield Meaning(kind, source.path, at, rest, source)
                continue
            module, member = (
                imported_module(source.path, statement.imported),
                statement.imported.partition(":")[2],
            )
            if not member and name == module.partition(".")[0]:
                module = name
            yield from self._within(module, (member, *rest) if member else rest)
        if not binders:
            stars = source.imported.get("*", ())
            starred = [m for _, module in stars for m in self._starring(module, words)]
            yield from (m for m in starred if m.kind != "unknown")
            yield Meaning("library", f"builtins.{name}") if hasattr(builtins, name) else _UNKNOWN[0]

    def _starring(self, module: str, words: tuple[str, ...]) -> Iterable[Meaning]:
        """A package that gathers hundreds of modules is asked for each of their names."""
        paths, spaced = self.resolve(module), f" {words[0]} "
        texts = (self.modules[path].words for path in paths if not path.endswith(_PACKAGE))
        lacking = sum(spaced not in text and " * " not in text for text in texts)
        return () if paths and lacking == len(paths) else self._within(module, words)

    def _within(self, module: str, words: tuple[str, ...]) -> Iterator[Meaning]:
        paths = self.resolve(module)
        if not paths:
            yield (
                _UNKNOWN[0]
                if module.startswith("/")
                else Meaning("library", ".".join((module, *words)))
            )
        for path in paths:
            yield from self._inside(path, words)

    def _inside(self, path: str, words: tuple[str, ...]) -> Iterator[Meaning]:
        if not words:
            yield Meaning("module", path)
            return
        inner = self.submodule(path, words[0])
        for each in inner:
            yield from self._inside(each, words[1:])
        if path in self.modules and (not inner or (-1, words[0]) in self.source(path).bindings):
            yield from self.meaning(self.source(path), words)
        elif not inner:
            yield _UNKNOWN[0]

    def receivers(self, use: Use) -> list[Meaning]:
        """What the word is an attribute of: a module, a library's object, a class, or unknown."""
        found = self.meaning(use.source, use.words[: use.place])
        known = ("module", "library", "class")
        return [m if m.kind in known and not m.rest else _UNKNOWN[0] for m in found or _UNKNOWN]

    def may_give(self, holder: str, path: str, name: str) -> bool:
        """Whether asking one module for a name can give that of another, with no import to show."""
        if holder == path or self.submodule(holder, name):
            return holder == path
        return self._is_open(holder) and (-1, name) not in self.source(holder).bindings

    def _is_open(self, path: str) -> bool:
        """Whether a module can have names that none of its statements binds."""
        if path not in self._open:
            words = self.modules[path].words if path in self.modules else ""
            self._open[path] = " globals " in words or (
                " __getattr__ " in words and (-1, "__getattr__") in self.source(path).bindings
            )
        return self._open[path]

    def holders(self, path: str) -> int:
        """The units that came by a module otherwise than through an import statement."""
        if path not in self._holders:
            names = self.names_of(path)
            keys = [f"{kind}:{name}" for kind in ("import", "handed") for name in names]
            if path not in self.recording.test_files and next(self.importers(names), None) is None:
                keys.append(f"load:{path}")
            self._holders[path] = self.recording.readers(*keys, f"script:{path}")
        return self._holders[path]

    def global_uses(self, path: str, name: str) -> list[Use]:
        """Every mention of a module's name, under whatever alias, and the imports between."""
        if (path, name) not in self._globals:
            found = self._globals[path, name] = []
            seen, pending = {(path, name)}, [(path, name)]
            while pending:
                for use in self._direct_uses(*pending.pop()):
                    found.append(use)
                    if (
                        use.role == IMPORTED
                        and (alias := (use.source.path, use.words[0])) not in seen
                    ):
                        seen.add(alias)
                        pending.append(alias)
        return self._globals[path, name]

    def _direct_uses(self, path: str, name: str) -> Iterator[Use]:
        for source in self.having(name):
            for use in source.uses(name):
                if use.place == 0:
                    matches = source.path == path
                elif use.words[0] == TEXT:
                    is_module = name in sys.stdlib_module_names or self.resolve(name)
                    is_first = use.place == 1 and (use.is_whole or not is_module)
                    matches = is_first or use.words[use.place - 1] == stem(path)
                else:
                    receivers = self.receivers(use)
                    matches = any(
                        m.kind == "module" and self.may_give(m.path, path, name) for m in receivers
                    )
                    if not matches and _UNKNOWN[0] in receivers:
                        yield use._replace(unsure=True)
                if matches:
                    yield use
        for source in self.having(name):
            for at, module in source.imported.get(name, ()):
                if any(self.may_give(holder, path, name) for holder in self.resolve(module)):
                    yield Use(source, at, IMPORTED, source.statements[at].binds[:1], 0)
        for holder in dict.fromkeys((path, *self._starred_and_open)):
            if holder in self._starred and self.may_give(holder, path, name):
                yield from (Use(*star, IMPORTED, (name,), 0) for star in self._starred[holder])

    @cached_property
    def _starred(self) -> dict[str, list[tuple[Source, int]]]:
        """By module, the statements that import all of its names."""
        found: dict[str, list[tuple[Source, int]]] = {}
        for source in self.having("*"):
            for at, module in source.imported.get("*", ()):
                for path in self.resolve(module):
                    found.setdefault(path, []).append((source, at))
        return found

    @cached_property
    def _starred_and_open(self) -> list[str]:
        return [*filter(self._is_open, self._starred)]

    def importers(self, names: set[str]) -> Iterator[tuple[Source, int]]:
        """The statements that import a module of one of those names, or one below it."""
        lasts = {name.replace("/", ".").rpartition(".")[2] for name in names}
        below = tuple(name + ("/" if name.startswith("/") else ".") for name in names)
        inside = [self.source(path) for path in self.modules if f"/{path}".startswith(below)]
        for source in dict.fromkeys([*(s for last in lasts for s in self.having(last)), *inside]):
            for at, module, member in source.imports:
                whole = f"{module.rstrip('/')}{'/' if module.startswith('/') else '.'}{member}"
                if module in names or whole in names or module.startswith(below):
                    yield source, at

    def module_uses(self, path: str) -> Iterator[Use]:
        """The chains that lead to a module, or through it."""
        aliases = {
            (s.path, s.statements[at].binds[0]) for s, at in self.importers(self.names_of(path))
        }
        sources = [(self.source(where), alias) for where, alias in aliases]
        for source, word in dict.fromkeys(
            [*sources, *((s, stem(path)) for s in self.having(stem(path)))]
        ):
            for use in source.uses(word):
                if Meaning("module", path) in self.meaning(source, use.words[: use.place + 1]):
                    yield use
