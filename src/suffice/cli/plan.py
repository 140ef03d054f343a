"""`suffice plan`."""

import argparse
import sys

import msgspec

from suffice.cli import flags
from suffice.render.plan import plan_markdown, plan_text
from suffice.workflows.plan import make_plan

DEGRADED, NO_PLAN, MAY_BE_SHORT = 1, 2, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_selection(parser)
    flags.add_format(parser)


def execute(args: argparse.Namespace) -> int:
    try:
        planned = make_plan(flags.request_from(args), config=args.config)
    except OSError as error:  # an analysis that fails widens; files that cannot be used do not
        print(f"suffice: no plan: {error}\nCheck the path and its permissions.", file=sys.stderr)
        return NO_PLAN
    plan = planned.plan
    if args.format == "json":
        flags.emit(_json({**msgspec.structs.asdict(plan), "checks": planned.checks}) + b"\n")
    elif args.format == "markdown":
        flags.emit(plan_markdown(plan, planned.checks, planned.python))
    else:
        print(plan_text(plan, planned.checks, planned.python), end="")
    return MAY_BE_SHORT if plan.incomplete else DEGRADED if plan.degraded else 0


def _json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a file's name is not UTF-8
        import json

        return json.dumps(msgspec.to_builtins(value)).encode()
