"""Showing a gate's result, for `run`, `merge` and `replay`."""

import os
import sys
from pathlib import Path

from suffice.cli.flags import emit
from suffice.model.evidence import EXIT_CODES
from suffice.packet import DamagedPacket, canonical
from suffice.render.escape import one_line
from suffice.render.gate import gate_markdown, gate_text
from suffice.workflows.dossier import Result


def show_result(result: Result, form: str, *, is_new: bool = True) -> int:
    """Print it and return its exit code; of a new packet, also say where it is."""
    if form == "text":
        print(gate_text(result.evidence), end="")
    else:
        emit(canonical(result.evidence) if form == "json" else gate_markdown(result.dossier))
    stream = sys.stdout if form == "text" else sys.stderr
    for name in ("evidence.json", "evidence.md", "evidence.html") if is_new else ():
        path = Path(os.path.abspath(result.folder / name))
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        print(f"{name}: {shown}", file=stream)
    print(f"digest: {result.digest}", file=stream)
    return EXIT_CODES[result.evidence.decision]


def show_damage(error: DamagedPacket, form: str) -> int:
    cause = one_line(str(error))
    print(f"suffice: damaged packet: {cause}\nGet it again from its source.", file=sys.stderr)
    if form == "json":
        as_gate = {"decision": "INSUFFICIENT_EVIDENCE", "decision_reasons": [cause]}
        emit(canonical({**as_gate, "verdict": "ERROR", "threshold": None}))  # its kind is unknown
    return EXIT_CODES["INSUFFICIENT_EVIDENCE"]
