"""The flags with which `run` audits itself and says where it ran."""

import argparse
from typing import get_args

from suffice.model.audit import Auditing, Event, Origin
from suffice.system.errors import UsageError


def add_audit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("audits, and labels for `suffice audit report`").add_argument
    add("--audit", action="store_true", help="run everything, and fail if the plan had a miss")
    add("--audit-share", type=float, metavar="SHARE", help="audit this share of pull requests")
    add("--ci-job", metavar="NAME", help="the job that this run belongs to")
    add("--ci-event", choices=get_args(Event), help="by default push with --audit, else the first")
    add("--ci-change", metavar="ID", help="the pull request, by its number")
    add("--ci-note", action="append", metavar="TEXT", help="a line to keep in the packet")


def auditing_from(args: argparse.Namespace) -> Auditing | None:
    share = args.audit_share or 0.0
    if not 0 <= share <= 1:
        raise UsageError(f"--audit-share {share:g} is not from 0 to 1", "For 5%, write 0.05.")
    if not any((args.audit, share, args.ci_job, args.ci_event, args.ci_change, args.ci_note)):
        return None
    event: Event = args.ci_event or ("push" if args.audit and not share else "pull_request")
    origin = Origin(args.ci_job or "default", event, args.ci_change or "", (*(args.ci_note or ()),))
    return Auditing(args.audit, share, origin)
