"""What an input is now, as a short text to hold against the recorded one.

Keys are `file:PATH`, `exists:PATH`, `dir:PATH`, `module:NAME:PATH` and `env:NAME`, where a name
may end in `*`. A path is relative to the repository's top; outside it, it starts at `~` or is
absolute.
"""

import os
import re
import stat
from collections.abc import Mapping
from hashlib import blake2b
from pathlib import Path

from suffice.packet.masking import SECRET_NAME
from suffice.recording.model import digest
from suffice.system.git import content_id

KINDS = ("file:", "exists:", "dir:", "module:", "env:")
READ_BY_THE_INTERPRETER = (
    *("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD", "PYTHONHASHSEED"),
    *("PYTHONOPTIMIZE", "PYTHONWARNINGS", "PYTHONDEVMODE", "PYTHONUTF8", "PYTHONIOENCODING"),
    *("TZ", "LANG", "LC_ALL", "LC_CTYPE"),
)
_PASSING = re.compile(r"(_|SHLVL|OLDPWD|PYTEST_(CURRENT_TEST|VERSION|XDIST_\w+)|SUFFICE_\w+)\Z")
_CLUTTER = re.compile(r"(__pycache__|\.(\w+_cache|suffice|hypothesis|coverage.*|DS_Store))\Z")


class Inputs:
    def __init__(self, top: Path, files: Mapping[str, str], salt: str) -> None:
        self._top, self._files, self._salt = top, files, salt.encode()

    def state(self, key: str, recorded: str = "") -> str:
        kind, _, name = key.partition(":")
        if kind == "env":
            return self._variable(name)
        name = name.partition(":")[2] if kind == "module" else name
        id = self._files.get(name, "+link")
        if not id.endswith("+link"):
            return id if kind in ("file", "module") else "file"
        path = os.path.join(self._top, os.path.expanduser(name) if name.startswith("~/") else name)
        try:
            status = os.stat(path)
            if not stat.S_ISDIR(status.st_mode):
                return (
                    self._content(path, status, recorded) if kind in ("file", "module") else "file"
                )
            names = (
                sorted(n for n in os.listdir(path) if not _CLUTTER.match(n))
                if kind == "dir"
                else []
            )
        except (OSError, ValueError):
            return "absent"
        return digest(os.fsencode("/".join(names))) if kind == "dir" else "folder"

    def differs(self, key: str, recorded: str) -> bool:
        return self.state(key, recorded).partition(" ")[0] != recorded.partition(" ")[0]

    def _content(self, path: str, status: os.stat_result, recorded: str) -> str:
        """After the content's id comes a stamp, which saves reading a large file again."""
        stamp = f" {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return (
            recorded if recorded.endswith(stamp) else f"{content_id(Path(path).resolve())}{stamp}"
        )

    def _variable(self, name: str) -> str:
        if name == "*":
            value = "\0".join(sorted(each for each in os.environ if not _PASSING.match(each)))
        elif name.endswith("*"):
            names = sorted(each for each in os.environ if each.startswith(name[:-1]))
            value = "\0".join(
                f"{each} {self._variable(each)}"
                for each in names
                if "*" not in each and not _PASSING.match(each)
            )
        elif _PASSING.match(name) or name not in os.environ:
            return "unset"
        elif SECRET_NAME.search(name):
            return "set"
        else:
            value = os.environ[name]
        return blake2b(os.fsencode(value), digest_size=12, key=self._salt).hexdigest()
