"""`pytest --suffice`. pytest loads this on every run, so it imports nothing until it is asked."""

import sys
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "run only the tests that a change can affect, and record them"
    parser.getgroup("suffice").addoption("--suffice", action="store_true", help=text)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: Any) -> int | None:
    """The recorder must start before the project's first import, so the tests get a new process."""
    option = config.option
    if not option.suffice or option.help or option.version or "suffice_probe.plugin" in sys.modules:
        return None
    from suffice.cli.record import from_pytest

    return from_pytest([str(word) for word in config.invocation_params.args])
