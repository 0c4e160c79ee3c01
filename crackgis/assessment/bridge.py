"""Locates points and cracks on the bridge: their elements, stations and offsets."""

from collections.abc import Sequence

import numpy as np
import shapely

from crackgis.errors import InputError
from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.groups import sum_by
from crackgis.geometry.samples import Samples
from crackgis.records.bridge import Bridge
from crackgis.records.face import SurveyedFace
from crackgis.records.inspection import Inspection

# A wall lies on its element's outline, so how well that was drawn matters more.
_SLACK_M = {"deck": 0.02, "soffit": 0.02, "wall": 0.3}
_ON_STRUCTURE = 0.2  # of a crack's length
_CLEARLY_LONGER = 1.3
_TANGENT_M = 0.05  # the axis's direction is taken over twice this


def element_at(inspection: Inspection, points: Array, kind: str) -> Array:
    """Returns the index of the element that holds each point on one kind of face, or -1."""
    return _element_at(inspection.bridge, points, kind, inspection.height_datum is not None)


def share_on_elements(inspection: Inspection) -> float:
    """Returns the share of the surveyed surface that lies on any element, with each face counting alike."""
    shares = [
        (element_at(inspection, face.spread, face.kind) >= 0).mean() for face in inspection.faces if len(face.spread)
    ]
    return float(np.mean(shares or [0]))


def elements_of(inspection: Inspection, samples: Samples, face_of: Array, count: int) -> Array:
    """Returns the element that holds most of each crack, or -1. `face_of` has the face under each sample."""
    elements = inspection.bridge.elements
    if not elements:
        return np.full(count, -1)
    holder = np.full(len(face_of), -1)
    for n in np.unique(face_of).tolist():
        holder[face_of == n] = element_at(inspection, samples.points[face_of == n], inspection.faces[n].kind)
    shares = [
        np.bincount(holder[rows] + 1, minlength=2)[1:] / max(len(rows), 1) for rows in samples.rows_by_crack(count)
    ]
    return np.array([share.argmax() if share.sum() >= _ON_STRUCTURE else -1 for share in shares], int)


def refuse_misplaced(inspection: Inspection) -> None:
    """Refuses a bridge none of whose elements meets the survey."""
    bridge, faces = inspection.bridge, inspection.faces
    if not bridge.elements or share_on_elements(inspection):
        return
    heights_m = np.concatenate([face.spread[:, 2] for face in faces])
    cause = f"no element for a {faces[0].kind} lies where the survey does"
    if any((_element_at(bridge, face.spread, face.kind, False) >= 0).any() for face in faces):
        cause = (
            f"its heights leave out the whole survey, which lies at {heights_m.min():.1f} to {heights_m.max():.1f} m"
        )
    raise InputError(f"--bridge: {cause}. Check its coordinate system, height datum and faces.", option="bridge")


def along_axis(bridge: Bridge, samples: Samples, count: int) -> tuple[Array, Array, Array]:
    """Returns the station of each crack's middle, its offset to the right, and the axis's direction there.

    A crack without a line has a station and offset of NaN.
    """
    weight = np.maximum(samples.length_m, 1e-9)
    sums = sum_by(samples.crack, np.column_stack([samples.points[:, :2] * weight[:, None], weight]), count)
    stations_m, offsets_m, direction = stations_and_offsets(bridge, sums[:, :2] / np.maximum(sums[:, 2:], 1e-12))
    unknown = np.where(sums[:, 2] > 0, 0, np.nan)
    return stations_m + unknown, offsets_m + unknown, np.pad(direction, ((0, 0), (0, 1)))


def stations_and_offsets(bridge: Bridge, points: Array) -> tuple[Array, Array, Array]:
    """Returns the station of each point in plan, its offset to the right, and the axis's direction there.

    Both ends of the axis run on straight.
    """
    assert bridge.axis is not None
    plan = shapely.force_2d(bridge.axis)
    stations_m = shapely.line_locate_point(plan, shapely.points(points))
    behind, foot, ahead = (
        shapely.get_coordinates(shapely.line_interpolate_point(plan, np.clip(stations_m + step_m, 0, plan.length)))
        for step_m in (-_TANGENT_M, 0, _TANGENT_M)
    )
    direction, away = unit(ahead - behind), points - foot
    past_m = np.where((stations_m <= 0) | (stations_m >= plan.length), (away * direction).sum(axis=1), 0)
    away -= past_m[:, None] * direction
    offsets_m = np.copysign(norm(away), away[:, 0] * direction[:, 1] - away[:, 1] * direction[:, 0])
    return bridge.start_station_m + stations_m + past_m, offsets_m, direction


def guessed_direction(bridge: Bridge, faces: Sequence[SurveyedFace]) -> tuple[Array, str | None]:
    """Returns the direction of a bridge that has no axis, and a note if that is doubtful."""
    level = [face.outline for face in faces if face.kind != "wall"]
    outline = shapely.geometrycollections([each.outline for each in bridge.elements] or level or [faces[0].outline])
    direction, ratio = long_side(outline)
    bearing_deg = np.degrees(np.arctan2(direction[0], direction[1])) % 180
    note = (
        f"The bridge's axis is a guess ({bearing_deg:.0f} degrees from north), as what was flown is nearly square. "
        "Longitudinal and transverse may be swapped; draw the axis and give it with --bridge."
    )
    return direction if direction.any() else np.array([-1.0, 0, 0]), note if ratio < _CLEARLY_LONGER else None


def long_side(outline: shapely.Geometry) -> tuple[Array, float]:
    """Returns the direction of the longer side of the smallest rectangle round it, and how many times longer it is."""
    corners = shapely.get_coordinates(shapely.oriented_envelope(shapely.multipoints(shapely.get_coordinates(outline))))
    sides = [*np.diff(corners, axis=0)[:2], np.zeros(2), np.zeros(2)]
    *_, short, long = sorted(sides, key=lambda side: float(norm(side)))
    return np.append(unit(long), 0), float(norm(long) / max(norm(short), 1e-9))


def _element_at(bridge: Bridge, points: Array, kind: str, with_heights: bool) -> Array:
    """Where several elements hold a point, the nearest comes first, then one that names its face, then the smallest."""
    found, best_m = np.full(len(points), -1), np.full(len(points), np.inf)
    for i, each in sorted(enumerate(bridge.elements), key=lambda pair: (not pair[1].faces, pair[1].outline.area)):
        if each.faces and kind not in each.faces:
            continue
        (left, bottom, right, top), slack_m = each.outline.bounds, _SLACK_M[kind]
        low_m, high_m = (z if with_heights and z is not None else np.nan for z in (each.z_min_m, each.z_max_m))
        low, high = (left - slack_m, bottom - slack_m, low_m), (right + slack_m, top + slack_m, high_m)
        rows = np.flatnonzero(~((points < low) | (points > high)).any(axis=1) & (best_m > 0))
        gap_m, beyond = np.zeros(len(rows)), ~shapely.contains_xy(each.outline, *points[rows, :2].T)
        gap_m[beyond] = shapely.distance(each.outline, shapely.points(points[rows[beyond], :2]))
        # On a wall, being just inside a large outline is no nearer than being just outside a small one.
        gap_m = np.maximum(gap_m - slack_m / 3, 0) if kind == "wall" else gap_m
        better = (gap_m <= slack_m) & (gap_m < best_m[rows])
        found[rows[better]], best_m[rows[better]] = i, gap_m[better]
    return found
