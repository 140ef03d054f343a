"""The interpreter's marker values, and the version and requirements of each named package."""

from __future__ import annotations

import json
import os
import platform
import sys
from importlib import metadata


def markers() -> dict[str, str]:
    release = sys.implementation.version
    suffix = "" if release[3] == "final" else f"{release[3][0]}{release[4]}"
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": ".".join(map(str, release[:3])) + suffix,
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_release": platform.release(),
        "platform_system": platform.system(),
        "platform_version": platform.version(),
        "python_full_version": platform.python_version(),
        "python_version": ".".join(map(str, sys.version_info[:2])),
        "sys_platform": sys.platform,
    }


def describe(name: str) -> tuple[str, list[str]] | None:
    if name == "python":
        return ".".join(map(str, sys.version_info[:3])), []
    try:
        found = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    return found.version or "", found.requires or []


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        names = json.load(file)
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump({"markers": markers(), "packages": {n: describe(n) for n in names}}, file)
