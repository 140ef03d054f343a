"""Starts the recorder, then hands over to the `sitecustomize` that this one hides.

Any Python that a test starts reads this file, so it keeps to syntax that all of them know.
"""

import os
import sys


def _start():  # type: ignore[no-untyped-def]
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    if sys.version_info[:2] >= (3, 11) and os.path.isdir(os.environ.get("SUFFICE_PROBE", "")):
        package = sys.modules["suffice_probe"] = type(sys)("suffice_probe", "PYTEST_DONT_REWRITE")
        package.__path__ = [os.path.dirname(here)]
        __import__("suffice_probe.start")
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = ours
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise


_start()  # type: ignore[no-untyped-call]
