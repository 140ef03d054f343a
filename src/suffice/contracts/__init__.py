"""Model policies, their bounds and their providers.

Applications import these names, and nothing loads until one is asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from suffice.contracts.answers import Answer, read_answer
    from suffice.contracts.evidence import load_policy
    from suffice.contracts.policy import Action, Decision, Policy
    from suffice.contracts.providers import connect

__all__ = ["Action", "Answer", "Decision", "Policy", "connect", "load_policy", "read_answer"]


def __getattr__(name: str) -> object:
    for home in ("answers", "policy", "evidence", "providers") if name in __all__ else ():
        if found := getattr(import_module(f"{__name__}.{home}"), name, None):
            return found
    raise AttributeError(name)
