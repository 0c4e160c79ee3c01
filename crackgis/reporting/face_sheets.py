"""Lays each face out flat with its name, outline, stations and damage, for the report and the drawing alike.

A sheet's x and y are true metres on the face, to the right and upwards as it is seen from outside. They are the face's
own (u, v), turned so that the bridge runs across the sheet.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from skimage.measure import find_contours

from crackgis.assessment.bridge import element_at, long_side, stations_and_offsets
from crackgis.assessment.elevations import cracks_laid_flat
from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.face import UP
from crackgis.geometry.grids import apply_affine
from crackgis.records.crack import Crack
from crackgis.records.defect import Defect
from crackgis.records.face import SurveyedFace, unrolled
from crackgis.records.inspection import Inspection
from crackgis.reporting.units import Units, in_units, round_number

_NORTH = np.array([0.0, 1.0, 0.0])
_COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
_NAMED_SHARE = 0.1  # of a face, that an element must hold to be in its name
_NAMING_POINTS = 400
_NODES = (24, 96)  # rows and columns of the grid on which guides are traced
_RUNS_ALONG = 0.5  # a figure that changes by less for each metre of a sheet gets no guides on it
_SEAM_M = 1e-3  # between parts of the coverage


@dataclass(frozen=True)
class Guide:
    """A line along which a station, an offset, a height or a bearing is the same."""

    kind: str  # station, offset, height or bearing
    text: str  # the figure in the units asked for, such as "12.5"; or the point of the compass
    line: Array  # it starts at the top of the sheet if it runs down, and at the left if it runs across


@dataclass(frozen=True, eq=False)
class FaceSheet:
    face: SurveyedFace
    elements: tuple[str, ...]  # that it shows, the one with most of it first
    side: str  # such as "top" or "side facing north"
    to_sheet: Affine  # from (u, v). The face's picture is at `to_sheet @ face.thumbnail_to_uv`
    bounds: Array  # the least and the greatest (x, y)
    outline: shapely.Geometry
    unsearched: shapely.Geometry
    north: Array | None  # its direction on a level face that has a place on the map
    axis: Sequence[Array]  # the bridge's, where it crosses a level face
    members: Sequence[tuple[str, Sequence[Array]]]  # the edges of its elements in plan, on a level face
    cracks: Sequence[tuple[Crack, Sequence[Array]]]  # the worst first
    defects: Sequence[tuple[Defect, Sequence[Array]]]

    @property
    def title(self) -> str:
        """Its name, such as "Girder 2: side facing north (F7)"."""
        words = f"{', '.join(self.elements)}: {self.side}" if self.elements else self.side.capitalize()
        return f"{words} ({self.face.face_id})"


def worst_first(cracks: Sequence[Crack]) -> list[Crack]:
    return sorted(cracks, key=lambda c: (-(c.grade.severity or 0), -(c.grade.width_graded_mm or 0), c.crack_id))


def compass_point(way: Array) -> str:
    """Names the nearest of eight bearings to a direction in the world."""
    return _COMPASS[round(np.degrees(np.arctan2(way[0], way[1])) / 45) % len(_COMPASS)]


def face_sheets(inspection: Inspection) -> list[FaceSheet]:
    """Returns a sheet for each face, in the faces' order, with the cracks and defects that count."""
    cracks = worst_first(inspection.counted)
    return [
        _sheet(inspection, face, [(cracks[i], lines) for i, lines in own])
        for face, own in zip(inspection.faces, cracks_laid_flat(cracks, inspection.faces), strict=True)
    ]


def guides(inspection: Inspection, sheet: FaceSheet, units: Units, apart_m: float) -> list[Guide]:
    """Returns the lines by which a place on the sheet is found on site, at round figures at least `apart_m` apart."""
    face, (low, high) = sheet.face.face, sheet.bounds
    nodes = np.stack(np.meshgrid(np.linspace(low[0], high[0], _NODES[1]), np.linspace(high[1], low[1], _NODES[0])), -1)
    uv = apply_affine(~sheet.to_sheet, nodes.reshape(-1, 2))
    world, step_m, factor = face.to_world(uv), (high - low) / (np.array(_NODES[::-1]) - 1), in_units("m", units)[0]

    def traced(kind: str, values: Array, level: float, text: str) -> Iterator[Guide]:
        for rows_columns in find_contours(values.reshape(_NODES), level):
            line = (low[0], high[1]) + rows_columns[:, ::-1] * step_m * (1, -1)
            run = line[-1] - line[0]
            backwards = run[1] > 0 if abs(run[1]) > abs(run[0]) else run[0] < 0
            yield Guide(kind, text, _simplified(line[::-1] if backwards else line))

    def at_round_figures(kind: str, values_m: Array) -> Iterator[Guide]:
        slopes = np.gradient(values_m.reshape(_NODES), *step_m[::-1])
        if (slope := float(np.median(np.hypot(*slopes)))) > _RUNS_ALONG:
            step = round_number(2.5 * apart_m * slope * factor)
            for n in range(int(np.ceil(values_m.min() * factor / step)), int(values_m.max() * factor // step) + 1):
                yield from traced(kind, values_m * factor, n * step, f"{round(n * step, 6):,.10g}")

    found: list[Guide] = []
    if face.radius_m is not None and face.kind == "wall":
        normals = face.normals(uv)
        for name, way in zip(_COMPASS[::2], ((0, 1), (1, 0), (0, -1), (-1, 0)), strict=True):
            aside = np.where(normals[:, :2] @ way > 0, normals[:, :2] @ (way[1], -way[0]), np.nan)
            found += traced("bearing", aside, 0, name) if inspection.frame.on_map else ()
    elif inspection.bridge.axis is not None:
        stations_m, offsets_m, _ = stations_and_offsets(inspection.bridge, world[:, :2])
        found += at_round_figures("station", stations_m)
        found += at_round_figures("offset", offsets_m) if face.kind != "wall" or not found else ()
    if face.kind == "wall" and inspection.height_datum is not None:
        found += at_round_figures("height", world[:, 2])
    return found


def _sheet(inspection: Inspection, face: SurveyedFace, cracks: Sequence[tuple[Crack, list[Array]]]) -> FaceSheet:
    is_level = face.kind != "wall" and face.face.radius_m is None
    parts = shapely.make_valid(np.array([part.polygon_uv for part in face.coverage], object))
    outline_uv = _merged(parts) if len(parts) else shapely.box(*face.bounds_uv.ravel())
    to_sheet = _turn(inspection, face, outline_uv) if is_level else Affine.identity()

    def turned(points: Array) -> Array:
        return apply_affine(to_sheet, points)

    outline, elements = shapely.transform(outline_uv, turned), _elements_on(inspection, face)
    bounds = np.reshape(outline.bounds, (2, 2))

    def from_plan(lines: shapely.Geometry | None) -> list[Array]:
        return _dropped_onto(face, lines, turned, bounds) if is_level and lines is not None else []

    return FaceSheet(
        face=face,
        elements=elements,
        side=_side(inspection, face),
        to_sheet=to_sheet,
        bounds=bounds,
        outline=outline,
        unsearched=shapely.transform(_merged(parts[[not part.n_views for part in face.coverage]]), turned),
        north=unit(turned(face.face.axes[:2] @ _NORTH)) if is_level and inspection.frame.on_map else None,
        axis=from_plan(inspection.bridge.axis),
        members=[(e.name, from_plan(e.outline.boundary)) for e in inspection.bridge.elements if e.name in elements],
        cracks=[(crack, list(map(turned, lines))) for crack, lines in cracks],
        defects=[
            (defect, [turned(unrolled(face.face, ring)) for ring in defect.rings])
            for defect in inspection.defects
            if defect.face_id == face.face_id
        ],
    )


def _merged(parts: Array) -> shapely.Geometry:
    return shapely.union_all(shapely.buffer(parts, _SEAM_M, join_style="mitre")).simplify(2 * _SEAM_M)


def _simplified(line: Array) -> Array:
    return shapely.get_coordinates(shapely.LineString(line).simplify(_SEAM_M))


def _turn(inspection: Inspection, face: SurveyedFace, outline_uv: shapely.Geometry) -> Affine:
    """Returns the rotation by which stations rise to the right, or without an axis the long side lies across."""
    if inspection.bridge.axis is not None:
        middle = face.face.to_world(face.bounds_uv.mean(axis=0, keepdims=True))
        along = face.face.axes[:2, :2] @ stations_and_offsets(inspection.bridge, middle[:, :2])[2][0]
    else:
        along, times_longer = long_side(outline_uv)
        square = outline_uv.envelope.area < 1.2 * shapely.oriented_envelope(outline_uv).area and times_longer < 2
        along = np.array([1.0, 0]) if square else along * np.copysign(1, along[0])
    return Affine.rotation(-float(np.degrees(np.arctan2(along[1], along[0]))))


def _dropped_onto(
    face: SurveyedFace, plan: shapely.Geometry, turned: Callable[[Array], Array], bounds: Array
) -> list[Array]:
    """Returns the parts of lines in plan that lie straight over or under a sheet."""

    def onto(xy: Array) -> Array:
        return turned(face.face.intersect(np.pad(xy, ((0, 0), (0, 1))), -UP if face.kind == "deck" else UP))

    near = shapely.intersection(shapely.force_2d(plan), face.outline.envelope.buffer(float(norm(np.ptp(bounds, 0)))))
    lines = (onto(shapely.get_coordinates(line)) for line in shapely.get_parts(near))
    whole = shapely.MultiLineString([line for line in lines if len(line) > 1 and np.isfinite(line).all()])
    return [shapely.get_coordinates(line) for line in shapely.get_parts(shapely.clip_by_rect(whole, *bounds.ravel()))]


def _elements_on(inspection: Inspection, face: SurveyedFace) -> tuple[str, ...]:
    points, elements = face.spread[:_NAMING_POINTS], inspection.bridge.elements
    shares: dict[str, float] = {}
    for i in element_at(inspection, points, face.kind).tolist() if elements else ():
        if i >= 0:
            shares[elements[i].name] = shares.get(elements[i].name, 0) + 1 / len(points)
    return tuple(name for name in sorted(shares, key=lambda name: -shares[name]) if shares[name] >= _NAMED_SHARE)


def _side(inspection: Inspection, face: SurveyedFace) -> str:
    is_round = face.face.radius_m is not None
    if face.kind != "wall":
        return ("top" if face.kind == "deck" else "underside, seen from below") + ", unrolled" * is_round
    if is_round:
        return "round side, unrolled"
    if not inspection.frame.on_map:
        return "side"
    return f"side facing {compass_point(face.face.axes[2])}"
