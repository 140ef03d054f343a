"""From the diff of one module to the first marks."""

import builtins
from collections.abc import Mapping

from suffice.recording.advance import Edit
from suffice.recording.model import LOADS, SCRIPTS
from suffice.selection.recorded.causes import Cause
from suffice.selection.recorded.effects import is_inert, is_main_guard, library_effect
from suffice.selection.recorded.impact import Impact
from suffice.selection.recorded.imports import Imports
from suffice.selection.recorded.module import Source, last_word
from suffice.selection.recorded.traits import LINES, RANDOM
from suffice.source.diff import Insertion
from suffice.source.facts import (
    EVALUATES_HINTS,
    IN_FUNCTION,
    LAZY,
    TYPING_ONLY,
    UNDONE,
    Statement,
    function_of,
    imported_module,
)

_BUILTINS = set(dir(builtins))


class Marker:
    def __init__(self, impact: Impact, path: str, edit: Edit, files: Mapping[str, str]) -> None:
        self._impact, self._ground, self._program = impact, impact.ground, impact.program
        self._path, self._diff = path, edit.diff
        self._old, self._new = impact.program.source(path), Source(path, edit.new, None)
        self._imports = Imports(impact, self._new, set(edit.diff.kept.values()), files)
        self._ground.lines[path] = self._line
        for at in edit.diff.removed:
            self._ground.removed.update(
                (self._old, i) for i in range(at, edit.old.statements[at].end)
            )
        for at, _, scope in edit.diff.inserted:
            for name in edit.new.statements[at].binds:
                self._ground.added.setdefault(((path, scope), name), []).append(
                    edit.new.statements[at]
                )
        bound = {
            key
            for key, ats in self._new.bindings.items()
            if any(self._at_import(self._new, a) for a in ats)
        }
        impact.gone.update(
            (path, name) for scope, name in self._old.bindings.keys() - bound if scope < 0
        )

    @staticmethod
    def _at_import(source: Source, at: int) -> bool:
        return not source.statements[at].flags & (IN_FUNCTION | TYPING_ONLY)

    def _line(self, at: int) -> int:
        """Where an old statement is now, or would be."""
        old, kept = self._old.statements, self._diff.kept
        near = next((index for index in range(at, -1, -1) if index in kept), None)
        if near is None or near == at:
            return self._new.statements[kept[at]].first if near == at else old[at].first
        following = kept[near] + 1
        return self._new.statements[min(following, len(self._new.statements) - 1)].first

    def _cause(self, at: int, what: str, rule: str) -> Cause:
        return Cause(rule, f"{self._path}:{self._line(at) if at >= 0 else 1}: {what}")

    def mark(self) -> None:
        diff, impact, old = self._diff, self._impact, self._old
        for at in diff.removed:
            self._removed(at)
        for insertion in diff.inserted:
            self._inserted(insertion)
        for at in diff.moved:
            impact.reloaded.setdefault(
                self._path, cause := self._cause(at, "a statement moved", "import")
            )
            self._imports.moves(cause, at, diff.kept[at])
            if self._path in impact.recording.test_files:  # a test's place decides what it meets
                impact.hit(cause, old.runners(at))
            elif old.statements[at].kind == "def":
                self._reordered(cause, old.statements[at])
        for at in filter(self._counts, diff.signatures):
            self._signature(at)
        for at in filter(self._counts, diff.hints):
            cause = self._cause(at, "annotations changed", "annotation")
            impact.later(impact.annotated, cause, old, at)
            was, now = old.statements[at], self._new.statements[diff.kept[at]]
            is_field = was.kind == "assign" and bool(was.hints) != bool(now.hints)
            if is_field and self._has_fields(was.scope):  # the annotation is what makes it one
                impact.touch(cause, old, at)
            if self._new.statements[diff.kept[at]].flags & EVALUATES_HINTS:
                impact.reloaded.setdefault(self._path, cause)
                impact.hit(cause, old.units(at) if old.statements[at].flags & IN_FUNCTION else 0)
        for at in diff.docs:
            if at < 0 or self._counts(at):
                impact.documented(self._cause(at, "a docstring changed", "docstring"), old, at)
        self._kept()
        self._other_draws()
        self._exports()
        if diff.removed or diff.inserted or diff.signatures:
            impact.reloaded.setdefault(self._path, Cause("import", f"{self._path} changed"))
            impact.collect.update({self._path} & impact.recording.test_files)

    def _reordered(self, cause: Cause, function: Statement) -> None:
        """Whoever goes through a namespace meets its functions in their order."""
        impact, place = self._impact, (self._path, function.scope)
        if function.scope < 0:
            impact.subtle.computed_global(cause, self._path, function.binds[0])
        elif self._ground.kin.is_built(place, plain_method=True):
            impact.later(impact.whole, cause, place)
        else:
            impact.subtle.computed_member(cause, place, function.binds[0], by_libraries=False)

    def _other_draws(self) -> None:
        """A test with random inputs may take any branch of the functions that it entered."""
        old, drawing = self._old, self._impact.recording.readers(RANDOM)
        anchors = (each.anchor for each in self._diff.inserted if each.anchor >= 0)
        for at in (*self._diff.removed, *anchors) if drawing else ():
            if (function := function_of(old.facts, at)) >= 0:
                cause = self._cause(at, "a statement changed", "changed-statement")
                self._impact.hit(
                    cause.then("the test enters its function with random inputs"),
                    old.runners(function) & drawing,
                )

    def _counts(self, at: int) -> bool:
        return self._old.executed(at) and not self._old.statements[at].flags & TYPING_ONLY

    def _removed(self, at: int) -> None:
        impact, old = self._impact, self._old
        statement = old.statements[at]
        names = ", ".join(f"`{name}`" for name in statement.binds[:3])
        in_function = statement.flags & IN_FUNCTION
        if statement.flags & TYPING_ONLY:
            return
        if in_function or not names:
            cause = self._cause(at, "a statement changed", "changed-statement")
        else:
            cause = self._cause(at, f"{names} changed or went", "changed-name")
        impact.hit(cause, old.runners(at))
        if self._is_bare_hint(statement, statement.scope):
            impact.annotated(cause, old, at)
            return
        for inner in range(at, statement.end):
            each = old.statements[inner]
            is_method = (
                inner > at and each.kind == "def" and each.scope >= 0 and not each.decorators
            )
            if old.executed(inner) and self._at_import(old, inner) and not is_method:
                self._removed_at_import(cause, inner, inner == at)
        if in_function:
            impact.touch(cause, old, at)

    def _removed_at_import(self, cause: Cause, at: int, outermost: bool) -> None:
        impact, old = self._impact, self._old
        statement = old.statements[at]
        if statement.imported.endswith(":*"):
            self._star(cause, old, statement)
        if statement.imported:
            self._imports.shifts(cause, old, at, added=False)
        if statement.scope == -1 or outermost:
            if not self._is_typing_guard(old, at):
                impact.later(impact.stir, cause, old, at)
        else:  # in a class that goes as a whole
            impact.produce(cause, old, statement, None, bool(old.units(at, LOADS)))
            unit = impact.recording.index.get(("import", self._path, at))
            for name in impact.recording.units[unit].writes if unit is not None else ():
                impact.later(impact.state, cause, name)

    @staticmethod
    def _is_typing_guard(source: Source, at: int) -> bool:
        inner = source.statements[at + 1 : source.statements[at].end]
        return source.statements[at].kind == "if" and all(
            each.flags & TYPING_ONLY for each in inner
        )

    def _is_bare_hint(self, statement: Statement, scope: int) -> bool:
        """An annotation with no value, where that binds nothing and declares no field."""
        if statement.kind != "annassign" or statement.flags & IN_FUNCTION:
            return False
        return not self._has_fields(scope)

    def _has_fields(self, scope: int) -> bool:
        kin = self._ground.kin
        return scope >= 0 and any(
            kin.is_consulted(each, "", False) for each in kin.descendants((self._path, scope))
        )

    def _inserted(self, insertion: Insertion) -> None:
        impact, old, new = self._impact, self._old, self._new
        at, anchor, scope = insertion
        statement = new.statements[at]
        if statement.flags & TYPING_ONLY or (anchor >= 0 and not old.executed(anchor)):
            return
        names = ", ".join(f"`{name}`" for name in statement.binds[:3])
        if statement.flags & IN_FUNCTION:
            cause = Cause(
                "changed-statement", f"{self._path}:{statement.first}: a statement is new"
            )
            impact.hit(cause, old.units(anchor))
            return
        known = any((scope, name) in old.bindings for name in statement.binds)
        what = f"{names or 'a statement'} {'changed' if known else 'is new'}"
        cause = Cause("changed-name", f"{self._path}:{statement.first}: {what}")
        recording = impact.recording
        loaded = (
            old.units(anchor, LOADS) if anchor >= 0 else recording.readers(f"load:{self._path}")
        )
        if not all(
            is_inert(s) for s in new.statements[at : statement.end] if not s.flags & IN_FUNCTION
        ):
            impact.hit(
                cause,
                old.units(anchor, SCRIPTS)
                if anchor >= 0
                else recording.readers(f"script:{self._path}"),
            )
        if self._is_bare_hint(statement, scope):
            impact.fields(cause, (self._path, scope))
            return
        impact.arrive(cause, new, at, scope, bool(loaded))
        parent = old.statements[anchor].parent if anchor >= 0 else -1
        if parent >= 0 and old.statements[parent].kind in ("try", "for", "while", "with"):
            impact.later(impact.stir, cause, old, parent)
        for inner in range(at, statement.end) if loaded and not is_main_guard(statement) else ():
            if self._at_import(new, inner):
                self._predict(cause, inner)

    def _predict(self, cause: Cause, at: int) -> None:
        """What new import-time code will do, as far as can be told before it has run."""
        statement, recording = self._new.statements[at], self._impact.recording
        if statement.imported.endswith(":*"):
            self._star(cause, self._new, statement)
        if statement.imported:
            self._imports.shifts(cause, self._new, at, added=True)
        makers = {last_word(route) for route in statement.calls + statement.bases}
        for name, units in recording.writers.items() if makers else ():
            for unit in (recording.units[index] for index in units[:20]):
                if unit.kind == "import" and unit.place >= 0:
                    peer = self._program.source(unit.path).statements[unit.place]
                    if makers.intersection(
                        map(last_word, peer.decorators + peer.bases or peer.calls)
                    ):
                        step = cause.then(
                            f"statements like it change `{name.rpartition(':')[2]}`", "import-time"
                        )
                        self._impact.later(self._impact.state, step, name)

    def _star(self, cause: Cause, source: Source, statement: Statement) -> None:
        """Any name that is used here, or taken from here, may be one of the star's."""
        paths = self._program.resolve(imported_module(self._path, statement.imported))
        known = paths and all(path in self._program.modules for path in paths)
        sources = [self._program.source(path) for path in paths] if known else []
        if known and not any((-1, "*") in each.bindings for each in sources):
            names = {name for each in sources for scope, name in each.bindings if scope < 0}
        else:
            names = set(self._program.modules[self._path].words.split())
            self._impact.importers(cause, self._program.names_of(self._path), cascade=False)
        for name in sorted(names):
            self._impact.later(self._impact.name, cause, self._path, name, "")
        if self._path in self._impact.recording.head.layout.plugins:
            self._impact.widen(cause.then("that may bring in fixtures or hooks", "hook"))

    def _signature(self, at: int) -> None:
        impact, old = self._impact, self._old
        was, now = old.statements[at], self._new.statements[self._diff.kept[at]]
        cause = self._cause(at, f"the parameters of `{was.binds[0]}` changed", "signature")
        impact.hit(cause, old.runners(at))
        if was.flags & IN_FUNCTION or was.calls != now.calls:
            impact.touch(cause, old, at)
        else:
            impact.subtle.resigned(cause, old, at, bool(now.flags & LAZY))

    def _kept(self) -> None:
        """Statements that are the same but for a cast, their line, or being undone afterwards."""
        impact, old, moved = self._impact, self._old, 0
        counting = impact.recording.readers(LINES)
        for at, twin in self._diff.kept.items():
            was, now = old.statements[at], self._new.statements[twin]
            if (
                now.reads != was.reads
                and now.kind != "def"
                and {*now.reads} - {*was.reads} - _BUILTINS
            ):
                impact.touch(
                    self._cause(at, "a cast has another type", "changed-statement"), old, at
                )
            if counting and was.first != now.first:
                moved |= old.units(at)
            if (
                was.flags & ~now.flags & UNDONE
                and old.executed(at)
                and library_effect(self._program, self._new, now)
            ):
                impact.widen(
                    self._cause(at, "a change to a library is no longer undone", "library-state")
                )
        impact.hit(
            Cause("line-numbers", f"lines of {self._path} moved, and the test reads line numbers"),
            moved & counting,
        )

    def _exports(self) -> None:
        """`__all__` decides what a star import takes."""
        was, now = self._old.facts.exports, self._new.facts.exports
        changed = [self._old.statements[at] for at in self._diff.removed]
        changed += [self._new.statements[each.new] for each in self._diff.inserted]
        if not any(
            "__all__" in (*s.binds, *(chain.partition(".")[0] for chain in s.mentions))
            for s in changed
        ):
            return
        bound = {name for scope, name in self._old.bindings if scope < 0}
        names = bound if was is None or now is None else {*was} ^ {*now}
        cause = Cause("changed-name", f"{self._path}: `__all__` changed")
        for source in self._program.having("*"):
            if any(
                star == "*" and self._path in self._program.resolve(m)
                for _, m, star in source.imports
            ):
                self._impact.later(self._impact.reload, cause, source.path)
                for name in sorted(names):
                    self._impact.later(self._impact.name, cause, source.path, name, "")
