"""Running another program, away from QGIS's own libraries."""

from __future__ import annotations

import os
from collections import deque
from pathlib import Path
from typing import Callable, Mapping, Sequence

from qgis.PyQt.QtCore import QProcess, QProcessEnvironment

# With variables that start so, a child would load QGIS's numpy, PROJ database or GDAL drivers in place of its own.
_QGIS_OWN = (
    *("PYTHON", "__PYVENV_LAUNCHER__", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("PROJ_LIB", "PROJ_DATA", "PROJ_NETWORK", "GDAL_DATA", "GDAL_DRIVER_PATH", "GEOTIFF_CSV"),
)
_MISLEADING_PIP = ("PIP_TARGET", "PIP_PREFIX", "PIP_USER", "PIP_ROOT")  # it would install outside the environment
_KEPT_LINES = 200


class Failure(Exception):
    """`message` is for the user, and `details` for whoever helps them. The engine may say what `kind` of mistake it
    is, and which `option` to put right.
    """

    def __init__(self, message: str, details: str = "", kind: str | None = None, option: str | None = None) -> None:
        super().__init__(message)
        self.message, self.details, self.kind, self.option = message, details, kind, option


class Cancelled(Exception):
    pass


def _clean_environment() -> QProcessEnvironment:
    """Returns QGIS's environment without what points into QGIS, whose libraries Windows would also find by the PATH."""
    environment = QProcessEnvironment.systemEnvironment()
    for name in environment.keys():  # noqa: SIM118
        if name.upper().startswith(_QGIS_OWN + _MISLEADING_PIP):
            environment.remove(name)
    if root := environment.value("OSGEO4W_ROOT"):
        folders = environment.value("PATH").split(os.pathsep)
        others = [folder for folder in folders if Path(root) not in (Path(folder), *Path(folder).parents)]
        environment.insert("PATH", os.pathsep.join(others))
    return environment


def started(command: Sequence[str], variables: Mapping[str, str] | None = None, as_qgis: bool = False) -> QProcess:
    """Returns a program that is running, with its standard input open."""
    environment = QProcessEnvironment.systemEnvironment() if as_qgis else _clean_environment()
    for name, value in {
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
        "PYTHONNOUSERSITE": "1",
        **(variables or {}),
    }.items():
        environment.insert(name, value)
    process = QProcess()
    process.setProcessEnvironment(environment)
    process.start(command[0], list(command[1:]))
    if not process.waitForStarted(30_000):
        raise Failure(f"{command[0]} could not be started: {process.errorString()}")
    return process


def run(
    command: Sequence[str],
    on_line: Callable[[str], None] = lambda line: None,
    cancelled: Callable[[], bool] = lambda: False,
    variables: Mapping[str, str] | None = None,
    as_qgis: bool = False,
) -> tuple[int, str]:
    """Blocks, so call it from a task. Returns the exit status (-1 for a crash) and the last of the output."""
    process = started(command, variables, as_qgis)
    process.closeWriteChannel()
    log: deque[str] = deque(maxlen=_KEPT_LINES)
    try:
        while True:
            finished = process.state() == QProcess.ProcessState.NotRunning
            log.extend(bytes(process.readAllStandardError()).decode(errors="replace").splitlines())
            while process.canReadLine() or (finished and process.bytesAvailable()):
                line = bytes(process.readLine()).decode(errors="replace").rstrip()
                log.append(line[:500])
                on_line(line)
            if cancelled():
                raise Cancelled
            if finished:
                crashed = process.exitStatus() == QProcess.ExitStatus.CrashExit
                return -1 if crashed else process.exitCode(), "\n".join(log)
            process.waitForReadyRead(50)
    finally:
        # The engine publishes whole files or none and resumes afterwards, so it can be killed at any moment.
        process.kill()
        process.waitForFinished(5000)
