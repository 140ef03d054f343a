"""What audits find. These classes are their JSON formats."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["no-miss", "miss", "caught", "failed", "unaudited"]
"""`caught`: the full run ended early, on a failure that the plan meets too. `failed`: the audit
itself could not be finished. `unaudited`: there was no recording to plan from."""
Event = Literal["pull_request", "merge_group", "push"]
ENTRY, AUDIT = "audit.json", "plan-audit"  # the file in a packet, and the id of the check


class Miss(Struct, frozen=True):
    test: str
    what: str  # such as "passed, now failed"


class Audit(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    problem: str = ""  # why the full run is not the whole suite
    total: int = 0  # the cases of the full run
    selected: int = 0  # those that the plan runs
    seconds: float = 0.0  # spent in all cases
    saved: float = 0.0  # spent in those left out
    new_failures: tuple[str, ...] = ()
    misses: tuple[Miss, ...] = ()  # unconfirmed, unless the verdict is `miss`
    flaky: tuple[str, ...] = ()  # changed in one full run and not in the next
    is_repeat: bool = False  # the recording was already of this snapshot
    causes: dict[str, int] = {}  # selected targets, by the rule that selected them

    @property
    def share(self) -> float:
        return self.selected / self.total if self.total else 0.0

    @property
    def let_through(self) -> bool:
        """Whether tests broke and the plan runs none of them."""
        return bool(self.new_failures) and {m.test for m in self.misses} >= set(self.new_failures)


class Checked(Struct, frozen=True):
    """The result of `audit check`: the plan, and the other selective runs by name."""

    plan: Audit
    others: dict[str, Audit]
    has_baseline: bool
    schema_version: int = 1


class Trial(Struct, frozen=True):
    kind: Literal["change", "fault"]
    id: str  # equal for the same change or fault
    title: str
    audit: Audit


class Origin(Struct, frozen=True):
    """Where a run took place, as its caller says."""

    job: str = "default"
    event: Event = "pull_request"
    change: str = ""  # the same for every run of one pull request
    notes: tuple[str, ...] = ()


class Auditing(Struct, frozen=True):
    """What `run` was asked: to audit always, or a random share of pull requests."""

    always: bool = False
    share: float = 0.0
    origin: Origin = Origin()


class Entry(Struct, frozen=True):
    """`audit.json`, in a gate's packet."""

    origin: Origin = Origin()
    sampled: bool = False  # drawn at random for the audit, before any test ran
    audit: Audit | None = None
    schema_version: int = 1
