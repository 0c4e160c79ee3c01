"""Finding the engine, and talking to it."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from qgis.core import QgsApplication, QgsCoordinateReferenceSystem, QgsSettings

from .process import Failure, run

SETTING = "crackgis/engine"
READY = "ready"  # a file in an environment that has passed its trial
OLDEST_VERSION = (0, 6)
_DECLINED = 4  # the exit status of learning that gave no better model, which its last event explains
_MOST_WORDS = 1000  # characters of the engine's own output, where it sent no message


class NoEngine(Failure):
    pass


class NoTorch(NoEngine):
    pass


def home() -> Path:
    """Returns the folder of the installed engine. It is outside the plugin's, which QGIS replaces at each upgrade."""
    if os.name == "nt":  # there the profile roams, and its path leaves too few of the 259 characters for torch's files
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local", "crackgis")
    return Path(QgsApplication.qgisSettingsDirPath()) / "crackgis"


def environments() -> list[Path]:
    """Returns the two folders that take turns to hold the engine, since an environment cannot be moved."""
    return [home() / name for name in ("engine-a", "engine-b")]


def installed() -> Path | None:
    """Returns the environment that the installer last finished, in this QGIS profile or another that shares it."""
    chosen = Path(QgsSettings().value(SETTING, "", str))
    ready = [folder for folder in environments() if (folder / READY).exists()]
    return next(iter(ready or [folder for folder in environments() if folder in chosen.parents]), None)


def has_torch() -> bool:
    """Says whether the installed engine has torch."""
    environment = installed()
    return environment is not None and any(
        any(environment.glob(f"{folder}/site-packages/torch")) for folder in ("Lib", "lib/python*")
    )


def program_in(environment: Path, name: str) -> Path:
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def executable() -> str:
    path = os.environ.get("CRACKGIS_ENGINE") or QgsSettings().value(SETTING, "", str)
    if (not path or home() in Path(path).parents) and (environment := installed()):
        path = str(program_in(environment, "crackgis"))
    if not path or not Path(path).is_file():
        what = f"The crackgis engine is not at {path}." if path else "The crackgis engine is not set up yet."
        raise NoEngine(f"{what} Use Set up engine in the crackgis panel.")
    return path


def crs_text(crs: QgsCoordinateReferenceSystem) -> str | None:
    return (crs.authid() if crs.authid().startswith("EPSG") else crs.toWkt()) if crs.isValid() else None


def adopt(path: str, cancelled: Callable[[], bool]) -> str:
    """Makes it the engine if it is one and can map a tiny flight. Returns the words that say so."""
    status, log = run([path, "--version"], cancelled=cancelled)
    name, _, version = log.strip().rpartition("\n")[2].partition(" ")
    if status or name != "crackgis":
        raise Failure(f"{path} is not a working crackgis engine. Choose the program called crackgis.", log)
    if tuple(int(part) for part in version.split(".")[:2]) < OLDEST_VERSION:
        raise Failure(f"That engine is version {version}, too old for this plugin. Install the one that it carries.")
    events: list[dict[str, Any]] = [{}]
    status, log = run([path, "self-test", "--progress=json"], _reader(events.append), cancelled)
    if status or events[-1].get("event") != "self-test":
        cause = events[-1].get("message", "The diagnostics say why.")
        if "DLL load failed" in log:
            cause = "It needs the Microsoft Visual C++ Redistributable (x64). Have that installed, and try again."
        raise Failure(f"The engine could not map a trial flight, so it is not used. {cause}", log)
    QgsSettings().setValue(SETTING, path)
    device = "CPU" if events[-1]["device"] == "cpu" else "GPU"
    return " ".join([f"The engine is ready (version {version}, on the {device}).", *events[-1]["notes"]])


def _reader(on_event: Callable[[dict[str, Any]], None]) -> Callable[[str], None]:
    """Returns a function that takes the engine's lines, and passes on those that are events."""

    def read(line: str) -> None:
        if line.startswith('{"event"') and line.endswith("}"):
            on_event(json.loads(line))

    return read


def call(
    command: str,
    paths: Sequence[str | Path],
    options: Mapping[str, object],
    on_event: Callable[[dict[str, Any]], None],
    cancelled: Callable[[], bool],
) -> dict[str, Any]:
    """Returns its last event. Options that are empty are left out."""
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items() if value]
    arguments = [executable(), command, *flags, *(["--"] if paths else []), *map(str, paths)]
    events: list[dict[str, Any]] = [{}]

    def keep(event: dict[str, Any]) -> None:
        events[0] = event
        on_event(event)

    status, log = run(arguments, _reader(keep), cancelled)
    details = f"{arguments}\nExit status {status}\n{log}"
    if status == 2:  # the user's mistake, which the engine has put in words
        error = events[0]
        if error.get("kind") == "NoTorch":
            raise NoTorch("That needs torch, which the engine lacks. Press Install the engine to add it.", details)
        raise Failure(
            error.get("message") or log.strip()[-_MOST_WORDS:], details, error.get("kind"), error.get("option")
        )
    if status not in (0, _DECLINED):
        raise Failure(
            "The engine stopped unexpectedly, perhaps for lack of memory. No file was harmed, and running it again "
            "resumes the work. If it stops again, report it with the diagnostics.",
            details,
        )
    return events[0]


class Progress:
    """One bar for the engine's stages, by their usual shares of the time."""

    _SPANS = {
        "Matching photos": (0, 33),
        "Placing photos": (35, 38),
        "Choosing views": (38, 40),
        "Measuring": (86, 88),
        "Moving seams off cracks": (88, 92),
        "Drawing the images": (92, 98),
        "Writing": (98, 100),
    }

    def __init__(self) -> None:
        self.percent = 0.0
        self._search_from: float | None = None

    def after(self, event: Mapping[str, Any]) -> float:
        if event["stage"] == "Finding cracks":  # an orthomosaic starts here
            self._search_from = self.percent if self._search_from is None else self._search_from
            low, high = self._search_from, 86.0
        else:
            low, high = self._SPANS.get(event["stage"], (0, 0))
        self.percent = max(self.percent, low + (high - low) * event["done"] / max(event["total"], 1))
        return self.percent
