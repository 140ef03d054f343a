"""What code takes from outside itself: files, variables, modules and other programs.

Audit events show most of it. The rest is seen by wrappers that return before the real work
starts, or around functions of C, so that no frame of ours is on the stack while the project's
code runs. Each finding is a key such as `file:data/rates.json` or `env:HOME`.
"""

import gc
import importlib.util
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial, wraps
from os import O_RDWR, O_TRUNC, O_WRONLY, PathLike, fsdecode
from os.path import basename, dirname, realpath
from sys import _getframe
from types import CodeType, FrameType, FunctionType
from typing import Any

from suffice_probe import compiled, garbage
from suffice_probe.handed import taking
from suffice_probe.places import METADATA, PROJECT, TOOL, module_of, past
from suffice_probe.probe import Probe
from suffice_probe.variables import BOUNDED, watch_variables

_MACHINERY = ("importlib._bootstrap_external", "_frozen_importlib_external", "zipimport")
_ASKS_EXISTENCE = frozenset(
    {"exists", "lexists", "isfile", "isdir", "islink", "is_file", "is_dir", "is_symlink"}
    | {"realpath", "_joinrealpath", "resolve", "select_exists", "_walk", "walk"}
)
_GENERATES_CODE = {"dataclasses", "collections", "attr._make", "execnet.gateway_base"}
_GENERATES_CODE |= {"_pytest.mark.expression"}  # it evaluates `-m` once for each test
_PROBES_THE_SYSTEM = ("platform", "ctypes.util", "uuid", "sysconfig")
_PLAIN_TOOLS = frozenset(
    {"cat", "echo", "false", "head", "hostname", "less", "more", "nproc", "sleep", "stty", "tail"}
    | {"tput", "tr", "true", "uname", "wc", "which", "whoami"}
)
_SYSTEM = ("/bin", "/usr/bin")
_VERSION_CONTROL = (["git"], ["hg"], ["svn"])
_WINDOWS_CHECKS = ("exists", "lexists", "isfile", "isdir", "islink") if os.name == "nt" else ()


def _being_imported(frame: FrameType | None) -> Any:
    """The module whose loader is about to run its code."""
    for _ in range(3):
        if frame and frame.f_code.co_name == "exec_module":
            return frame.f_locals.get("module")
        frame = frame and frame.f_back
    return None


def _is_plain_tool(words: list[str], env: Any) -> bool:
    """One of the system's programs that reads no file but those which its arguments name."""
    if not words or basename(words[0]) not in _PLAIN_TOOLS:
        return False
    from shutil import which

    return dirname(which(words[0], path=(env or os.environ).get("PATH")) or "") in _SYSTEM


class _Noting:
    """Stands in for a function of C, and like one does not become a method in a class."""

    def __init__(self, real: Any, note: Callable[..., None], fail: Callable[..., None]) -> None:
        self.__wrapped__, self._note, self._fail = real, note, fail
        self.__name__ = self.__qualname__ = real.__name__
        self.__doc__, self.__module__ = real.__doc__, "os"

    def __call__(self, *args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        try:
            if options.get("dir_fd") is None:
                self._note(_getframe(1), args[0] if args else options.get("path"), self.__name__)
        except Exception as error:
            self._fail(error)
        return self.__wrapped__(*args, **options)

    def __reduce__(self) -> str:
        return self.__name__  # type: ignore[no-any-return]


class Observer:
    def __init__(self, probe: Probe) -> None:
        self._probe, self._places = probe, probe.places
        self.importers: defaultdict[str, set[str]] = defaultdict(set)  # package: who asked for it
        self._awaited: set[str] = set()  # the modules that libraries have asked for by name
        self._watch_module = taking(probe.places, partial(probe.guarded, self.note))
        self._wrap_stat()
        watch_variables(probe.places.party, self.note, probe.guarded)
        self._wrap_import_module()
        self._wrap_find_spec()
        self._listen()

    def _listen(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.listdir": self._list,
            "os.scandir": self._list,
            "sqlite3.connect": self._connect,
            "ctypes.dlopen": lambda frame, path: self._file("file", path, frame),
            "os.mkdir": lambda frame, path, _, folder: self._change(frame, path, folder),
            "os.remove": self._change,
            "os.rmdir": self._change,
            "os.rename": self._rename,
            "exec": self._exec,
            "import": self._import,
            "object.__getattr__": self._inspect,
            "pickle.find_class": lambda frame, _, name: self.note(
                f"name:{name.split('.')[0]}", frame
            ),
            "code.__new__": self._new_code,
            "subprocess.Popen": lambda frame, _, *started: self._launch(frame, *started),
            "os.system": lambda frame, command: self._launch(frame, ["sh", "-c", command]),
            "os.exec": lambda frame, _, argv, __: self._launch(frame, argv),
            "os.spawn": lambda frame, _, __, argv, ___: self._launch(frame, argv),
            "os.posix_spawn": self._spawn,
            "sys.settrace": self._settrace,
            "gc.get_objects": self._sees_all,
            "gc.get_referrers": self._sees_all,
            "_thread.start_new_thread": lambda *_: self._probe.book.thread_starts(),
            "_thread.start_joinable_thread": lambda *_: self._probe.book.thread_starts(),
        }
        fail = self._probe.fail

        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers and not (event == "object.__getattr__" and args[1][0] != "_"):
                try:
                    handlers[event](_getframe().f_back, *args)
                except Exception as error:
                    fail(error)

        sys.addaudithook(hook)

    def note(self, key: str, frame: FrameType | None, party: str = PROJECT) -> None:
        if not key.isascii() and key.encode(errors="replace").decode() != key:
            key = "always:it reads a file whose name is not UTF-8"
        self._probe.book.read(key, party, self._places.site(frame))

    def _path(self, path: object) -> str | None:
        """None for a descriptor, or for what the call itself is about to refuse."""
        try:
            return self._places.absolute(path) if isinstance(path, (str, bytes, PathLike)) else None
        except (OSError, TypeError, ValueError):
            return None

    def _file(self, kind: str, given: object, frame: FrameType | None) -> None:
        party = self._places.party(frame)
        if party == TOOL or not (path := self._path(given)):
            return
        if party == METADATA:
            self._metadata(path, frame)
        elif self._probe.book.use_file(path) and (name := self._places.name(path)) is not None:
            self.note(f"{kind}:{name}", frame, PROJECT if name.endswith(".py") else party)

    def _metadata(self, path: str, frame: FrameType | None) -> None:
        folder = basename(dirname(path))
        if folder.endswith("-info") and self._places.party(frame, METADATA) != TOOL:
            listing = path.endswith("entry_points.txt")
            self.note("entry-points:" if listing else f"package:{folder.partition('-')[0]}", frame)

    def _open(self, frame: FrameType | None, path: object, mode: object, flags: int) -> None:
        if module_of(frame) in _MACHINERY and module_of(frame and frame.f_back) in _MACHINERY:
            return
        if not flags & (O_WRONLY | O_TRUNC):
            self._file("file", path, frame)
        if flags & (O_WRONLY | O_RDWR):
            self._change(frame, path, None, bool(flags & (O_TRUNC | os.O_EXCL)))

    def _list(self, frame: FrameType | None, path: object) -> None:
        if module_of(frame) not in _MACHINERY:
            self._file("dir", "." if path is None else path, frame)

    def _connect(self, frame: FrameType | None, database: Any) -> None:
        path = fsdecode(database).removeprefix("file:").partition("?")[0]
        if path not in ("", ":memory:") and "mode=memory" not in fsdecode(database):
            self._open(frame, path, None, O_RDWR)

    def _change(
        self, frame: FrameType | None, given: object, folder: int | None, all: bool = False
    ) -> None:
        if (
            folder in (None, -1)
            and self._places.party(frame) != TOOL
            and (path := self._path(given))
        ):
            self._probe.book.change_file(path, self._places.name(path), all)

    def _rename(self, frame: FrameType | None, old: object, new: object, *folders: int) -> None:
        self._file("file", old, frame)
        self._change(frame, old, folders[0])
        self._change(frame, new, folders[1], True)

    def _wrap_stat(self) -> None:
        def note(frame: FrameType, path: object, function: str) -> None:
            caller = frame.f_back if frame.f_code.co_name in ("stat", "lstat") else frame
            asks = function in _WINDOWS_CHECKS or (
                caller and caller.f_code.co_name in _ASKS_EXISTENCE and not self._in_project(caller)
            )
            self._file("exists" if asks else "file", path, frame)

        for owner, names in (
            (os, ("stat", "lstat", "access", "readlink")),
            (os.path, _WINDOWS_CHECKS),
        ):
            for name in names:
                real = getattr(owner, name)
                wrapper = _Noting(real, note, self._probe.fail)
                setattr(owner, name, wrapper)
                for feature in ("fd", "dir_fd", "follow_symlinks", "effective_ids"):
                    if real in (supported := getattr(os, f"supports_{feature}", ())):
                        supported.add(wrapper)  # type: ignore[union-attr]

    def _in_project(self, frame: FrameType) -> bool:
        return bool(self._places.source(frame.f_globals.get("__file__")))

    def wrap_linecache(self) -> None:
        """Source that one test has read is kept for the next, which opens no file."""
        import linecache

        def note(frame: FrameType, path: object, _: str) -> None:
            if self._places.source(path):
                self._file("file", path, frame)

        linecache.getlines = _Noting(linecache.getlines, note, self._probe.fail)

    def wrap_logging(self) -> None:
        """Whatever logs meets the levels and handlers that others set."""
        import logging

        def noting(real: Callable[..., Any]) -> Callable[..., Any]:
            @wraps(real)
            def method(*args: Any, **options: Any) -> Any:
                self._probe.guarded(self._logs, _getframe(1), real.__name__, args[-1:])
                return real(*args, **options)

            return method

        for name in ("isEnabledFor", "getEffectiveLevel", "setLevel"):
            setattr(logging.Logger, name, noting(getattr(logging.Logger, name)))

    def _logs(self, frame: FrameType, method: str, level: tuple[object, ...]) -> None:
        if self._places.party(frame) == TOOL:
            return
        if method != "setLevel":
            self.note("library:logging", None)
        elif type(level[0]) in (int, str):
            self.note(f"level:{level[0]}", frame)

    def _wrap_import_module(self) -> None:
        """`import_module` checks its arguments first, also for a module that is loaded."""
        bootstrap = importlib._bootstrap  # type: ignore[attr-defined,unused-ignore]
        check = bootstrap._sanity_check  # type: ignore[attr-defined,unused-ignore]

        def sanity_check(name: str, package: str, level: int) -> None:
            check(name, package, level)
            if level:
                name = f"{package.rsplit('.', level - 1)[0]}.{name}".rstrip(".")
            self._probe.guarded(self._import_by_name, _getframe(1), name)

        bootstrap._sanity_check = sanity_check  # type: ignore[attr-defined,unused-ignore]

    def _wrap_find_spec(self) -> None:
        """Asking whether a module exists, as frameworks do of each app, raises no event."""

        def note(frame: FrameType, name: object, _: str) -> None:
            if self._places.party(frame, METADATA) != TOOL:
                self.note(f"tried:{name}", None)

        util = vars(importlib.util)
        util["_find_spec"] = _Noting(util["_find_spec"], note, self._probe.fail)

    def _import_by_name(self, frame: FrameType, name: str) -> None:
        party = self._places.party(frame, METADATA)
        self.importers[name.partition(".")[0]].add(party)
        if party != TOOL or self._places.site(frame)[0]:
            self.note(f"{'import' if party in (PROJECT, TOOL) else 'handed'}:{name}", frame)
        if party not in (PROJECT, TOOL):
            self._awaited.add(name)
            if path := self._places.source(getattr(sys.modules.get(name), "__file__", None)):
                self._watch_module(sys.modules[name], path)

    def _import(self, frame: FrameType | None, name: str, file: str | None, *_: object) -> None:
        package, party = name.partition(".")[0], self._places.party(frame, METADATA)
        if party != package:
            self.importers[package].add(party)
        if party == PROJECT and not file:
            self.note(f"tried:{name}", None)
        if package == "_pytest":
            self._probe.rewrite_tests()
        elif file and not self._places.is_installed(file):  # an extension module
            self.note(f"module:{name}:{self._places.name(realpath(file)) or file}", None)
            compiled.listen(file, partial(self._probe.guarded, self.note))

    def _exec(self, frame: FrameType | None, code: object) -> None:
        if type(code) is not CodeType or str(module_of(frame)) in _GENERATES_CODE:
            return
        filename = code.co_filename
        if path := self._places.source(filename):
            garbage.resume()
            self._probe.lines.watch(code, path)
            if self._places.party(frame, METADATA) not in (PROJECT, TOOL):
                self.note(f"handed:/{path}", None)
                self._watch_module(_being_imported(frame), path)
            elif getattr(module := _being_imported(frame), "__name__", "") in self._awaited:
                self._watch_module(module, path)  # its package has come first
        elif not (filename.startswith("<frozen") or self._places.is_installed(filename)):
            self._unseen_source(frame, code)

    def _unseen_source(self, frame: FrameType | None, code: CodeType) -> None:
        """Code with no file in the project: a doctest, a template, `-c`, a sibling package."""
        module = None if code.co_filename.startswith("<") else _being_imported(frame)
        if name := getattr(module, "__name__", None):
            if not self._probe.book.has_made(path := code.co_filename):
                self.note(f"module:{name}:{self._places.name(path) or path}", None)
            if self._places.party(frame) != PROJECT:
                return
        elif not code.co_filename.startswith("<") and (
            name := self._places.name(self._places.absolute(code.co_filename))
        ):
            self.note(f"file:{name}", frame)
        pending, names, site = [code], set[str](), self._places.site(frame)
        while pending:
            names.update((code := pending.pop()).co_names)
            pending += [const for const in code.co_consts if type(const) is CodeType]
        for name in names:
            for word in name.split("."):
                self._probe.book.read(f"name:{word}", PROJECT, site)

    def _inspect(self, frame: FrameType | None, function: object, attribute: str) -> None:
        """Whoever reads a signature reads the defaults, and those have an audit event."""
        if attribute == "__defaults__" and type(function) is FunctionType:
            code = function.__code__
            if (path := self._places.source(code.co_filename)) and self._places.party(
                frame
            ) != TOOL:
                self.note(f"inspect:{path}:{code.co_qualname.replace('<locals>.', '')}", frame)

    def _new_code(self, frame: FrameType | None, _: object, filename: str, *__: object) -> None:
        """Project code that was pickled by value, or rebuilt, has no line events."""
        ours = str(module_of(frame)).startswith("suffice_probe")
        if (
            not ours
            and self._places.source(filename)
            and self._places.party(frame) not in (TOOL, PROJECT)
        ):
            self.note("always:it runs project code that a library has rebuilt", None)

    def _sees_all(self, frame: FrameType | None, _: object) -> None:
        if module_of(frame) != "suffice_probe.rewritten":
            gc.unfreeze()

    def _settrace(self, frame: FrameType | None) -> None:
        if module_of(frame) not in ("suffice_probe.rewritten", "threading"):
            self._probe.lines.displaced()

    def _spawn(self, frame: FrameType | None, _: object, argv: Any, __: object) -> None:
        if module_of(frame) != "subprocess":
            self._launch(frame, argv)

    def _launch(
        self, frame: FrameType | None, argv: Any, folder: Any = None, env: Any = None
    ) -> None:
        starter = module_of(past(frame, "subprocess", "suffice_probe.plugin"))
        party = self._places.party(frame)
        if starter in _PROBES_THE_SYSTEM or party == TOOL:
            return
        given = ["sh", "-c", argv] if isinstance(argv, str) else argv  # Windows has one string
        words = [fsdecode(word) for word in given]
        if words[:1] in _VERSION_CONTROL and party != PROJECT and not self._places.site(frame)[0]:
            return  # a plugin notes the commit for its own report
        if _is_plain_tool(words, env):
            for word in words[1:]:
                self._file("file", os.path.join(fsdecode(folder or ""), word), frame)
            return
        self._probe.book.launch(words)
        if env is not None:
            self.note(BOUNDED, None)
