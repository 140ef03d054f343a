"""Reading one file's outline from its syntax tree."""

import ast
import builtins
import re
import textwrap
import warnings
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from suffice.source.imports import imported, tables_of
from suffice.source.outline import Definition, Kind, Outline, Trait, root_of, shape_of
from suffice.source.syntax import dotted, is_literal, read_tree, stem, text, texts
from suffice.source.uses import Scan

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_BUILTINS = frozenset(vars(builtins)) - {"__doc__"}
_EXAMPLE = re.compile(r"^[ \t]*>>>(?: (.*(?:\n[ \t]*\.\.\.(?: .*)?$)*)|$)", re.MULTILINE)
_CONTAINERS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


def outline_module(data: bytes) -> Outline:
    return read_tree(data, _outline, Outline)


def _outline(tree: ast.Module) -> Outline:
    definitions = _Outliner(tree).definitions()
    return Outline(definitions, shape=shape_of(definitions))


def outline_text(data: bytes) -> Outline:
    """A text file as one doctest."""
    with warnings.catch_warnings(action="ignore"):
        outliner = _Outliner(ast.Module([], []))
        outliner.add_doctest("", data.decode("utf-8-sig", "replace").replace("\r\n", "\n"), 1)
        return Outline(outliner.definitions())


class _Place(Struct, frozen=True):
    """Where a statement stands: in which class, and under which conditions."""

    owner: str = ""
    guards: tuple[ast.AST, ...] = ()
    traits: int = 0

    def name(self, name: str) -> str:
        return f"{self.owner}.{name}" if self.owner else name

    def under(self, guards: Sequence[ast.AST], traits: int = 0) -> "_Place":
        return _Place(self.owner, (*self.guards, *guards), self.traits | traits | Trait.CONDITIONAL)


class _Outliner:
    def __init__(self, tree: ast.Module) -> None:
        self.found: list[Definition] = []
        self.tables = tables_of(tree)
        self.bound, self.starred = set[str](), False
        self._scans: list[tuple[int, _Place, Scan | None, Scan | None, Scan | None]] = []
        self._block(tree.body, _Place())
        self.add_doctest("", ast.get_docstring(tree, clean=False), 1)

    def definitions(self) -> tuple[Definition, ...]:
        """Chains are completed last, when all the names that the file binds are known."""
        self.bound.update(definition.name for definition in self.found)
        for at, place, eager, body, hints in self._scans:
            self.found[at] = self._complete(self.found[at], place, eager, body, hints)
        return tuple(self.found)

    def _add(
        self,
        place: _Place,
        name: str,
        kind: Kind,
        node: ast.stmt,
        now: Sequence[ast.AST] = (),
        body: Scan | None = None,
        annotations: Sequence[ast.AST] = (),
        **fields: Any,
    ) -> None:
        line = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])
        fields["traits"] = fields.get("traits", 0) | place.traits
        name = place.name(name or f"line {line}")
        eager = Scan([*now, *place.guards], self.tables) if now or place.guards else None
        annotations = [*annotations, *(body.hints if body and body.nested else ())]
        hints = Scan(_unquoted(annotations), {}) if annotations else None
        self._scans.append((len(self.found), place, eager, body, hints))
        self.found.append(Definition(name, kind, line, node.end_lineno or line, **fields))
        self.bound.update(body.declared if body else ())

    def _block(self, body: Iterable[ast.stmt], place: _Place) -> None:
        for node in body:
            if isinstance(node, _Function):
                self._function(node, place)
            elif isinstance(node, ast.ClassDef):
                self._class(node, place)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for name, chain, load in imported(node):
                    self.starred |= name == "*"
                    name = f"*{chain[1:]}" if name == "*" else name
                    self._add(place, name, "import", node, value=(chain,), eager=(load,))
            elif hasattr(node, "body") or isinstance(node, ast.Match):
                self._compound(node, place)
            elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
                self._simple(node, place)

    def _function(self, node: _Function, place: _Place) -> None:
        args, body = node.args, Scan(node.body, self.tables)
        positional = [*args.posonlyargs, *args.args]
        every = [*positional, *args.kwonlyargs, *filter(None, (args.vararg, args.kwarg))]
        for parameter in every:
            body.imports.setdefault(parameter.arg, []).append(f"${parameter.arg}")
        if not body.nested:
            body.own = {*body.assigned, *(parameter.arg for parameter in every)} - body.inner
        defaults = [*zip(reversed(positional), reversed(args.defaults), strict=False)]
        for parameter, default in [*defaults, *zip(args.kwonlyargs, args.kw_defaults, strict=True)]:
            if isinstance(default, ast.List | ast.Dict | ast.Set):  # it lives in the function
                body.imports[parameter.arg].append(place.name(node.name))
        needed = positional[: len(positional) - len(args.defaults)]
        needed += [
            a for a, default in zip(args.kwonlyargs, args.kw_defaults, strict=True) if not default
        ]
        makes = any(isinstance(r, ast.Lambda) or dotted(r) in body.nested for r in body.returns)
        self._add(
            place,
            node.name,
            "def",
            node,
            [*node.decorator_list, *args.defaults, *filter(None, args.kw_defaults)],
            body,
            list(filter(None, [node.returns, *(parameter.annotation for parameter in every)])),
            traits=Trait.CALLABLE * makes,
            params=tuple(parameter.arg for parameter in needed),
            value=tuple(sorted({source for r in body.returns for source in body.sources(r)})),
            **_decorated(node.decorator_list),
        )
        self.add_doctest(place.name(node.name), ast.get_docstring(node, clean=False), node.lineno)

    def _class(self, node: ast.ClassDef, place: _Place) -> None:
        at, name = len(self.found), place.name(node.name)
        metaclass = [keyword.value for keyword in node.keywords if keyword.arg == "metaclass"]
        self._add(
            place,
            node.name,
            "class",
            node,
            [*node.decorator_list, *node.bases, *node.keywords],
            value=tuple(stem(base) or "?" for base in node.bases),
            **_decorated([*node.decorator_list, *metaclass]),
        )
        self._block(node.body, _Place(name, traits=place.traits & Trait.UNREACHED))
        inner = (d.name[len(name) + 1 :] for d in self.found[at + 1 :] if d.kind != "doctest")
        members = dict.fromkeys(member for member in inner if "." not in member)
        self.found[at] = replace(self.found[at], params=tuple(members))
        self.add_doctest(name, ast.get_docstring(node, clean=False), node.lineno)

    def _simple(self, node: ast.stmt, place: _Place) -> None:
        targets = getattr(node, "targets", None) or [getattr(node, "target", ast.Pass())]
        names = _bound_by(targets)
        names += [node.name.id] if type(node).__name__ == "TypeAlias" else []  # type: ignore[attr-defined]
        value, fields = getattr(node, "value", None), dict[str, Any]()
        if value and names:
            literal = is_literal(value)
            arguments = map(dotted, value.args if isinstance(value, ast.Call) else ())
            fields["value"] = (
                stem(value) or ("list()" if isinstance(value, _CONTAINERS) else "?"),
                *filter(None, arguments),
            )
            fields["traits"] = (
                Trait.LITERAL * literal
                | Trait.CONSTANT * isinstance(value, ast.Constant | ast.JoinedStr | ast.Compare)
                | Trait.CALLABLE * isinstance(value, ast.Lambda)
            )
            if isinstance(value, ast.Constant) and not isinstance(value.value, str):
                fields["options"] = (repr(value.value),) if value.value in (None, 0, 1) else ()
            elif literal and re.match(r"__|pytest_|collect_ignore", names[0]):
                fields["options"] = tuple(texts(value))
            elif isinstance(value, ast.Call):
                fields["options"] = _decorated([value])["options"]
        if isinstance(node, ast.Delete):
            fields["options"] = ("del",)
        if isinstance(node, ast.AugAssign):
            fields["traits"] = fields.get("traits", 0) | Trait.CONDITIONAL
        annotations = [node.annotation] if isinstance(node, ast.AnnAssign) else []
        for name in dict.fromkeys(names) or [""]:
            kind: Kind = "value" if name else "statement"
            self._add(place, name, kind, node, [node], None, annotations, **fields)
        if isinstance(node, ast.Assign) and (label := text(value)) and not names:
            self.found[-1] = replace(self.found[-1], options=(dotted(node.targets[0]), label))

    def _compound(self, node: ast.stmt, place: _Place) -> None:
        test = ast.unparse(node.test) if isinstance(node, ast.If) else ""
        if isinstance(node, ast.If) and test == "__name__ == '__main__'":
            body = Scan(node.body, self.tables)
            self._add(place.under((), Trait.UNREACHED), "", "statement", node, body=body)
            return self._block(node.orelse, place)
        if isinstance(node, ast.If) and test.endswith("TYPE_CHECKING") and " " not in test:
            self._block(node.body, place.under((), Trait.UNREACHED))
            return self._block(node.orelse, place)
        parts = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
        head = [
            child
            for holder in (node, *parts)
            for child in ast.iter_child_nodes(holder)
            if not isinstance(child, ast.stmt) and child not in parts
        ]
        for name in _bound_by(head) or [""]:
            source = (stem(getattr(node, "iter", node)) or "?",)
            kind: Kind = "value" if name else "statement"
            self._add(
                place.under((), Trait.ITEM * hasattr(node, "iter")),
                name,
                kind,
                node,
                head,
                value=source,
            )
            self.found[-1] = replace(self.found[-1], end=node.lineno)
        guarded = Trait.GUARDED * (not isinstance(node, ast.If | ast.For | ast.While | ast.Match))
        # A failure or a jump anywhere in its body decides which of the statements run.
        loop = ast.walk(node) if isinstance(node, ast.For | ast.While) else ()
        if guarded or any(isinstance(inner, ast.Break | ast.Continue) for inner in loop):
            head += (s for s in getattr(node, "body", ()) if not hasattr(s, "decorator_list"))
        for holder in (node, *parts):
            for block in ("body", "orelse", "finalbody"):
                self._block(getattr(holder, block, ()), place.under(head, guarded))

    def add_doctest(self, name: str, docstring: str | None, line: int) -> None:
        if not docstring or ">>>" not in docstring or not (sources := _EXAMPLE.findall(docstring)):
            return
        body: list[ast.AST] = []
        for source in sources:
            try:
                body.append(ast.parse(re.sub(r"\n[ \t]*\.\.\. ?", "\n", source)))
            except _UNREADABLE:
                continue
        if any(getattr(example, "body", True) for example in body) or not body:
            digest = zlib.crc32(textwrap.dedent(docstring).encode("utf-8", "replace"))
            self._scans.append((len(self.found), _Place(), None, Scan(body, self.tables), None))
            self.found.append(
                Definition(f">>>{name}", "doctest", line, line, options=(str(digest),))
            )

    def _complete(
        self,
        found: Definition,
        place: _Place,
        eager: Scan | None,
        body: Scan | None,
        hints: Scan | None,
    ) -> Definition:
        scans = [scan for scan in (eager, body) if scan]
        now = self._chains(eager.chains, eager, place.owner) if eager else set()
        later = self._chains(body.chains, body) if body else set()
        traits = found.traits
        for scan in scans:
            traits |= scan.traits
        if found.kind == "def" and body:
            held = ((name, self._chains(body.sources(value), body)) for name, value in body.held)
            holds = {f"{name}={c}" for name, chains in held for c in chains if "(" not in c}
            found = replace(
                found, value=_ordered(self._chains(found.value, body)), holds=_ordered(holds)
            )
        elif place.owner and found.kind in ("value", "class"):
            inner = (
                place.name(v)
                if self._is_member(place.owner, v) and place.name(v) != found.name
                else v
                for v in found.value
            )
            found = replace(found, value=tuple(inner))
        stores = self._stores(body, place.owner) if body else {}
        values = {c for scan in scans for c in scan.values | self._chains(scan.values, scan)}
        strings = sorted({string for scan in scans for string in scan.strings})
        return replace(
            found,
            traits=traits,
            uses=_ordered(now | later),
            eager=found.eager or (() if traits & Trait.UNREACHED else _ordered(now)),
            hints=_ordered(self._chains(hints.chains, hints, place.owner)) if hints else (),
            stores=" ".join(sorted(stores)),
            unsure=" ".join(sorted(store for store, sure in stores.items() if not sure)),
            effects=self._effects(found, eager) if eager and not traits & Trait.UNREACHED else "",
            attributes=" ".join(sorted({name for scan in scans for name in scan.attributes})),
            values=" ".join(["", *sorted(values), ""]) if values else "",
            strings="\n".join(["", *strings, ""]) if strings else "",
            asks=_ordered({name for scan in scans for name in scan.asks}),
        )

    def _is_member(self, owner: str, chain: str) -> bool:
        return f"{owner}.{root_of(chain)}" in self.bound

    def _chains(
        self, chains: Iterable[str], scan: Scan, owner: str = "", stores: bool = False
    ) -> set[str]:
        """Those of the chains that lead out of the code: to imports, the class or the module."""
        outside = set()
        for chain in chains:
            root = root_of(chain)
            if not root.isidentifier():
                outside.add(chain)
                continue
            sources = scan.imports.get(root, ())
            outside.update(s + chain[len(root) :] for s in sources if stores or s[0] != "$")
            if owner and self._is_member(owner, root):
                outside.add(f"{owner}.{chain}")
            is_local = (sources or root in scan.local) and root not in scan.declared
            if root in self.bound:
                if not (is_local and (stores or root in scan.own)):
                    outside.add(chain)
            elif not is_local and (self.starred or root not in _BUILTINS):
                outside.add(chain)
        return outside

    def _stores(self, body: Scan, owner: str) -> dict[str, bool]:
        """Each store that leaves the function, and whether it is outside any branch."""
        results = {root_of(origin) for value in body.returns for origin in body.sources(value)}
        stores: dict[str, bool] = {}
        for store in body.stores | (body.declared & body.local):
            is_cache = (store in body.kept or ".setdefault" in store) and root_of(store) in results
            origins = {store} if store in body.declared else body.origins(store)
            for chain in self._chains(filter(root_of, origins), body, stores=True):
                if chain.startswith(("cls.", "$cls.", "$self.__class__.")) and owner:
                    chain = f"^{chain.removeprefix('$self.').partition('.')[2]}"
                elif chain.startswith("$self.") and owner:
                    chain = f"~{chain[6:]}"
                chain += "?" * is_cache
                stores[chain] = stores.get(chain, False) or store in body.sure
            if store.startswith("globals()"):
                stores["globals()"] = True
        return stores

    def _effects(self, found: Definition, eager: Scan) -> str:
        """Whatever is called or handed over while importing may be kept or changed."""
        stores = {store for store in eager.stores if root_of(store)}
        stores.update(f"{decorator}.<used>" for decorator in found.decorators if decorator)
        for call in eager.calls:
            if callee := dotted(call.func):
                stores.add(f"{callee}.<called>" if call in eager.bare else f"{callee}.<used>")
            if (
                root_of(callee) not in _BUILTINS
                and ".mark." not in callee
                and "pytest" not in callee
            ):
                handed = map(dotted, [*call.args, *(keyword.value for keyword in call.keywords)])
                stores.update(f"{chain}.<handed>" for chain in handed if chain)
        if found.kind == "statement" and eager.bare:
            inner = (dotted(node) for call in eager.bare for node in ast.walk(call))
            stores.update(f"{chain}.<handed>" for chain in eager.values.intersection(inner))
        own = {"globals()"} if any(store.startswith("globals()") for store in stores) else set()
        return " ".join(sorted(own | self._chains(stores, eager)))


def _ordered(chains: set[str]) -> tuple[str, ...]:
    return tuple(sorted(chains))


def _bound_by(nodes: Iterable[ast.AST]) -> list[str]:
    names = (inner for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return [name.id for name in names if not isinstance(name.ctx, ast.Load)]


def _decorated(decorators: Sequence[ast.expr]) -> dict[str, Any]:
    """The decorators' chains, and their keywords with `?` for a value that is not constant."""
    options = [
        f"{keyword.arg}={keyword.value.value!s:.100}"
        if isinstance(keyword.value, ast.Constant)
        else f"{keyword.arg}=?"
        for decorator in decorators
        for call in (decorator, getattr(decorator, "func", None))
        for keyword in getattr(call, "keywords", ())
        if keyword.arg in ("name", "scope", "autouse")
    ]
    chains = (stem(decorator).removesuffix("()") for decorator in decorators)
    return {"decorators": tuple(chains), "options": tuple(options)}


def _unquoted(annotations: Sequence[ast.AST]) -> list[ast.AST]:
    """Annotations, and the names inside their quoted parts."""
    quoted = (part for annotation in annotations for part in texts(annotation))
    names = (name for part in quoted for name in re.findall(r"[^\W\d][\w.]*", part))
    return [*annotations, *(ast.Name(name, ast.Load()) for name in names)]
