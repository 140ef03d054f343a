"""What pytest is told to leave out, in the first wave and in later ones."""

from collections.abc import Collection

from msgspec.structs import replace

from suffice.model.plan import Plan, function_of
from suffice.recording.launch import Orders
from suffice.recording.model import Recording
from suffice.selection.recorded.choice import Choice, shards_of, with_predecessors
from suffice.selection.recorded.ground import Ground
from suffice.selection.recorded.impact import Impact
from suffice.selection.recorded.program import Program
from suffice.workflows.prepare import Setting


def first_orders(setting: Setting, plan: Plan, recording: Recording | None) -> Orders | None:
    """None where pytest need not start."""
    top, narrowed = str(setting.project.top), setting.arguments.narrowing
    index, shards = setting.request.shard or (1, 1)
    placed = shards_of(plan.targets, shards) if shards > 1 and plan.mode != "static" else {}
    leave = [target.id for target in plan.targets if target.action == "leave"]
    if plan.everything or (plan.mode != "static" and not recording):
        return Orders(top, shard=(index, shards, placed))
    if plan.mode == "static" or not recording:
        needed = {target.path for target in plan.targets if target.action == "run"}.union(
            plan.collect
        )
        ignore = sorted({target.path for target in plan.targets} - needed)
        is_idle = plan.targets and not (needed or plan.incomplete or narrowed)
        return None if is_idle else Orders(top, {}, leave, ignore, (index, shards, {}))
    due = {
        target.id: plan.reasons[target.reason]
        for target in plan.targets
        if target.reason is not None
    }
    mine = {id: reason for id, reason in due.items() if placed.get(id, index) == index}
    choice = Choice(mine, {"" if path == "." else path for path in plan.collect})
    if placed:
        choice = with_predecessors(Impact(Ground(Program(recording))), choice)
        placed |= dict.fromkeys(choice.reasons, index)
    if not (choice.reasons or choice.collect or narrowed) and recording.head.complete:
        return None
    return replace(
        orders_for(setting, recording, choice, leave, due), shard=(index, shards, placed)
    )


def orders_for(
    setting: Setting,
    recording: Recording,
    choice: Choice,
    leave: list[str],
    due: Collection[str] = (),
) -> Orders:
    """Run the chosen tests and any unknown ones, and collect nothing else that can be left."""
    tests = [unit for unit in recording.units if unit.kind == "test"]
    needed = choice.collect | {unit.path for unit in tests if unit.id in choice.reasons}
    is_known = recording.head.complete and not setting.arguments.narrowing
    ignore = recording.test_files - needed if is_known else set()
    carry = {
        unit.id: unit.shape
        for unit in tests
        if unit.path not in ignore and unit.id not in choice.reasons and unit.id not in due
    }
    left = [id for id in leave if id not in choice.reasons]
    settled = {unit.path for unit in recording.units if unit.kind == "collect" and not unit.stale}
    skip = {
        function_of(unit.id) for unit in tests if unit.id in carry and unit.path in settled
    }.difference(map(function_of, (*choice.reasons, *due)))
    skip.update(*(recording.head.unchosen.get(path, ()) for path in settled - ignore))
    top = str(setting.project.top)
    return Orders(top, carry, left, sorted(ignore), skip=sorted(skip) if is_known else [])
