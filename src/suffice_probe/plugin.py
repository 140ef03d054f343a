"""The pytest plugin that `suffice` passes with `-p`: it follows its orders and writes one part."""

import json
import os
import subprocess
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from suffice_probe import garbage, start, tracebacks
from suffice_probe.hooks import UnitHooks
from suffice_probe.outcomes import Outcomes
from suffice_probe.part import observations
from suffice_probe.places import FOLDER, OWNER

_folder = Path(os.environ[FOLDER])
_orders = json.loads((_folder / "orders.json").read_bytes())
_replace, _pid, _dump = os.replace, os.getpid, json.dumps
_units = None if start.failure else start.probe.divide()


def _reach_children(boot: str) -> None:
    """A test that passes on our variables but sets its own PYTHONPATH still wants its child run."""
    execute = subprocess.Popen._execute_child  # type: ignore[attr-defined]

    def _execute_child(process: Any, *args: Any) -> Any:
        __tracebackhide__ = True
        env = args[6]
        if env and FOLDER in env and boot not in (path := str(env.get("PYTHONPATH", ""))):
            env = {**env, "PYTHONPATH": os.pathsep.join(filter(None, (boot, path)))}
        return execute(process, *args[:6], env, *args[7:])

    subprocess.Popen._execute_child = _execute_child  # type: ignore[attr-defined]


if _units:
    os.environ[OWNER] = _units.token
    start.observer.wrap_linecache()
    start.observer.wrap_logging()
    _reach_children(str(Path(__file__).with_name("boot")))
tracebacks.remember_statements()


class _Part:
    def __init__(self, config: pytest.Config) -> None:
        self._outcomes = Outcomes(config, _orders)
        self._hooks = _units and UnitHooks(start.probe, _units, self._outcomes)
        self._pid = _pid()
        for plugin in filter(None, (self._outcomes, self._hooks)):
            config.pluginmanager.register(plugin)

    def write(self) -> None:
        if _pid() != self._pid:  # a fork that ran on to the end
            return
        part: dict[str, Any] = {"session": self._outcomes.finish(), "failure": start.failure}
        if _units:
            part["record"] = start.probe.guarded(observations, _units, start.observer)
            part["failure"] = _units.failure
        _publish(part)


def _publish(part: dict[str, Any]) -> None:
    draft = _folder / f"{_pid()}.draft"
    draft.write_bytes(_dump(part, ensure_ascii=False).encode("utf-8", "replace"))
    _replace(draft, draft.with_suffix(".part"))


_part: _Part | None = None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests() -> Generator[None, Any, Any]:
    """A conftest that does not import ends pytest before it has a session to report on."""
    garbage.resume()
    try:
        return (yield)
    except Exception as error:
        if _part is None and (path := getattr(error, "path", None)):
            name = os.path.relpath(path, _orders["top"]).replace(os.sep, "/")
            _publish(
                {"session": {"errors": [[name, str(error), name]]}, "failure": "it never started"}
            )
        raise


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    global _part
    if _part is None:  # a run inside a test is part of that test
        _part = _Part(config)
        config.add_cleanup(_part.write)
        garbage.sweep_once(config.stash)  # type: ignore[arg-type]
