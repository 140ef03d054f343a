"""Talking to the GitHub Actions runner: inputs, outputs, the summary and annotations."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager

from suffice.render.escape import one_line
from suffice.system.errors import UsageError
from suffice.system.process import split_command

_PREFIX = "SUFFICE_INPUT_"
SHOWN = 10  # a step shows no more annotations of one level


def given(name):
    return os.environ.get(_PREFIX + name.upper().replace("-", "_"), "").strip()


def flag(name):
    if (value := given(name).lower()) not in ("true", "false"):
        raise UsageError(f"the input {name} is {value!r}", "Write true or false.")
    return value == "true"


def number(name):
    if not given(name).isdecimal():
        raise UsageError(f"the input {name} is {given(name)!r}", "Write a whole number.")
    return int(given(name))


def lines(name):
    return [line.strip() for line in given(name).splitlines() if line.strip()]


def words(name):
    try:
        return list(split_command(" ".join(lines(name)))) if given(name) else []
    except ValueError as error:
        raise UsageError(f"the input {name} cannot be used: {error}") from None


def option(name):
    """The input as the flag of the same name, if it was given."""
    return [f"--{name}={given(name)}"] if given(name) else []


def output(**values):
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8", newline="\n") as file:
        for name, value in values.items():
            end = secrets.token_hex(16)
            file.write(f"{name.replace('_', '-')}<<{end}\n{value}\n{end}\n")


def summary(markdown):
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as file:
        file.write(markdown + "\n")


def annotate(level, message, **where):
    def text(value):
        return one_line(str(value)).replace("%", "%25")

    pairs = (
        f"{name}={text(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in ({"title": "Suffice"} | where).items()
        if value
    )
    print(f"::{level} {','.join(pairs)}::{text(message)}", flush=True)


@contextmanager
def _as_text():
    """The runner takes nothing that is printed meanwhile for a command."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{token}::", flush=True)


def suffice(*args, capture=False):
    """Run the command line. Neither it nor the project's tests see the action's inputs."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(_PREFIX)}
    with _as_text():
        return subprocess.run(
            [sys.executable, "-I", "-X", "utf8", "-m", "suffice", *map(str, args)],
            env=env,
            stdout=subprocess.PIPE if capture else None,
            stderr=sys.stdout,
        )


def main(step):
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        sys.exit(step())
    except UsageError as error:
        annotate("error", f"{error}. {error.next_step}".strip())
        sys.exit(4)
