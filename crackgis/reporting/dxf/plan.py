"""Draws the deck, the members and the axis in map coordinates, so that they overlay a survey or a design."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyproj
import shapely
from affine import Affine

from crackgis.geometry.arrays import Array, norm, quarter_turn, unit
from crackgis.geometry.grids import apply_affine
from crackgis.records.inspection import Inspection
from crackgis.reporting.dxf.drawing import ON_MAP, Drawing
from crackgis.reporting.dxf.pen import Pen
from crackgis.reporting.dxf.views import METRIC_SCALES, US_SCALES, View, draw_labels, inked_lines, scale_in_words
from crackgis.reporting.face_sheets import FaceSheet, Guide
from crackgis.reporting.units import round_number
from crackgis.text import shortened

_PADDING_MM = 12.0
_GRID_APART_MM, _STATIONS_APART_MM, _TICK_MM = 100.0, 60.0, 2.0  # the first two are the most
_TRUE_TO_SCALE = 0.005  # a projection that is further out, as Web Mercator is, gives way to UTM
_SAME_UNIT = 1e-5  # the US survey foot is within this of the foot
_SIMPLIFIED_M = 0.003
_NAME_CHARACTERS = 30
_DOT_MM, _DIAMOND = 0.6, np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


def draw_plan(drawing: Drawing, sheets: Sequence[FaceSheet], with_bridge: bool, most_mm: Array) -> View | None:
    """Draws the plan with the grid's north up, if there is a deck or a member to show, and returns its view."""
    inspection = drawing.subject.inspection
    decks = [sheet for sheet in sheets if sheet.face.face.drawn_in_plan]
    if not decks and not (with_bridge and inspection.bridge.elements):
        return None
    crs = _true_crs(inspection)
    unit_m = crs.axis_info[0].unit_conversion_factor

    def on_map(world: Array) -> Array:
        return inspection.frame.to_map(world[:, :2], crs) * unit_m

    def from_sheet(sheet: FaceSheet, xy: Array) -> Array:
        return on_map(sheet.face.face.to_world(apply_affine(~sheet.to_sheet, xy)))

    members = [(each.name, shapely.transform(each.outline, on_map)) for each in inspection.bridge.elements]
    shown = [shapely.transform(sheet.face.outline, on_map) for sheet in decks] + [outline for _, outline in members]
    extent = shapely.total_bounds(shown).reshape(2, 2)
    scales = US_SCALES if drawing.is_us else METRIC_SCALES
    needed = (1000 * np.ptp(extent, axis=0) / (most_mm - 2 * _PADDING_MM)).max()
    scale = next((each for each in scales if each >= needed), scales[-1])
    bounds = extent.mean(axis=0) + np.array([[-0.5], [0.5]]) * most_mm * scale / 1000
    # Coordinates in feet keep their numbers, which the other foot would shift by yards.
    same_unit = abs(unit_m * drawing.units_a_metre - 1) < _SAME_UNIT
    factor = 1 / unit_m if same_unit else drawing.units_a_metre
    pen = Pen(drawing.document.modelspace(), np.zeros(2), factor, scale / 1000)

    for sheet in decks:
        to_map = _nearest_affine(sheet.bounds, from_sheet(sheet, _corners(sheet.bounds)))
        drawing.draw_backdrop(pen, sheet, to_map, ON_MAP)
    grid = list(_grid(bounds, unit_m, pen.mm))
    pen.lines([guide.line for guide in grid], drawing.layer(ON_MAP + "GRID"))
    others = [line for _, outline in members for line in _lines_of(outline.boundary)]
    pen.lines(others, drawing.layer(ON_MAP + "MEMBERS"))
    if (axis := inspection.bridge.axis) is not None:
        others += (lines := _lines_of(shapely.transform(axis, on_map) & shapely.box(*bounds.ravel())))
        pen.lines(lines, drawing.layer(ON_MAP + "AXIS"))
    stations = list(_draw_stations(drawing, pen, bounds, on_map))
    for sheet in decks:
        drawing.draw_findings(pen, mapped := _moved(sheet, partial(from_sheet, sheet)), ON_MAP)
        others += inked_lines(mapped)
    spots = [(shortened(name, _NAME_CHARACTERS), spot) for name, spot in _spots(members)]
    pen.hatch([spot + _DOT_MM * pen.mm * _DIAMOND for _, spot in spots], drawing.layer(ON_MAP + "LABELS"))
    draw_labels(pen, stations + [(name, spot[None]) for name, spot in spots], bounds, others, ON_MAP + "LABELS")

    remark = f"{scale_in_words(scale, drawing.is_us)}. The grid is {crs.name} ({crs.axis_info[0].unit_name})."
    if not same_unit:
        remark += f" Model space has those coordinates converted to {'feet' if drawing.is_us else 'metres'}."
    north = unit(np.diff(on_map(np.array([(0.0, 0), (0, 1)])), axis=0)[0]) if inspection.frame.on_map else None
    view = View(pen, bounds, scale, "Plan", remark, grid, north)
    view.annotate(pen, drawing.layer(ON_MAP + "FACE_TITLE"))
    return view


def _true_crs(inspection: Inspection) -> pyproj.CRS:
    """Returns the survey's own coordinate system, unless lengths cannot be measured in it."""
    crs, frame = inspection.crs, inspection.frame
    if crs.is_geographic:
        return frame.utm()
    origin, *steps = frame.to_map(np.array([(0.0, 0), (1, 0), (0, 1)]), crs) * crs.axis_info[0].unit_conversion_factor
    return crs if np.abs(norm(np.array(steps) - origin) - 1).max() < _TRUE_TO_SCALE else frame.utm()


def _moved(sheet: FaceSheet, move: Callable[[Array], Array]) -> FaceSheet:
    """Returns a face with its outlines and its damage in the plan, without the vertices that a plan cannot show."""

    def in_plan(marks: Sequence[tuple[Any, Sequence[Array]]]) -> list[tuple[Any, Sequence[Array]]]:
        shapes = np.array([shapely.MultiLineString(lines) for _, lines in marks], object)
        shapes = shapely.transform(shapely.simplify(shapes, _SIMPLIFIED_M), move) if marks else shapes
        return [(mark, _lines_of(shape)) for (mark, _), shape in zip(marks, shapes, strict=True)]

    outline, unsearched = shapely.transform([sheet.outline, sheet.unsearched], move)
    cracks, defects = in_plan(sheet.cracks), in_plan(sheet.defects)
    return replace(sheet, outline=outline, unsearched=unsearched, cracks=cracks, defects=defects)


def _corners(bounds: Array) -> Array:
    return shapely.get_coordinates(shapely.box(*bounds.ravel()))[:4]


def _nearest_affine(bounds: Array, moved_corners: Array) -> Affine:
    solved = np.linalg.lstsq(np.column_stack([_corners(bounds), np.ones(4)]), moved_corners - moved_corners[0])[0]
    return Affine.translation(*moved_corners[0]) @ Affine(*solved.T.ravel().tolist())


def _lines_of(lines: shapely.Geometry) -> list[Array]:
    return [shapely.get_coordinates(line) for line in shapely.get_parts(lines) if not line.is_empty]


def _spots(members: Sequence[tuple[str, shapely.Geometry]]) -> Iterator[tuple[str, Array]]:
    """Yields a point in each member, where it can be one that no smaller member covers."""
    outlines = shapely.make_valid(np.array([outline for _, outline in members], object))
    for (name, _), outline in zip(members, outlines, strict=True):
        own = outline - shapely.union_all(outlines[shapely.area(outlines) < outline.area / 2])
        yield name, shapely.get_coordinates(shapely.point_on_surface(outline if own.is_empty else own))[0]


def _grid(bounds: Array, unit_m: float, mm_m: float) -> Iterator[Guide]:
    step, (left, bottom, right, top) = round_number(_GRID_APART_MM * mm_m / unit_m), bounds.ravel()
    for axis, letter in enumerate("EN"):
        low, high = bounds[:, axis] / unit_m / step
        for value in step * np.arange(np.ceil(low), high):
            at = value * unit_m
            line = np.array([(left, at), (right, at)] if axis else [(at, top), (at, bottom)])
            yield Guide("grid", f"{value:,.10g} {letter}", line)


def _draw_stations(
    drawing: Drawing, pen: Pen, bounds: Array, on_map: Callable[[Array], Array]
) -> Iterator[tuple[str, Array]]:
    """Draws a tick across the axis at each round station, and yields the label of each."""
    bridge, factor = drawing.subject.inspection.bridge, drawing.units_a_metre
    if bridge.axis is None:
        return
    axis, window = shapely.force_2d(bridge.axis), shapely.box(*bounds.ravel())
    step = round_number(_STATIONS_APART_MM * pen.mm * factor)
    first, last = (bridge.start_station_m + np.array([0, axis.length])) * factor / step
    stations = step * np.arange(np.ceil(first - 1e-9), last + 1e-9)
    along_m = stations / factor - bridge.start_station_m
    behind, feet, ahead = (
        on_map(shapely.get_coordinates(shapely.line_interpolate_point(axis, (along_m + shift).clip(0, axis.length))))
        for shift in (-pen.mm, 0, pen.mm)
    )
    aside = _TICK_MM * pen.mm * quarter_turn(unit(ahead - behind))
    for i in np.flatnonzero(shapely.contains_xy(window, *feet.T)).tolist():
        tick = np.array([feet[i] - aside[i], feet[i] + aside[i]])
        pen.lines([tick], ON_MAP + "AXIS", linetype="Continuous")
        yield f"Sta. {round(stations[i], 6) + 0.0:,.10g} {drawing.subject.figures.unit('m')}", tick
