"""The command line: one module per command, loaded on use, and one error boundary.

A command's module has `add_arguments(parser)` and `execute(args) -> int`. What follows `--`
reaches it as `args.pytest_args`.
"""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from suffice import __version__
from suffice.system.errors import UsageError

USAGE_ERROR, INTERNAL_ERROR, INTERRUPTED = 4, 5, 130
COMMANDS = {
    "init": "write a minimal configuration",
    "plan": "show the checks and tests that `run` would run, and why",
    "run": "run what the change can affect, decide, and write the packet",
    "why": "tell why a test runs or is carried, or which tests run a line",
    "record": "run the whole suite under the recorder, with no gate",
    "replay": "check a packet and derive its decision again, offline",
    "discover": "list targets from source, as a manifest",
    "merge": "join the packets and recordings of shards",
    "prune": "list and shrink stored state",
    "contract": "size, lock and verify a model's policy",
    "audit": "hold plans against full runs",
    "demo": "take a tour that needs no repository, model or key",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See `{self.prog} --help`.")


def _parse(argv: list[str]) -> argparse.Namespace:
    cut = argv.index("--") if "--" in argv else len(argv)
    parser = _Parser(prog="suffice", description="Does the evidence suffice to merge this change?")
    parser.add_argument("--version", action="version", version=f"suffice {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, job in COMMANDS.items():
        about = f"{job[0].upper()}{job[1:]}."
        command = commands.add_parser(name, help=job, description=about, allow_abbrev=False)
        if argv[:1] == [name]:
            module = import_module(f"suffice.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(execute=module.execute, pytest_args=tuple(argv[cut + 1 :]))
    return parser.parse_args(argv[:cut])


def _set_up_process() -> None:
    """A cancelled job ends its checks as Ctrl-C does, and no name is unprintable."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # or the interpreter would go over every object as it ends


def main(argv: list[str] | None = None) -> int:
    if argv is None:
        _set_up_process()
    gc.set_threshold(200_000)  # we build many small values, and few cycles
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        return int(args.execute(args))
    except UsageError as error:
        print(f"suffice: {error}\n{error.next_step}".rstrip(), file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        print("suffice: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # as in `suffice plan | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return INTERRUPTED
    except OSError as error:
        print(f"suffice: {error}\nCheck the path, its permissions and free space.", file=sys.stderr)
        return INTERNAL_ERROR
    except Exception:
        import traceback

        traceback.print_exc()
        print("suffice: internal error\nPlease report it with the lines above.", file=sys.stderr)
        return INTERNAL_ERROR
