"""Why a unit is reached, as a chain of steps that a person can follow."""

from typing import NamedTuple

from suffice.recording.model import Unit


class Cause(NamedTuple):
    rule: str
    text: str
    parent: "Cause | None" = None

    def then(self, text: str, rule: str = "") -> "Cause":
        return Cause(rule or self.rule, text, self)

    def steps(self) -> tuple[str, ...]:
        found, cause = [self.text], self.parent
        while cause:
            found.append(cause.text)
            cause = cause.parent
        return tuple(reversed(found))


def describe(name: str) -> str:
    kind, _, rest = name.partition(":")
    known = {"file": f"the file {rest}", "env": f"the variable {rest}"}
    known["process"], known["library"] = "a library's state", f"the state of `{rest}`"
    known["fixture"] = f"the value of the fixture `{rest.partition(' ')[0]}`"
    return known.get(kind, f"`{rest}` of {kind}")


def through(unit: Unit) -> str:
    if unit.kind in ("fixture", "teardown"):
        part = "setup" if unit.kind == "fixture" else "teardown"
        return f"that is part of the {part} of the fixture `{unit.id.partition(' ')[0]}`"
    if unit.kind == "store":
        return f"a library may keep what `{unit.id.rpartition(':')[2]}` makes for later tests"
    return f"{unit.id or unit.path or 'the session'} then leaves a file or a thread for others"
