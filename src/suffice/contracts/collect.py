"""Asking a model about every case once: with deadlines, a bound on calls, and a journal."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import TypeVar

import msgspec

from suffice.contracts.answers import Answer
from suffice.contracts.inputs import Case, Recorded, collected
from suffice.contracts.lock import UNREADABLE, InvalidEvidence, Lock
from suffice.contracts.policy import Policy
from suffice.contracts.providers import Provider, ask
from suffice.packet import canonical

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[int, Callable[[], T]] | None]
MAX_HUNG, FIRST_FAILURES = 8, 20
_LATE = (Answer(failure_code="timeout"), "no answer in time")


def collect(
    provider: Provider, lock: Lock, cases: Sequence[Case], journal: Path, say: Callable[[str], None]
) -> list[Recorded]:
    """Each answer goes to the journal at once, and those already there are not asked again."""
    source, policy = lock.contract.provider, Policy(lock, 0.0)
    found = _resume(journal)
    if found:
        say(f"resuming: {len(found):,} answers are in {journal}; delete it to start over")
    todo = [case for case in cases if case.case_id not in found]
    jobs = (partial(ask, provider, partial(provider.send, case.state)) for case in todo)
    results = in_time(jobs, source.concurrency or provider.concurrency, source.timeout)
    told, works, shown = set[str](), bool(found), time.monotonic()
    with journal.open("ab", buffering=0) as file:
        for index, result in results:
            answer, detail = result or _LATE
            found[todo[index].case_id] = row = collected(todo[index], answer)
            file.write(canonical(row))
            if not (failure := policy.failure(answer)):
                works = True
            elif failure not in told:
                told.add(failure)
                if failure == "identity_mismatch":
                    detail = f"the reply names {answer.model!r}; to accept it, make it the revision"
                say(f"case {row.case_id}: {failure}{detail and ': '}{detail}")
            if not works and len(found) >= FIRST_FAILURES:
                break
            if time.monotonic() - shown > (1 if sys.stderr.isatty() else 10):
                shown = time.monotonic()
                say(f"answered {len(found):,} of {len(cases):,} cases")
    if not works:
        journal.unlink()
        raise InvalidEvidence(
            f"the first {len(found):,} calls all failed: {', '.join(sorted(told))}"
        )
    return [found[case.case_id] for case in cases]


def in_time(
    jobs: Iterable[Callable[[], T]], width: int, timeout: float
) -> Iterator[tuple[int, T | None]]:
    """Each job's index and result as it ends, `width` at a time; None for one that is overdue.

    A thread cannot be ended, so an overdue one is left behind, as a daemon, and replaced.
    """
    done = SimpleQueue[tuple[int, T | None]]()
    pending, hung = enumerate(jobs), set[int]()
    running: dict[int, tuple[float, _Inbox[T]]] = {}

    def work(inbox: _Inbox[T]) -> None:
        while job := inbox.get():
            started, result = time.monotonic(), job[1]()
            done.put((job[0], result if time.monotonic() - started <= timeout else None))

    def start_next(inbox: _Inbox[T] | None = None) -> None:
        if (job := next(pending, None)) and not inbox:
            Thread(target=work, args=(inbox := SimpleQueue(),), daemon=True).start()
        if job and inbox:
            running[job[0]] = (time.monotonic() + timeout, inbox)
        if inbox:
            inbox.put(job)

    for _ in range(width):
        start_next()
    while running:
        oldest, (deadline, inbox) = next(iter(running.items()))
        try:
            index, result = done.get(timeout=min(0.5, max(0, deadline - time.monotonic())))
        except Empty:
            if time.monotonic() >= deadline:
                del running[oldest]
                inbox.put(None)
                hung.add(oldest)
                yield oldest, None
                if len(hung) > MAX_HUNG + width:
                    raise InvalidEvidence(f"{len(hung)} calls hang; run again to resume") from None
                start_next()
            continue
        hung.discard(index)
        if index in running:
            yield index, result
            start_next(running.pop(index)[1])


def _resume(journal: Path) -> dict[str, Recorded]:
    """The whole lines of the journal; what an interruption tore is cut off."""
    found, decode = {}, msgspec.json.Decoder(Recorded).decode
    journal.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError), journal.open("r+b") as file:
        size = 0
        with suppress(*UNREADABLE):
            for line in file:
                if line.endswith(b"\n"):
                    row = decode(line)
                    found[row.case_id], size = row, size + len(line)
        file.truncate(size)
    return found
