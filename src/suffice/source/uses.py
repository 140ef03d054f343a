"""What a piece of code can reach, store into and name, read from its syntax alone.

A *chain* is a dotted name as the code wrote it, and its first character tells where it starts:

    pkg.f      at a name of this module         !pkg.mod   an import that runs the module
    :pkg.f     at a module (`:.x` is relative)  "pkg.f     in a string, which may name nothing
    .test_x    at any object                    *          anywhere: a computed import
    *code      into code made at run time       *entry     at an entry point

A store is a chain too. `()` in it marks a call's result, and a final `!` a call that may change
its receiver. It starts with `$` at a parameter with `~` at `self`, and with `^` at `cls`.
"""

import ast
import re
from collections.abc import Callable, Iterable
from typing import Any

from suffice.source.imports import imported, imports_in, split_prefix
from suffice.source.outline import Trait, changes, root_of
from suffice.source.syntax import dotted, stem, stems, text

_NAMED_TRAITS = {
    name: trait
    for trait, names in {
        Trait.READS_DOCS: "__doc__ getdoc",
        Trait.READS_HINTS: "__annotations__ get_type_hints get_annotations getfullargspec "
        "annotation return_annotation",
        Trait.READS_SOURCE: "getsource getsourcelines getsourcefile findsource getfile "
        "co_firstlineno co_filename tb_lineno f_lineno lineno format_exc extract_tb extract_stack",
        Trait.ENUMERATES: "getmembers __dict__",
        Trait.LISTS: "glob iglob rglob iterdir listdir scandir walk iter_modules walk_packages",
        Trait.LOCATES: "__file__ __path__ get_data resource_filename rootdir rootpath cwd",
        Trait.SUBCLASSES: "__subclasses__",
        Trait.RESTORES: "addfinalizer addCleanup",
        Trait.WRITES: "write_text write_bytes touch",
    }.items()
    for name in names.split()
}
_NAMED_TRAITS |= dict.fromkeys(("doctest", "render_doc"), Trait.READS_DOCS | Trait.ENUMERATES)
_IMPORTERS = re.compile(r"find_spec|import_(module|string)|__import__|importorskip|run_module")
_LOADERS = {"run_path", "spec_from_file_location", "SourceFileLoader", "testfile"}
_READERS = {"open", "read", "read_text", "read_bytes"}
_ASKERS = {"usefixtures", "getfixturevalue", "lazy_fixture", "lf", "lfc", "fixture_ref"}
_TYPE_TESTS = {"isinstance", "issubclass", "cast", "raises", "warns", "super"}
_ENTRY = ("test", "time_", "timeraw_", "mem_", "peakmem_", "track_")
_DOTTED = re.compile(r"[^\W\d]\w*(?:[.:][^\W\d]\w*)+")
_STARTED = re.compile(r"([a-z_]\w*(?:\.\w+)*)[.:](%s|\{|$)")  # a dotted name with a computed end
_ONLY_READS = re.compile(r"_*(assert|check|print|raises|warn|write)|(update|extend|append|add)$")
_LONGEST_NAME = 200


class Scan:
    """Everything that some code mentions. Chains still start at local names."""

    def __init__(self, nodes: Iterable[ast.AST], tables: dict[str, list[str]]) -> None:
        self.tables, self.traits = tables, 0
        self.chains, self.values, self.attributes = set[str](), set[str](), set[str]()
        self.strings, self.asks, self.hints = set[str](), set[str](), list[ast.AST]()
        self.local, self.declared, self.nested = set[str](), set[str](), set[str]()
        self.inner = set[str]()  # the variables of comprehensions
        self.own = set[str]()  # in a function, the names that surely hide the module's
        self.imports: dict[str, list[str]] = {}
        self.assigned: dict[str, list[ast.AST]] = {}
        self.held: list[tuple[str, ast.AST]] = []  # what it assigns to attributes of `self`
        self.stores, self.kept = set[str](), set[str]()  # kept: may be a result saved for later
        self.calls, self.bare = list[ast.Call](), set[ast.Call]()
        self.returns, self.members = list[ast.AST](), list[ast.Compare]()
        self._stack: list[Any] = list(nodes)
        self._last = getattr(self._stack[-1], "value", None) if self._stack else None
        self._modules, self._branches = list[tuple[ast.AST, ...]](), set[int]()
        self.sure = set[str]()  # the stores outside any branch
        self._walk()
        for call in self.calls:
            self._note_call(call)
        for module in self._modules:
            self._import(*module)
        for name in self.attributes & _NAMED_TRAITS.keys():
            self.traits |= _NAMED_TRAITS[name]
        self.chains.update(f".{name}" for name in self.attributes if name.startswith(_ENTRY))

    def origins(self, chain: str, seen: frozenset[str] = frozenset()) -> set[str]:
        """The chain, and those that it stands for through assignments to its first name."""
        root = root_of(chain)
        found = {chain}
        if root not in seen and len(seen) < 3:
            for value in self.assigned.get(root, ()):
                found.update(s + chain[len(root) :] for s in self.sources(value, seen | {root}))
        return found

    def sources(self, value: ast.AST, seen: frozenset[str] = frozenset()) -> set[str]:
        return {origin for start in stems(value) for origin in self.origins(start, seen)} - {""}

    def _walk(self) -> None:
        stack = self._stack
        while stack:
            node = stack.pop()
            kind = type(node)
            if kind is list:
                stack += node
            elif not ((visit := _VISITS.get(kind)) and visit(self, node)):
                for field in getattr(node, "_fields", ()):
                    if field != "ctx":
                        stack.append(getattr(node, field, None))

    def _note(self, store: str, node: ast.expr | ast.stmt) -> None:
        self.stores.add(store)
        if node.lineno not in self._branches:
            self.sure.add(store)

    # A visit returns True where it has dealt with the node's children.

    def _mention(self, node: ast.AST, as_value: bool = False) -> bool:
        chain = dotted(node)
        if chain:
            self.chains.add(chain)
            self.attributes.update(chain.split("."))
            if as_value:
                self.values.add(chain)
        elif isinstance(node, ast.Attribute):
            self.attributes.add(node.attr)
            if as_value:
                self.values.add(f".{node.attr}")
            self._stack.append(node.value)
        else:
            self._stack.append(node)
        return True

    def visit_Name(self, node: ast.Name) -> bool:
        if type(node.ctx) is ast.Load:
            return self._mention(node, as_value=True)
        self.local.add(node.id)
        if node.lineno not in self._branches:
            self.sure.add(node.id)
        return True

    def visit_Attribute(self, node: ast.Attribute) -> bool:
        if type(node.ctx) is not ast.Load:
            self._note(_store(node), node)
            if node.attr == "__doc__":  # set, and not read
                return self._mention(node.value)
        elif node.attr.startswith("__") and node.attr != "__name__":
            self.values.update((dotted(node), dotted(node.value) or f".{_last(node.value)}"))
        return self._mention(node, as_value=True)

    def visit_Subscript(self, node: ast.Subscript) -> bool:
        if type(node.ctx) is not ast.Load:
            self._note(_store(node), node)
        if dotted(node.value) == "sys.modules":
            self._modules.append((node.slice,))
        return False

    def visit_Assign(self, node: ast.Assign) -> bool:
        for target in node.targets:
            self._assign(target, node.value)
        return False

    def _assign(self, target: ast.AST, value: ast.AST) -> None:
        if not isinstance(value, ast.Constant | ast.BinOp):
            self.kept.add(_store(target))
        if isinstance(target, ast.Name):
            self.assigned.setdefault(target.id, []).append(value)
        elif isinstance(target, ast.Attribute) and dotted(target.value) == "self":
            self.held.append((target.attr, value))
        elif isinstance(target, ast.Tuple | ast.List):
            for element in target.elts:
                self._assign(element, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> bool:
        if node.value:
            self._assign(node.target, node.value)
        self._stack += (node.target, node.value)
        self.hints.append(node.annotation)
        return True

    def visit_AugAssign(self, node: ast.AugAssign) -> bool:
        self._mention(node.target)
        if isinstance(node.value, ast.List | ast.Set | ast.Dict | ast.Tuple | ast.ListComp):
            self._note(f"{stem(node.target)}.<item>", node)  # a container changes in place
        return False

    def visit_withitem(self, node: ast.withitem) -> bool:
        if node.optional_vars:
            self._assign(node.optional_vars, node.context_expr)
        return False

    def visit_NamedExpr(self, node: ast.NamedExpr) -> bool:
        self._assign(node.target, node.value)
        return False

    def visit_For(self, node: ast.For | ast.comprehension) -> bool:
        for item in getattr(node.iter, "elts", [node.iter]):
            self._assign(node.target, item)
        if isinstance(node, ast.comprehension):
            self.inner.update(dotted(name) for name in ast.walk(node.target))
            return False
        return self.visit_If(node)

    def visit_If(self, node: ast.If | ast.For | ast.ExceptHandler) -> bool:
        self._branches.update(range(node.body[0].lineno, (node.end_lineno or 0) + 1))
        return False

    def visit_Compare(self, node: ast.Compare) -> bool:
        if isinstance(node.ops[0], ast.In | ast.NotIn):
            self.members.append(node)
        return False

    def visit_Expr(self, node: ast.Expr) -> bool:
        value = node.value.value if isinstance(node.value, ast.Await) else node.value
        if isinstance(value, ast.Call):
            self.bare.add(value)
        return isinstance(value, ast.Constant)

    def visit_Call(self, node: ast.Call) -> bool:
        self.calls.append(node)
        self._mention(node.func)
        name, args = _last(node.func), node.args
        if name in ("getattr", "hasattr") and len(args) > 1 and dotted(args[0]):
            attribute = text(args[1]) or ""
            if attribute.isidentifier():
                self._mention(ast.Attribute(args[0], attribute), as_value=True)
                self.values.add(dotted(args[0]))
                args = args[1:]
        if name in _TYPE_TESTS:
            for argument in args:
                self._mention(argument)
            args = []
        self._stack += (args, node.keywords)
        return True

    def visit_Constant(self, node: ast.Constant) -> bool:
        value = node.value
        if isinstance(value, str):
            if "import " in value:
                self.chains.update(f'"{name}' for name in imports_in(value))
            if len(value) < _LONGEST_NAME and "\n" not in value and value.isprintable():
                self.strings.add(value)
                if value.isidentifier():
                    self.attributes.add(value)
                elif _DOTTED.fullmatch(value):
                    self.chains.add('"' + value.replace(":", "."))
                elif start := _STARTED.match(value):
                    self.chains.add(f'"{start[1]}.*')
        return True

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> bool:
        for name, chain, load in imported(node):
            self.imports.setdefault(name, []).append(chain)
            self.chains.add(chain if name == "*" else load)
            if isinstance(node, ast.ImportFrom):
                self.chains.add(f"{chain}.__name__")  # it must exist, used or not
        return True

    def visit_Global(self, node: ast.Global) -> bool:
        self.declared.update(node.names)
        return True

    def visit_Nonlocal(self, node: ast.Nonlocal) -> bool:
        self.traits |= Trait.REMEMBERS
        return True

    def visit_Return(self, node: ast.Return | ast.Yield) -> bool:
        if node.value:
            self.returns.append(node.value)
        self.traits |= Trait.RESTORES * (isinstance(node, ast.Yield) and node is not self._last)
        return False

    def visit_Try(self, node: ast.Try) -> bool:
        self.traits |= Trait.RESTORES * bool(node.finalbody)
        return False

    def visit_arg(self, node: ast.arg) -> bool:
        self.local.add(node.arg)
        return False

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> bool:
        self.local.add(node.name)
        self.nested.add(node.name)
        for decorator in node.decorator_list:  # applying it is a call whose result nobody uses
            callee = decorator.func if isinstance(decorator, ast.Call) else decorator
            self._note(f"{dotted(callee)}!", node)
        return False

    def _note_call(self, call: ast.Call) -> None:
        name, chain, args = _last(call.func), stem(call.func), call.args
        builtin = isinstance(call.func, ast.Name)
        if name in _ASKERS:
            self.asks.update(text(argument) or "*" for argument in args)
        elif args and _IMPORTERS.fullmatch(name):
            packages = [*args[1:2], *(k.value for k in call.keywords if k.arg == "package")]
            self._modules.append((args[0], *packages[: name == "import_module"]))
        elif name in ("skipif", "xfail") and args:  # pytest evaluates a string in the module
            self.chains.update(re.findall(r"[^\W\d][\w.]*\b", text(args[0]) or ""))
        elif name in _LOADERS or (builtin and name in ("exec", "eval") and args):
            self.chains.add("*" if name in _LOADERS or self.attributes & _READERS else "*code")
            self.traits |= Trait.GLOBALS * (builtin and len(args) == 1)
        elif builtin and name in ("globals", "vars", "dir", "help", "locals"):
            self.traits |= Trait.ENUMERATES | Trait.READS_DOCS * (name == "help")
            self.traits |= Trait.GLOBALS * (name == "globals")
        elif builtin and name in ("setattr", "delattr", "next") and args:
            self._note(_store(args[0]), call)
        elif name in ("entry_points", "iter_entry_points", "load_setuptools_entrypoints"):
            self.chains.add("*entry")
        elif builtin and name == "getattr" and len(args) > 1 and text(args[1]) is None:
            self.traits |= Trait.ENUMERATES
        elif name == "files":
            self.traits |= Trait.LOCATES
        elif name == "open" and any(set(text(a) or "") & {*"wax"} for a in args[builtin:][:1]):
            self.traits |= Trait.WRITES
        if isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.BinOp):
            chain = stem(call.func.value.left)  # `(folder / name).write_text()`
        if chain and (call in self.bare or changes(name)):
            self._note(f"{chain}.{name}!" if chain != dotted(call.func) else f"{chain}!", call)
        if call in self.bare and not _ONLY_READS.match(name):
            for handed in filter(None, map(dotted, args)):
                self._note(f"{handed}.<handed>", call)

    def _import(self, name: ast.AST, package: ast.AST | None = None) -> None:
        """Bound an import by a literal, a literal prefix or a literal table, where it has one."""
        values = self.assigned.get(dotted(name), [])
        is_built = len(values) == 1 and isinstance(values[0], ast.JoinedStr | ast.BinOp)
        prefix, rest = split_prefix(values[0] if is_built else name)
        rows = self._rows(rest) if rest else [""]
        if package and prefix[:1] == "." and dotted(package) not in ("__package__", "__name__"):
            if not text(package) or prefix[:2] == "..":
                return self.chains.add("*")
            prefix = f"{text(package)}{prefix}"
        if rows is not None:
            self.chains.update(f'"{prefix}{row}' for row in rows)
            self.chains.update(f'".{row}' for row in rows if not prefix and rest)
        elif "." in prefix:
            self.chains.add('"' + (prefix.rpartition(".")[0] or "."))
        elif dotted(name) == "__name__":
            self.traits |= Trait.GLOBALS
        elif not dotted(name).endswith(".__module__") or self.traits & Trait.ENUMERATES:
            self.chains.add("*")  # an object's own module is loaded, but may be searched

    def _rows(self, node: ast.AST) -> list[str] | None:
        """The strings that an expression can be, where all come from literal tables."""
        guards = {dotted(test.left): dotted(test.comparators[0]) for test in self.members}
        roots = {chain.partition(".")[0] for chain in self.origins(stem(node))}
        sources = {guards.get(root, root) for root in roots if root not in self.assigned}
        opaque = any(not stem(v) for root in roots for v in self.assigned.get(root, ()))
        if opaque or not sources or not sources <= self.tables.keys() - self.local:
            return None
        return [row for table in sources for row in self.tables[table]]


def _last(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _store(node: ast.AST) -> str:
    """The store for binding a dotted name, or else for changing what the expression starts with."""
    chain = stem(node)
    if isinstance(node, ast.Subscript) and dotted(node.value) == "sys.modules":
        return chain
    binds = dotted(node) and not isinstance(getattr(node, "ctx", None), ast.Load)
    return chain if binds or not chain else f"{chain}.<item>"


_VISITS: dict[type, Callable[[Scan, Any], bool]] = {
    getattr(ast, name[6:]): visit for name, visit in vars(Scan).items() if name.startswith("visit_")
}
_VISITS |= {
    ast.ExceptHandler: Scan.visit_If,
    ast.AsyncFor: Scan.visit_For,
    ast.comprehension: Scan.visit_For,
    ast.ImportFrom: Scan.visit_Import,
    ast.Yield: Scan.visit_Return,
    ast.AsyncFunctionDef: Scan.visit_FunctionDef,
    ast.ClassDef: Scan.visit_FunctionDef,
}
