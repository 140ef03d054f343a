"""Find or install this version of Suffice, without touching the project's environment."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


def has_suffice(python):
    wanted = runpy.run_path(str(SOURCE / "src/suffice/__init__.py"))["__version__"]
    probe = f"import suffice; raise SystemExit(suffice.__version__ != {wanted!r})"
    return (
        Path(python).exists()
        and subprocess.run([python, "-I", "-c", probe], capture_output=True).returncode == 0
    )


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("::error::Suffice needs Python 3.11 or later; name one in the input `python`.")
    home = Path(os.environ["RUNNER_TEMP"], "suffice-tool")
    ours = str(home / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    python = next(filter(has_suffice, (sys.executable, ours)), None)
    if python is None:
        subprocess.run([sys.executable, "-I", "-m", "venv", home], check=True)
        subprocess.run([ours, "-I", "-m", "pip", "install", "--quiet", SOURCE], check=True)
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        print(f"python={Path(python or ours).as_posix()}", file=outputs)


if __name__ == "__main__":
    main()
