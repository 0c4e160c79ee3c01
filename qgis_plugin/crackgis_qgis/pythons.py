"""Finding the Pythons of this computer, and telling whether one can run the engine."""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Callable, Iterator

from .process import Failure, run

VERSIONS = ("3.12", "3.13", "3.11")
# QGIS's own Python on Windows starts outside QGIS, but there it cannot load these modules.
_TRIAL = """
import ctypes, ensurepip, sqlite3, ssl, sys, sysconfig, venv, zlib
ssl.create_default_context(), sqlite3.connect(':memory:').execute('SELECT 1')
has_wheels = sys.maxsize > 2**32 and sysconfig.get_platform() != 'win-arm64'
print('%d.%d' % sys.version_info[:2] if has_wheels and not sysconfig.get_config_var('Py_GIL_DISABLED') else 'no wheels')
"""


def candidates() -> list[str]:
    """Returns the user's Pythons and then QGIS's. Never `sys.executable`, which can be QGIS itself."""
    names = [f"python{version}" for version in VERSIONS] + ["python3", "python"]
    # A program started from the macOS Dock has hardly any PATH, and OSGeo4W replaces it.
    folders = [os.environ.get("PATH", ""), "/opt/homebrew/bin", "/usr/local/bin"]
    of_qgis = [sys.exec_prefix, str(Path(sys.exec_prefix, "bin")), str(Path(sys.executable).parent)]
    paths = _registered()
    for places in (folders, of_qgis):
        paths += filter(None, (shutil.which(name, path=place) for name in names for place in places))
    # In WindowsApps is a stub that opens the Store, or a Python whose files only it can see.
    return [path for path in dict.fromkeys(paths) if "WindowsApps" not in path]


def fault_of(python: str, cancelled: Callable[[], bool]) -> str | None:
    """Returns why a Python cannot run the engine, or None if it can."""
    try:
        status, log = run([python, "-I", "-c", _TRIAL], cancelled=cancelled)
    except Failure as failure:
        return failure.message
    if status == 0 and set(log.splitlines()) & set(VERSIONS):
        return None
    return log.strip().rpartition("\n")[2] or f"exit status {status}"


def _registered() -> list[str]:
    """Returns the Pythons that Windows' registry lists, by PEP 514."""
    if sys.platform != "win32":
        return []
    import winreg

    def subkeys(hive: int, key: str) -> Iterator[str]:
        with suppress(OSError), winreg.OpenKey(hive, key) as parent:  # which is also how the list ends
            for number in count():
                yield f"{key}\\{winreg.EnumKey(parent, number)}"

    found = []
    for hive in (winreg.HKEY_CURRENT_USER, winreg.HKEY_LOCAL_MACHINE):
        for company in subkeys(hive, "Software\\Python"):
            for release in subkeys(hive, company):
                with suppress(OSError):
                    found.append(str(Path(winreg.QueryValue(hive, f"{release}\\InstallPath"), "python.exe")))
    return found
