"""Works out which of a structure's surveys, and which of their cracks, are the latest word on it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date as Date
from functools import partial
from typing import Protocol

import numpy as np
import shapely

from crackgis.geometry.frames import WGS84
from crackgis.geometry.samples import moved
from crackgis.records.crack import Crack, Standing
from crackgis.records.inspection import Inspection
from crackgis.store.index import IndexedCracks

MARGIN_DEG = 2e-6  # about 0.2 m, so that a wall has an area in plan


class Dated(Protocol):
    """A survey, or its heading."""

    @property
    def date(self) -> Date | None: ...

    @property
    def previous_date(self) -> Date | None: ...


@dataclass(frozen=True)
class _Footprint:
    """Where one face is on the globe."""

    kind: str
    polygon: shapely.Polygon
    lowest_m: float
    highest_m: float

    def holds(self, crack: Crack) -> bool:
        if crack.place.face != self.kind or not crack.lines:
            return False
        vertices = np.concatenate(crack.lines)
        inside = shapely.contains_xy(self.polygon, *vertices[:, :2].T).mean() >= 0.5
        return bool(inside and (self.kind != "wall" or self.lowest_m <= vertices[:, 2].mean() <= self.highest_m))


def lineages(surveys: Mapping[str, Dated]) -> list[list[str]]:
    """Returns, for each survey that no other took its IDs from, the names of those that led to it, oldest first."""
    lines: dict[str, list[str]] = {}
    for name, survey in surveys.items():
        followed = survey.previous_date
        last = next((other for other in reversed(lines) if followed and surveys[other].date == followed), None)
        lines[name] = [*(lines[last] if last else []), name]
    earlier = {name for line in lines.values() for name in line[:-1]}
    return [line for name, line in lines.items() if name not in earlier]


def current_cracks(inspections: Mapping[str, Inspection]) -> dict[str, list[IndexedCracks]]:
    """Returns the current surveys by name, the latest first, each with the cracks that it stands for.

    Of the surveys that no other follows, a later one supersedes what it shows. One is current while it has a crack,
    or a kind of face, that no later one shows.
    """
    shown: list[_Footprint] = []
    current: dict[str, list[IndexedCracks]] = {}
    for line in sorted(lineages(inspections), key=lambda line: inspections[line[-1]].date or Date.min, reverse=True):
        parts = [
            replace(part, cracks=[crack for crack in part.cracks if not any(face.holds(crack) for face in shown)])
            for part in _last_seen([(name, inspections[name]) for name in line])
        ]
        last = inspections[line[-1]]
        faces = _footprints(last) if len(last.searched) else []
        unshown = {face.kind for face in faces} - {face.kind for face in shown}
        if any(part.cracks for part in parts) or unshown or not current:
            current[line[-1]] = parts
        shown += faces
    return current


def footprint(inspection: Inspection) -> shapely.Geometry | None:
    """Returns the outline in WGS 84 of all that a survey shows, or None for one on a site grid."""
    faces = _footprints(inspection)
    return shapely.union_all([face.polygon for face in faces]).convex_hull if faces else None


def _footprints(inspection: Inspection) -> list[_Footprint]:
    if inspection.crs.geodetic_crs is None:  # a site's own grid is nowhere on the globe
        return []
    outlines = (shapely.get_coordinates(face.outline, include_z=True) for face in inspection.faces)
    corners = [inspection.frame.to_map(outline, WGS84) for outline in outlines]
    return [
        _Footprint(
            face.kind,
            shapely.multipoints(xyz[:, :2]).convex_hull.buffer(MARGIN_DEG, 2),
            *np.quantile(xyz[:, 2], (0, 1)),
        )
        for face, xyz in zip(inspection.faces, corners, strict=True)
    ]


def _last_seen(line: Sequence[tuple[str, Inspection]]) -> Iterator[IndexedCracks]:
    """Yields the last survey's cracks, and then each that it could not have seen from the survey that last saw it."""
    last = line[-1][1]
    unseen = {crack.crack_id for crack in last.cracks if crack.standing is Standing.NOT_OBSERVED}
    for name, inspection in reversed(line):
        cracks = [crack for crack in inspection.counted if inspection is last or crack.crack_id in unseen]
        unseen -= {crack.crack_id for crack in inspection.cracks if crack.present}
        on_globe = inspection.crs.geodetic_crs is not None
        bundles = moved(
            [crack.lines if on_globe else () for crack in cracks], partial(inspection.frame.to_map, crs=WGS84)
        )
        cracks = [replace(crack, lines=lines) for crack, lines in zip(cracks, bundles, strict=True)]
        yield IndexedCracks(name, inspection.standard, cracks)
