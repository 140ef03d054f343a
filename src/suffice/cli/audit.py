"""`suffice audit`: check, validate, corpus and report."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from suffice.audit.checkout import NotDone
from suffice.audit.report import summarise
from suffice.cli import flags
from suffice.model.audit import Trial
from suffice.packet import canonical, clear_packet, write_packet
from suffice.packet.masking import Scrubber
from suffice.render import audit as render
from suffice.render.escape import one_line
from suffice.system.errors import UsageError
from suffice.system.project import open_project
from suffice.workflows import audit_files

MISS, NOT_DONE = 1, 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="AUDIT", required=True)
    for name, job, add_flags, run in (
        ("check", "hold a plan against the JUnit XML of a full run", _check_flags, _check),
        ("validate", "try a change and seeded faults on full runs", _validate_flags, _trials),
        ("corpus", "try each commit of a range on a full run", _corpus_flags, _trials),
        ("report", "add up the packets of many runs", _report_flags, _report),
    ):
        command = commands.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.")
        add_flags(command)
        flags.add_format(command)
        command.set_defaults(audit=run)


def _check_flags(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, metavar: str, help: str, required: bool = False) -> None:
        parser.add_argument(
            flag, nargs="+", action="extend", required=required, metavar=metavar, help=help
        )

    parser.add_argument("--plan", type=Path, required=True, help="`plan --json`, or a packet")
    add("--junit", "XML", "the full run; one file for each shard", required=True)
    add("--baseline", "XML", "a full run from before the change")
    add("--compare", "NAME=XML", "another tool's selective run")
    add("--may-be-absent", "PATTERN", "tests that the full run leaves out on purpose")


def _trial_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--setup", metavar="COMMAND", help="a shell command to run in each fresh checkout")
    add("--coverage", action="store_true", help="a test that executes a change must be selected")
    add("--static", action="store_true", help="try plans made from the source alone")
    add("--output-dir", type=Path, metavar="DIR", help="write a packet there, for `audit report`")
    flags.add_config(parser)
    parser.epilog = "Arguments after `--` go to pytest."


def _validate_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--base", metavar="REV", help="by default, the merge base with the default branch")
    add("--head", metavar="REV", default="WORKTREE", help="a revision, INDEX or WORKTREE (default)")
    add("--mutants", type=int, default=0, metavar="N", help="seed N one-token faults at the head")
    add("--seed", type=int, default=0, help="draws other faults")
    parser.set_defaults(range=None)
    _trial_flags(parser)


def _corpus_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--range", required=True, metavar="A..B", help="first-parent commits")
    parser.add_argument("--restart", action="store_true", help="do not resume an earlier audit")
    _trial_flags(parser)


def _report_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", type=Path, required=True, help="packets, at any depth")
    parser.add_argument("--confidence", type=float, default=0.95, help="of the bounds (0.95)")


def execute(args: argparse.Namespace) -> int:
    try:
        return int(args.audit(args))
    except NotDone as error:
        print(f"suffice: the audit could not be done: {one_line(str(error))}", file=sys.stderr)
        return NOT_DONE


def _show(value: object, blocks: Iterable[render.Block], form: str) -> None:
    if form == "text":
        print(render.document(blocks, form), end="")
    else:
        flags.emit(canonical(value) if form == "json" else render.document(blocks, form))


def _check(args: argparse.Namespace) -> int:
    others = dict[str, list[Path]]()
    for word in args.compare or ():
        name, _, path = word.partition("=")
        others.setdefault(name if path else Path(word).stem, []).append(Path(path or word))
    junit, baseline = ([*map(Path, paths or ())] for paths in (args.junit, args.baseline))
    checked = audit_files.check(args.plan, junit, baseline, others, args.may_be_absent or ())
    _show(checked, render.check_blocks(checked), args.format)
    return {"no-miss": 0, "miss": MISS}.get(checked.plan.verdict, NOT_DONE)


def _trials(args: argparse.Namespace) -> int:
    from suffice.workflows.audit_trials import Options, corpus, validate
    from suffice.workflows.dossier import scrubbed

    def progress(number: int, of: int, trial: Trial) -> None:
        line = f"[{number}/{of}] {trial.title[:70]}: {render.account(trial.audit)}"
        print(one_line(scrub(line)), file=flags.progress(args), flush=True)

    if args.output_dir:
        clear_packet(args.output_dir)
    project = open_project(None, args.config)
    scrub = Scrubber(project.top)
    options = Options(args.setup, args.coverage, args.static, args.pytest_args)
    if args.range is not None:
        trials = corpus(project, options, args.range, args.restart, progress)
    elif args.mutants < 0:
        raise UsageError(f"--mutants {args.mutants} is negative", "Give a number of faults.")
    else:
        mutants = (args.mutants, args.seed)
        trials = validate(project, options, args.base, args.head, mutants, progress)
    summary = summarise(scrubbed(trials, scrub))
    if args.output_dir:
        files = {audit_files.TRIALS: canonical(summary)}
        write_packet(args.output_dir, audit_files.TRIALS_KIND, files)
    _show(summary, render.summary_blocks(summary), args.format)
    return MISS if summary.misses else NOT_DONE if summary.failed else 0


def _report(args: argparse.Namespace) -> int:
    if not 0.5 <= args.confidence <= 0.9999:
        raise UsageError(f"--confidence {args.confidence} is not from 0.5 to 0.9999", "Try 0.95.")
    report = audit_files.report(args.dir, args.confidence)
    _show(report, render.report_blocks(report), args.format)
    return MISS if report.incidents else NOT_DONE if report.unreadable else 0
