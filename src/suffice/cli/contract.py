"""`suffice contract size|lock|verify`, and the replay of a contract's packet."""

import argparse
import sys
from pathlib import Path

import msgspec

from suffice.cli import flags
from suffice.contracts.contract import Risk
from suffice.contracts.evidence import replay
from suffice.contracts.lock import InvalidEvidence, read_contract_or_lock
from suffice.contracts.sizing import size
from suffice.contracts.verdict import EXIT_CODES, Verdict
from suffice.packet import Packet, canonical
from suffice.render.contract import contract_markdown, contract_text, size_text
from suffice.render.escape import one_line
from suffice.system.errors import UsageError
from suffice.workflows.contract import Inputs, lock_contract, verify_contract

_SIZE_FLAGS = {
    "max_risk": "the limit on wrong ACTs (the contract's, or 0.05)",
    "min_coverage": "the least share of ACTs (the contract's, or 0)",
    "alpha": "the chance of a false PASS (the contract's, or 0.05)",
    "expected_risk": "the model's true risk (half of the limit)",
    "expected_coverage": "its true coverage (halfway from the limit to 1)",
    "power": "the chance that such a model passes (0.8)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="ACTION", required=True)
    sizing = commands.add_parser("size", help="tell how many labels the limits take")
    sizing.add_argument("contract", type=Path, nargs="?", metavar="CONTRACT")
    for name, job in _SIZE_FLAGS.items():
        sizing.add_argument(f"--{name.replace('_', '-')}", type=_share, metavar="P", help=job)
    lock = commands.add_parser("lock", help="freeze a contract, its cases and its model")
    _add_inputs(lock, "CONTRACT", "FILE")
    verify = commands.add_parser("verify", help="collect answers, judge them, and write a packet")
    _add_inputs(verify, "CONTRACT_OR_LOCK", "DIR")
    verify.add_argument("--sign", type=Path, metavar="KEY", help="sign with this private key (PEM)")
    for command, action in ((sizing, _size), (lock, _lock), (verify, _verify)):
        flags.add_format(command)
        command.set_defaults(action=action)


def execute(args: argparse.Namespace) -> int:
    try:
        return int(args.action(args))
    except InvalidEvidence as error:
        cause = one_line(str(error))
        print(f"suffice: {cause}", file=sys.stderr)
        result = {"schema_version": 1, "verdict": "ERROR", "threshold": None, "reasons": [cause]}
        _show(args, result, "verdict: ERROR\n")
        return EXIT_CODES["ERROR"]


def replay_contract(packet: Packet, args: argparse.Namespace) -> int:
    return _show_verdict(args, replay(packet, args.expect)[1], packet.digest)


def _add_inputs(parser: argparse.ArgumentParser, source: str, out: str) -> None:
    add = parser.add_argument
    add("contract", type=Path, metavar=source)
    add("--cases", type=Path, metavar="FILE", required=True, help="labelled, as CSV or JSON Lines")
    add("--answers", type=Path, metavar="FILE", help="the model's recorded answers")
    add("--provider", metavar="KIND:MODEL", help="the model to ask, in place of the contract's")
    add("--calibration", type=Path, metavar="FILE", help="cases used for tuning, to find overlap")
    add("--out", "--output-dir", type=Path, metavar=out, required=True, help="it must not exist")


def _inputs(args: argparse.Namespace) -> Inputs:
    return Inputs(args.contract, args.cases, args.answers, args.provider, args.calibration)


def _lock(args: argparse.Namespace) -> int:
    digest = lock_contract(_inputs(args), args.out).digest
    _show(args, {"schema_version": 1, "lock_digest": digest}, f"lock: {digest}\n")
    return 0


def _verify(args: argparse.Namespace) -> int:
    code = _show_verdict(args, *verify_contract(_inputs(args), args.out, args.sign))
    print(f"evidence.html: {args.out / 'evidence.html'}", file=flags.progress(args))
    return code


def _size(args: argparse.Namespace) -> int:
    risk, is_auto = Risk(0.05, 0.0), False
    if args.contract:
        contract, _ = read_contract_or_lock(args.contract)
        risk, is_auto = contract.risk, contract.policy.threshold == "auto"
    given = {name: value for name in _SIZE_FLAGS if (value := getattr(args, name)) is not None}
    limits = {name: given[name] for name in given.keys() & Risk.__struct_fields__}
    try:
        risk = msgspec.convert(msgspec.structs.asdict(risk) | limits, Risk)
    except msgspec.ValidationError as error:
        raise UsageError(f"a limit is out of range: {error}", "Correct it.") from None
    expected_risk = given.get("expected_risk", risk.max_risk / 2)
    coverage = given.get("expected_coverage", (1 + risk.min_coverage) / 2)
    needed = size(risk, is_auto, expected_risk, coverage, given.get("power", 0.8))
    _show(args, needed, size_text(needed, risk))
    return 0


def _show_verdict(args: argparse.Namespace, verdict: Verdict, digest: str) -> int:
    render = contract_markdown if args.format == "markdown" else contract_text
    _show(args, verdict, render(verdict))
    print(f"lock: {verdict.lock_digest}\ndigest: {digest}", file=flags.progress(args))
    return EXIT_CODES[verdict.verdict]


def _show(args: argparse.Namespace, value: object, text: str) -> None:
    if args.format == "text":
        print(text, end="")
    else:
        flags.emit(canonical(value) if args.format == "json" else text)


def _share(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1, such as 0.05")
