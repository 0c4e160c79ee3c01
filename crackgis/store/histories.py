"""Reads and writes the GeoPackage that `track` makes."""

from dataclasses import fields
from pathlib import Path

import pyproj

from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.records.change import History, TrackedSurvey
from crackgis.store.change_rows import read_changes, write_changes
from crackgis.store.geopackage import Columns, Content, GeoPackage, opened
from crackgis.store.schema import CHANGES, SURVEYS, WITHDRAWN_CHANGES
from crackgis.store.styles import growth_styles, write_styles
from crackgis.store.syncing import write_heading

_SURVEY_FIELDS = [each.name for each in fields(TrackedSurvey)]


def read_fingerprint(path: Path) -> str | None:
    with opened(path, Content.HISTORY) as package:
        return package.read(SURVEYS)["fingerprint"][-1]


def read_tracked_files(path: Path) -> list[str]:
    """Returns the surveys that were compared, from the result's folder."""
    with opened(path, Content.HISTORY) as package:
        return list(package.read(SURVEYS)["file"])


def read_history(path: Path, frame: LocalFrame | None = None) -> History:
    """Reads it into the frame, or without one into a frame of its own."""
    with opened(path, Content.HISTORY) as package:
        return history_in(package, frame)


def history_in(package: GeoPackage, frame: LocalFrame | None = None) -> History:
    surveys = package.read(SURVEYS)
    first = package.read(CHANGES, where=("geom NOTNULL AND fid = (SELECT min(fid) FROM changes)",))
    first = first if len(first) or not package.has(WITHDRAWN_CHANGES) else package.read(WITHDRAWN_CHANGES)
    crs: pyproj.CRS = first.crs or WGS84
    corner = next((lines[0][0, :2] for lines in first.bundles(None, crs) if lines), None)
    frame = frame or (LocalFrame(crs) if corner is None else LocalFrame.around(corner, crs))
    changes = read_changes(package, frame, crs, pictures=True)
    tracked = [TrackedSurvey(*values) for values in surveys.records(*_SURVEY_FIELDS)]
    return History(package.path, frame, crs, surveys["fingerprint"][-1], tracked, changes)


def write_history(package: GeoPackage, history: History) -> None:
    package.upgrade()
    write_changes(package, history.changes, history.frame, history.crs)
    columns: Columns = {name: [getattr(survey, name) for survey in history.surveys] for name in _SURVEY_FIELDS}
    write_heading(package, columns | {"fingerprint": [history.fingerprint] * len(history.surveys)}, history.crs)
    write_styles(package, growth_styles())
