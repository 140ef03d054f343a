"""Models behind one protocol. A provider's libraries load only when it is opened."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from suffice.contracts.answers import Answer, read_answer
from suffice.contracts.contract import HTTP_KINDS, Contract
from suffice.contracts.lock import Identity, InvalidEvidence, Lock
from suffice.system.errors import UsageError


class Provider(Protocol):
    identity: Identity
    concurrency: int  # unless the contract says otherwise

    def send(self, state: str) -> Any:
        """Ask about one text; the reply as it came."""

    def parse(self, reply: Any) -> Answer: ...

    def imitate(self, answer: Answer) -> Any:
        """The reply that would mean this answer, or its exception; the fault campaign parses it."""


class ProviderError(Exception):
    """A failed call. Only the code is kept as evidence; the detail is for the terminal."""

    def __init__(self, code: str, detail: str = "") -> None:
        super().__init__(detail or code)
        self.code = code


class Plain:
    """A provider whose replies have one of the shapes that `read_answer` knows."""

    concurrency = 1

    def __init__(self, contract: Contract, identity: Identity) -> None:
        self.question, self.identity = contract.question, identity

    def send(self, state: str) -> Any:
        raise UsageError("recorded answers have no model to ask", "Call your model yourself.")

    def parse(self, reply: Any) -> Answer:
        return read_answer(reply, self.question)

    def imitate(self, answer: Answer) -> Any:
        if answer.failure_code == "timeout":
            raise TimeoutError
        if answer.failure_code == "rate_limit":
            raise ProviderError("rate_limit")
        if answer.failure_code:
            return "{"
        return system_one_reply(answer, self.question.question_id)


def system_one_reply(answer: Answer, question_id: str) -> dict[str, object]:
    inner = {"choice": answer.choice, "probabilities": {answer.choice: answer.score}}
    return {"model": answer.model, "answers": {question_id: inner}}


def ask(provider: Provider, call: Callable[[], Any]) -> tuple[Answer, str]:
    """The answer that a call comes to, whatever goes wrong, and the cause of a failure."""
    try:
        return provider.parse(call()), ""
    except ProviderError as error:
        return Answer(failure_code=error.code), str(error)
    except TimeoutError:
        return Answer(failure_code="timeout"), ""
    except (Exception, SystemExit) as error:
        return Answer(failure_code="provider_error"), f"{type(error).__name__}: {error}"


def open_provider(contract: Contract, folder: Path) -> Provider:
    """`folder` is where the contract's callables and model folders are looked for first."""
    kind = contract.provider.kind
    if not contract.provider.model:
        raise UsageError(f"the provider {kind} needs a model", f"Write {kind}:MODEL.")
    module = "http" if kind in HTTP_KINDS else "local"
    provider: Provider = import_module(f"{__name__}.{module}").KINDS[kind](contract, folder)
    return provider


def open_locked(lock: Lock, folder: Path) -> Provider:
    if lock.identity.kind == "recorded":
        return Plain(lock.contract, lock.identity)
    pinned = replace(lock.contract.provider, revision=lock.identity.revision)
    provider = open_provider(replace(lock.contract, provider=pinned), folder)
    if provider.identity != lock.identity:
        raise InvalidEvidence(f"{lock.identity.model} is no longer the model that was locked")
    return provider


def connect(lock: Lock, folder: Path | str = ".") -> Callable[[str], Answer]:
    """For applications: ask the locked model exactly as its verification did."""
    if lock.identity.kind == "recorded":
        raise UsageError("this lock has recorded answers", "Call your model, and pass an Answer.")
    provider = open_locked(lock, Path(folder))
    return lambda state: ask(provider, lambda: provider.send(state))[0]


def need(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(
            f"this provider needs the extra `{extra}`: {error}",
            f'Install it from a clone of Suffice: `pip install ".[{extra}]"`.',
        ) from None
