"""Models that run in this process: a Python callable, Hugging Face pipelines, and Laya."""

import hashlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from suffice.contracts.answers import Answer
from suffice.contracts.contract import Contract, Question
from suffice.contracts.lock import Identity
from suffice.contracts.providers import Plain, need
from suffice.packet import canonical, digest
from suffice.system.errors import UsageError
from suffice.system.words import some


def load_callable(name: str, folder: Path) -> Callable[..., Any]:
    """`module:function`, from the folder, the working folder or the environment."""
    places = dict.fromkeys(str(place.resolve()) for place in (folder, Path.cwd()))
    sys.path[:0] = [place for place in places if place not in sys.path]
    with _loading(name):
        found = pkgutil.resolve_name(name)
    if not callable(found):
        raise UsageError(f"{name} is not callable", "Name it as module:function.")
    return found  # type: ignore[no-any-return]


class Function(Plain):
    def __init__(self, contract: Contract, folder: Path) -> None:
        source = contract.provider
        self.function = load_callable(source.model, folder)
        home = sys.modules.get(source.model.partition(":")[0]) or inspect.getmodule(self.function)
        file = getattr(home, "__file__", None)
        code = digest(Path(file).read_bytes().replace(b"\r\n", b"\n")) if file else ""
        super().__init__(contract, Identity("python", source.model, source.revision, code))

    def send(self, state: str) -> Any:
        return self.function(state)


class Pipeline(Plain):
    """A text classifier whose labels are the contract's, or a zero-shot model."""

    def __init__(self, contract: Contract, folder: Path) -> None:
        pipeline = need("transformers", "transformers").pipeline
        self.is_zero_shot = contract.provider.kind == "zero-shot"
        task = "zero-shot-classification" if self.is_zero_shot else "text-classification"
        with _loading(contract.provider.model):
            place, identity = _pin(contract, folder, "config.json")
            self.pipe = pipeline(
                task, model=place, revision=identity.revision or None, device="cpu"
            )
        super().__init__(contract, identity)
        # A zero-shot model reads each option's description; the others have names of their own.
        self.labels = {
            (it.description if self.is_zero_shot else "") or it.label: it.label
            for it in contract.question.options
        }
        own = sorted(self.pipe.model.config.id2label.values())
        if len(self.labels) < len(contract.question.options):
            raise UsageError("two options have the same description", "Tell them apart.")
        if not self.is_zero_shot and self.labels.keys().isdisjoint(own):
            raise UsageError(
                f"no label of {identity.model} is an option: it has {some(own, 5)}",
                "Use the model's labels, or the provider zero-shot.",
            )

    def send(self, state: str) -> Any:
        if not self.is_zero_shot:
            return self.pipe(state, truncation=True)[0]
        found = self.pipe(state, candidate_labels=list(self.labels))
        return {"label": self.labels[found["labels"][0]], "score": found["scores"][0]}

    def parse(self, reply: Any) -> Answer:
        match reply:
            case {"label": label, "score": score}:
                reply = (label, score)
        return super().parse(reply)


class Laya(Plain):
    def __init__(self, contract: Contract, folder: Path) -> None:
        laya = need("laya", "laya")
        with _loading(contract.provider.model):
            place, identity = _pin(contract, folder, "rl_agent_config.json")
            self.agent = laya.load(place, revision=identity.revision or None, device="cpu")
        super().__init__(contract, identity)

    def send(self, state: str) -> Any:
        return self.agent.predict(state, system_one_questions(self.question))


def system_one_questions(question: Question) -> dict[str, object]:
    criteria = {option.label: option.description or option.label for option in question.options}
    instructions = question.instructions or "Choose the option that fits best."
    asked = {"type": "choice", "instructions": instructions, "criteria": criteria}
    return {question.question_id: asked}


def _pin(contract: Contract, folder: Path, marker: str) -> tuple[str, Identity]:
    """Where the model is, and its identity: a commit on the Hub, or the hash of a folder."""
    source = contract.provider
    for place in (folder / source.model, Path(source.model)):
        if (place / marker).is_file():
            return str(place.resolve()), Identity(source.kind, source.model, "", _hash(place))
    download = need("huggingface_hub", "transformers").hf_hub_download
    file = Path(download(source.model, marker, revision=source.revision or None))
    return source.model, Identity(source.kind, source.model, file.parent.name)  # snapshots/COMMIT


def _hash(folder: Path) -> str:
    hashes = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and "/." not in f"/{name}":
            with path.open("rb") as file:
                hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(canonical(hashes))


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        raise UsageError(
            f"{name} cannot be loaded: {cause}",
            "Check the name, and that it loads in the environment that Suffice runs in.",
        ) from None


KINDS = {"python": Function, "huggingface": Pipeline, "zero-shot": Pipeline, "laya": Laya}
