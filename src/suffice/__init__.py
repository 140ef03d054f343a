"""Suffice: a merge gate that runs only the tests that a change can affect.

`suffice.plan(folder)` returns a Plan and `suffice.run(folder)` a Result. Nothing loads until it
is asked for, since pytest imports this package whenever it starts.
"""

__version__ = "0.1.0"
__all__ = ["Evidence", "Plan", "Result", "UsageError", "plan", "run"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from suffice.api import plan, run
    from suffice.model.evidence import Evidence
    from suffice.model.plan import Plan
    from suffice.system.errors import UsageError
    from suffice.workflows.dossier import Result
else:
    _HOMES = {
        "Evidence": "model.evidence",
        "Plan": "model.plan",
        "Result": "workflows.dossier",
        "UsageError": "system.errors",
        "plan": "api",
        "run": "api",
    }

    def __getattr__(name):
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'suffice' has no attribute {name!r}")
        return getattr(import_module(f"suffice.{_HOMES[name]}"), name)
