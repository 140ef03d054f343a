"""From a file's bytes to its facts.

Statements are drafted in one walk and finished afterwards, when each function's local names are
known. How a name resolves is part of the digest: a new local that hides a global changes every
statement that mentions it.
"""

import ast
import re
from hashlib import blake2b
from typing import Any

from suffice.source import facts as f
from suffice.source.expressions import CALL, LOCALS, READ, VALUE, Scan, fields_of
from suffice.source.syntax import chain_of, read_tree, route_of

_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_DEFS = (ast.FunctionDef, ast.AsyncFunctionDef)
_ROOT = re.compile(r"\w*")
_FIELD_MARKERS = ("ClassVar", "InitVar", "KW_ONLY")


def extract(source: bytes) -> f.Facts:
    return read_tree(source, _facts, f.Facts)


def _facts(tree: ast.Module) -> f.Facts:
    walk = _Walk()
    walk.block(tree, "body", -1, _Scope(-1, "module", None), 0)
    statements = tuple(draft.finish() for draft in walk.drafts)
    return f.Facts(statements, _doc(tree), exports=_exports(tree, statements))


def without_strings(facts: f.Facts) -> f.Facts:
    """The facts with no word that came from a string."""

    def strip(chains: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(chain for chain in chains if not chain.startswith(f.TEXT))

    statements = (
        s._replace(values=strip(s.values), reads=strip(s.reads)) for s in facts.statements
    )
    return facts._replace(statements=tuple(statements))


def _digest(tokens: object) -> str:
    return blake2b(ascii(tokens).encode(), digest_size=7).hexdigest()


def _doc(node: Any) -> str:
    text = ast.get_docstring(node, clean=False)
    return "" if text is None else _digest(text)


def _exports(tree: ast.Module, statements: tuple[f.Statement, ...]) -> tuple[str, ...] | None:
    touching = [s for s in statements if "__all__" in s.binds or "__all__" in "".join(s.mentions)]
    for node in tree.body if len(touching) == 1 else ():
        if type(node) is ast.Assign and chain_of(node.targets[0]) == "__all__":
            items = getattr(node.value, "elts", [None])
            if all(type(item) is ast.Constant for item in items):
                return tuple(str(item.value) for item in items)
    return None


class _Scope:
    def __init__(self, index: int, kind: str, outer: "_Scope | None") -> None:
        self.index, self.kind, self.outer = index, kind, outer
        self.locals: set[str] = set()
        self.imports: set[str] = set()
        self.globals: set[str] = set()
        self.nonlocals: set[str] = set()
        self.aliases: dict[str, str] = {}  # a local, and the route that it was assigned from
        self.parameters: set[str] = set()
        self.reassigned: set[str] = set()
        self.defined: set[str] = set()  # a function's own functions
        self.receiver = ""  # the name of `self`
        self.flags = 0  # of the def
        self.yields = self.returned = False
        self._roots: dict[str, tuple[str, int]] = {}

    def root(self, name: str) -> tuple[str, int]:
        """How chains that start at the name begin, and how many scopes out it is bound."""
        if name not in self._roots:
            self._roots[name] = self._resolve(name)
        return self._roots[name]

    def _resolve(self, name: str) -> tuple[str, int]:
        scope: _Scope | None = self
        depth = 1
        while scope and name not in scope.globals:
            if scope.kind == "def" and name in scope.locals and name not in scope.nonlocals:
                if name in scope.imports:
                    return name, depth
                return (f.SELF if name == scope.receiver else f.UNKNOWN), depth
            scope, depth = scope.outer, depth + 1
        return name, 0

    def chain(self, written: str) -> str:
        name, dot, rest = written.partition(".")
        return self.root(name)[0] + dot + rest if name else written

    def callee(self, written: str) -> str:
        """What a called local stands for: a parameter, another name, or nothing for a function."""
        scope: _Scope | None = self
        while scope and written not in scope.locals:
            scope = scope.outer
        if scope is None or written in scope.reassigned or written == scope.receiver:
            return written
        if written in scope.parameters or written in scope.defined:
            return f.GIVEN if written in scope.parameters else ""
        route = scope.aliases.get(written, "()")
        return written if "(" in route or "[" in route else route

    def route(self, written: str) -> str:
        """A store's route; through a local, from where that local came."""
        name = _ROOT.match(written)[0]  # type: ignore[index]
        if name in self.aliases and self.root(name)[0] == f.UNKNOWN:
            written = self.aliases[name] + written[len(name) :]
            name = _ROOT.match(written)[0]  # type: ignore[index]
        if not name:
            return written
        root, depth = self.root(name)
        return (f"{root}.{name}" if root == f.UNKNOWN and depth > 1 else root) + written[
            len(name) :
        ]


class _Draft:
    def __init__(self, node: Any, parent: int, block: str, scope: _Scope, flags: int) -> None:
        self.kind = type(node).__name__.lower()
        self.parent, self.block, self.scope, self.flags = parent, block, scope, flags
        self.first = getattr(node, "pattern", node).lineno
        self.last = getattr(node, "end_lineno", self.first)
        self.end = 0
        self.scan = Scan()
        self.inner: _Scope | None = None
        self.extra: dict[str, Any] = {}

    def finish(self) -> f.Statement:
        scan, scope = self.scan, self.scope
        names = {chain.partition(".")[0] for role in scan.chains for chain in role}
        stores, binds = [scope.route(route) for route in scan.stores], scan.bound
        chains = [self._chains(found, role == CALL) for role, found in enumerate(scan.chains)]
        if scope.kind == "def":
            stores += [name for name in binds if name in scope.globals]
            stores += [f"{f.UNKNOWN}.{name}" for name in binds if name in scope.nonlocals]
            depths = ((name, scope.root(name)[1]) for name in sorted(names.union(binds)))
            scan.tokens += [pair for pair in depths if pair[1]]
            binds = binds if self.kind in ("def", "class", "import") else []
            self.flags |= scope.flags & f.UNDONE
        if self.inner:
            self.flags |= self.inner.flags & ~f.UNDONE
        if "hinted" in self.extra:
            self.extra["hinted"] = self._chains(self.extra["hinted"])
        lookups = [
            lookup.replace(LOCALS, ".").split(" ")
            for lookup in scan.lookups
            if scope.kind != "def" or not lookup.startswith(LOCALS)
        ]
        return f.Statement(
            self.kind,
            self.parent,
            self.block,
            self.end,
            scope.index,
            self.first,
            self.last,
            self.flags,
            _digest(scan.tokens),
            tuple(dict.fromkeys(binds)),
            chains[CALL],
            chains[VALUE],
            chains[READ],
            tuple(dict.fromkeys(route for route in stores if route.strip("?[]()"))),
            tuple(f"{scope.chain(receiver)} {pattern}" for receiver, pattern in lookups),
            **self.extra,
        )

    def _chains(self, written: list[str], called: bool = False) -> tuple[str, ...]:
        if not written:
            return ()
        scope = self.scope
        if called:
            written = list(filter(None, map(scope.callee, written)))
        chains = [scope.chain(chain) for chain in written]
        if scope.kind == "class":
            chains += [f"{f.SELF}.{c}" for c in written if c.partition(".")[0] in scope.locals]
        return tuple(dict.fromkeys(chain for chain in chains if called or chain != f.UNKNOWN))


class _Walk:
    def __init__(self) -> None:
        self.drafts: list[_Draft] = []
        self.lazy_hints = False
        self.typing: set[str] = set()  # other libraries have a `cast` or an `overload` too

    def block(self, owner: Any, block: str, parent: int, scope: _Scope, flags: int) -> None:
        nodes = getattr(owner, block)
        documented = parent == scope.index and ast.get_docstring(owner, clean=False) is not None
        for node in nodes[documented:]:
            kind = type(node)
            if kind is ast.Global or kind is ast.Nonlocal:
                (scope.globals if kind is ast.Global else scope.nonlocals).update(node.names)
            elif kind is ast.Import or kind is ast.ImportFrom:
                for alias in node.names:
                    self._import(node, alias, self._start(node, parent, block, scope, flags))
            elif kind is ast.AnnAssign and scope.kind == "def" and node.simple and not node.value:
                scope.locals.add(node.target.id)
            else:
                draft, index = self._start(node, parent, block, scope, flags), len(self.drafts) - 1
                if kind in _DEFS or kind is ast.ClassDef:
                    self._definition(node, draft, index)
                else:
                    self._plain(node, draft, index)
                scope.reassigned.update(scope.locals.intersection(draft.scan.bound))
                scope.locals.update(draft.scan.bound)
                draft.end = len(self.drafts)

    def _start(self, node: Any, parent: int, block: str, scope: _Scope, flags: int) -> _Draft:
        flags |= f.CLEANS if scope.yields or block == "finalbody" else 0
        draft = _Draft(node, parent, block, scope, flags | (f.GUARDED if scope.returned else 0))
        draft.scan.typing = self.typing
        self.drafts.append(draft)
        draft.end = len(self.drafts)
        return draft

    def _import(self, node: Any, alias: ast.alias, draft: _Draft) -> None:
        imported, name = alias.name, alias.asname or alias.name.partition(".")[0]
        if type(node) is ast.ImportFrom:
            imported = f"{'.' * node.level}{node.module or ''}:{alias.name}"
        self.lazy_hints |= imported == "__future__:annotations"
        if imported.partition(":")[0] in ("typing", "typing_extensions"):
            self.typing.add(name)
        draft.kind, draft.extra = "import", {"imported": imported}
        draft.scan.tokens += [imported, name]
        draft.scan.bound.append(name)
        draft.scope.locals.add(name)
        draft.scope.imports.add(name)

    def _plain(self, node: Any, draft: _Draft, index: int) -> None:
        scan, scope, kind = draft.scan, draft.scope, type(node)
        if kind is ast.Assign or kind is ast.AnnAssign:
            self._assignment(node, draft)
            return
        scan.tokens.append(draft.kind)
        role = (
            READ if kind in (ast.ExceptHandler, ast.If, ast.While, ast.Raise, ast.Assert) else VALUE
        )
        for name in fields_of(kind):
            if name not in _BLOCKS:
                scan.visit(getattr(node, name), role)
        if kind is ast.Expr and type(node.value) is ast.Call:
            draft.kind = "call"
            scan.stores.append(route_of(node.value))
        elif kind is ast.AugAssign and type(node.target) is ast.Name:
            scan.chains[READ].append(node.target.id)
        elif kind is ast.ExceptHandler and node.name:
            scan.bound.append(node.name)
        elif kind is ast.Return:
            scope.returned = True
            scope.flags |= 0 if getattr(node.value or node, "value", node) is None else f.RETURNS
        elif kind is ast.Raise or kind is ast.Assert:
            scope.flags |= f.CHECKS
        self._note_yield(draft)
        for block in _BLOCKS:
            if getattr(node, block, None):
                self.block(node, block, index, scope, draft.flags | _block_flags(node, block))
        if getattr(node, "finalbody", None):
            scope.flags |= f.UNDONE
        self._end_header(node, draft, index)

    def _assignment(self, node: Any, draft: _Draft) -> None:
        scan, scope = draft.scan, draft.scope
        targets = getattr(node, "targets", None) or [node.target]
        draft.kind = "assign" if node.value else "annassign"
        scan.visit([targets, node.value])
        self._note_yield(draft)
        if type(node) is ast.AnnAssign and scope.kind != "def":
            self._hints(draft, [node.annotation])
            marks = (chain.rpartition(".")[2] for chain in draft.extra["hinted"])
            scan.tokens += [mark for mark in marks if mark in _FIELD_MARKERS]
        if scope.kind == "def" and type(targets[0]) is ast.Name:
            route = route_of(node.value)
            if route[0] != f.UNKNOWN:
                scope.aliases[targets[0].id] = route

    def _note_yield(self, draft: _Draft) -> None:
        if draft.scan.yields:
            draft.scope.yields = True
            draft.scope.flags |= f.RETURNS | f.UNDONE

    def _hints(self, draft: _Draft, annotations: list[Any]) -> None:
        if any(annotations):
            scan = Scan()
            for place, annotation in enumerate(annotations):
                if annotation:
                    scan.tokens.append(place)
                    scan.hint(annotation)
            hinted = [chain for role in scan.chains for chain in role]
            draft.extra.update(hints=_digest([scan.tokens, self.lazy_hints]), hinted=hinted)
            draft.flags |= 0 if self.lazy_hints else f.EVALUATES_HINTS

    def _definition(self, node: Any, draft: _Draft, index: int) -> None:
        scan, is_class = draft.scan, type(node) is ast.ClassDef
        draft.kind = "class" if is_class else "def"
        draft.first = min([draft.first, *(each.lineno for each in node.decorator_list)])
        decorators = tuple(route_of(each).removesuffix("()") for each in node.decorator_list)
        draft.extra = {"decorators": decorators, "doc": _doc(node)}
        dotted = (name.split(".") for name in decorators)
        if any(words[-1] == "overload" and words[0] in self.typing for words in dotted):
            draft.flags |= f.TYPING_ONLY
        scan.tokens += [draft.kind, node.name]
        scan.bound.append(node.name)
        scan.visit(node.decorator_list, CALL)
        inner = draft.inner = _Scope(index, draft.kind, draft.scope)
        flags = draft.flags & (f.IN_FUNCTION | f.TYPING_ONLY)
        if is_class:
            scan.visit([node.bases, node.keywords], READ)
            bases = [*node.bases, *(k.value for k in node.keywords if k.arg == "metaclass")]
            draft.extra["bases"] = tuple(route_of(base).removesuffix("[]") for base in bases)
            self._hints(draft, getattr(node, "type_params", []))
            self.block(node, "body", index, inner, flags)
        else:
            draft.scope.defined.update([node.name] if draft.scope.kind == "def" else ())
            signature = self._parameters(node, draft, inner)
            self.block(node, "body", index, inner, flags | f.IN_FUNCTION)
            draft.flags |= f.LAZY if inner.yields or type(node) is ast.AsyncFunctionDef else 0
            draft.extra["signature"] = _digest([signature, type(node).__name__, inner.yields])
        self._end_header(node, draft, index)

    def _parameters(self, node: Any, draft: _Draft, inner: _Scope) -> list[object]:
        args, scan = node.args, draft.scan
        groups = (args.posonlyargs, args.args, [args.vararg], args.kwonlyargs, [args.kwarg])
        every = [arg for group in groups for arg in group if arg]
        inner.parameters = {arg.arg for arg in every}
        inner.locals |= inner.parameters
        if draft.scope.kind == "class" and every and every[0].arg in ("self", "cls", "mcs"):
            inner.receiver = every[0].arg
        inner.flags |= f.TAKES if len(every) > bool(inner.receiver) else 0
        typed = all(arg.annotation or arg.arg == inner.receiver for arg in every)
        inner.flags |= 0 if typed else f.UNTYPED
        annotations = [*(arg.annotation for arg in every), node.returns]
        self._hints(draft, annotations + getattr(node, "type_params", []))
        start = len(scan.tokens)
        scan.visit([args.defaults, args.kw_defaults])
        defaults = scan.tokens[start:]
        del scan.tokens[start:]
        scan.tokens.append(None)
        return [[[arg.arg for arg in group if arg] for group in groups], defaults]

    def _end_header(self, node: Any, draft: _Draft, index: int) -> None:
        """A header reaches to its first child, so it takes in a docstring."""
        if len(self.drafts) > index + 1:
            body = (getattr(node, "body", None) or node.cases)[0]
            child = self.drafts[index + 1]
            shares_line = getattr(body, "lineno", 0) == getattr(node, "lineno", draft.first)
            draft.last = max(
                draft.first, child.first - (not shares_line or body.lineno < child.first)
            )


def _block_flags(node: Any, block: str) -> int:
    kind = type(node)
    if kind is ast.With or kind is ast.AsyncWith:
        return f.UNDONE
    if kind is ast.If and block == "body" and chain_of(node.test).endswith("TYPE_CHECKING"):
        return f.TYPING_ONLY
    return 0 if kind is ast.Try and block in ("body", "finalbody") else f.GUARDED
