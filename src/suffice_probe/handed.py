"""Which names a library takes from a module of the project that it has imported by name."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from sys import _getframe
from types import FrameType, ModuleType
from typing import Any

from suffice_probe.places import METADATA, PROJECT, TOOL, Places, module_of

_get = ModuleType.__getattribute__


class _Missing:
    """Hands over to the module's own `__getattr__`, so that no frame of ours is above that."""

    def __get__(self, module: ModuleType, owner: object) -> Any:
        return module and (_get(module, "__dict__").get("__getattr__") or partial(_get, module))


def taking(places: Places, note: Callable[..., None]) -> Callable[[object, str], None]:
    """What starts to watch a module, and notes the empty name; if it cannot, all are taken."""

    def taken(module: ModuleType, name: str, frame: FrameType) -> None:
        is_ours = str(module_of(frame)).startswith("suffice_probe")
        if not is_ours and places.party(frame, METADATA) not in (PROJECT, TOOL):
            note(f"taken:{places.source(_get(module, '__dict__').get('__file__'))}:{name}", None)

    class module(ModuleType):
        __module__, __qualname__ = "builtins", "module"
        __getattr__ = _Missing()  # type: ignore[misc]

        def __getattribute__(self, name: str) -> Any:
            __tracebackhide__ = True
            taken(self, name, _getframe(1))
            return object.__getattribute__(self, name)

        def __reduce__(self) -> tuple[Any, ...]:
            return import_module, (self.__name__,)

    def watch(found: object, path: str) -> None:
        if type(found) is ModuleType:
            found.__class__ = module
        note(f"taken:{path}:{'' if type(found) is module else '__dict__'}", None)

    return watch
