"""Models behind HTTP: chat completions with log-probabilities, and the System One protocol.

Only the choice, its score and the model's name are kept from a reply, with the key masked.
"""

import os
import re
from math import exp, fsum, log
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from suffice.contracts.answers import MALFORMED, Answer, as_probability, read_answer
from suffice.contracts.contract import Contract
from suffice.contracts.lock import UNREADABLE, Identity
from suffice.contracts.providers import ProviderError, need, system_one_reply
from suffice.contracts.providers.local import system_one_questions
from suffice.system.errors import UsageError

MAX_REPLY = 2**22


class Reply(NamedTuple):
    status: int
    body: bytes


class SystemOne:
    """What `laya-serve` and Jev speak; also the transport of the other protocol."""

    concurrency, path = 4, "/systemone"

    def __init__(self, contract: Contract, folder: Path) -> None:
        source, self.question = contract.provider, contract.question
        if not source.url:
            raise UsageError(f"{source.kind} needs a URL", f"Write {source.kind}:MODEL@URL.")
        self.identity = Identity(source.kind, source.model, source.revision)
        self.key = os.environ.get(source.key_env, "").strip() if source.key_env else ""
        if source.key_env and not re.fullmatch(r"[!-~]+", self.key):
            raise UsageError(f"${source.key_env} holds no usable key", "Set that variable.")
        base = source.url.rstrip("/").removesuffix(self.path)
        self.url = base + ("/v1" if base.count("/") == 2 else "") + self.path
        self.httpx = need("httpx", "http")
        self.client = self.httpx.Client(
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            timeout=source.timeout,
            limits=self.httpx.Limits(max_connections=None),
        )

    def send(self, state: str) -> Reply:
        request = {"model": self.identity.model, **self.request(state)}
        try:
            with self.client.stream("POST", self.url, json=request) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY:
                        raise ProviderError("malformed_response", f"over {MAX_REPLY:,} bytes")
                return Reply(response.status_code, bytes(body))
        except self.httpx.TimeoutException:
            raise TimeoutError from None
        except self.httpx.HTTPError as error:
            raise ProviderError("unavailable", self._masked(f"{self.url}: {error}")) from None

    def parse(self, reply: Reply) -> Answer:
        if reply.status != 200:
            code = "unavailable" if reply.status >= 500 else "provider_error"
            said = self._masked(reply.body.decode(errors="replace"))
            raise ProviderError(
                "rate_limit" if reply.status == 429 else code, f"HTTP {reply.status}: {said}"
            )
        try:
            answer = self.read(msgspec.json.decode(reply.body))
        except (*UNREADABLE, TypeError, KeyError, OverflowError):
            return MALFORMED
        choice, model = answer.choice, answer.model
        if choice is not None and choice not in self.question.labels:
            choice = self._masked(choice)
        if model is not None and model not in (self.identity.model, self.identity.revision):
            model = self._masked(model)
        return replace(answer, choice=choice, model=model)

    def imitate(self, answer: Answer) -> Reply:
        if answer.failure_code == "timeout":
            raise TimeoutError
        if answer.failure_code:
            return Reply(429 if answer.failure_code == "rate_limit" else 200, b"{")
        return Reply(200, msgspec.json.encode(self.write(answer)))

    def request(self, state: str) -> dict[str, object]:
        return {"state": state, "questions": system_one_questions(self.question)}

    def read(self, body: Any) -> Answer:
        return read_answer(body, self.question) if "answers" in body else MALFORMED

    def write(self, answer: Answer) -> object:
        return system_one_reply(answer, self.question.question_id)

    def _masked(self, text: str) -> str:
        return (text.replace(self.key, "***") if self.key else text)[:200]


class OpenAI(SystemOne):
    """The model writes a label, and the score is the probability of all that it wrote."""

    path = "/chat/completions"

    def request(self, state: str) -> dict[str, object]:
        options = self.question.options
        lines = (f"{it.label}{it.description and ': '}{it.description}" for it in options)
        rule = "Reply with exactly one of these labels, and nothing else."
        system = "\n".join([self.question.instructions, rule, *lines]).strip()
        return {
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": state}],
            "temperature": 0,
            "logprobs": True,
            "top_logprobs": 1,
            "max_tokens": 8 + max(len(it.label.encode()) for it in options),
        }

    def read(self, body: Any) -> Answer:
        match body:
            case {"choices": [{"message": {"content": str(text)}} as first, *_]}:
                tokens = (first.get("logprobs") or {"content": None})["content"]
            case _:
                return MALFORMED
        if not tokens:
            raise ProviderError("malformed_response", "the reply has no log-probabilities")
        score = as_probability(exp(fsum(token["logprob"] for token in tokens)))
        failure = "truncated" if first.get("finish_reason") == "length" else None
        model = body.get("model")
        return Answer(self._label(text), score, failure, model=str(model) if model else None)

    def write(self, answer: Answer) -> object:
        tokens = [{"logprob": log(answer.score) if answer.score else -9999.0}]
        choice = {"message": {"content": answer.choice}, "logprobs": {"content": tokens}}
        return {"model": answer.model, "choices": [choice]}

    def _label(self, text: str) -> str:
        """The one label that the text is, but for letter case, quotes and a full stop."""
        text, labels = text.strip(), self.question.labels
        bare = text.strip("\"'`*.").casefold()
        alike = [label for label in labels if label.casefold() == bare]
        return alike[0] if len(alike) == 1 and text not in labels else text


KINDS = {"systemone": SystemOne, "openai": OpenAI}
