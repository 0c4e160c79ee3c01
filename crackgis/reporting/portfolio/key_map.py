"""Draws the structures of a portfolio on a grid of latitude and longitude, each in the colour of its condition."""

from collections.abc import Sequence

import numpy as np
import shapely

from crackgis.geometry.arrays import Array
from crackgis.records.portfolio import StructureCondition
from crackgis.reporting.document.blocks import TEXT_WIDTH_MM, Picture
from crackgis.reporting.document.svg import INK, QUIET, Figure, box, text_size_mm
from crackgis.reporting.labels import place_labels
from crackgis.reporting.units import Units, round_number
from crackgis.store.styles import condition_colour
from crackgis.text import shortened

_CORNER_MM, _SIZE_MM = np.array([15.0, 1.0]), np.array([TEXT_WIDTH_MM - 16, 105.0])  # of the frame
_PADDING_MM, _BELOW_MM, _GRID_APART_MM = 12.0, 6.0, 65.0
_LEAST_SPAN_DEG = 0.01
_KM_A_DEGREE, _MILE_KM = 111.2, 1.609344
_NAMED, _NUMBERED, _NAME_CHARACTERS = 25, 150, 22  # the first structures get a name, and those after a rank
_CROWDED = 60  # structures, from which their markers are smaller
_GRID_COLOUR, _GROUND_COLOUR = (205, 210, 215), (246, 247, 248)
_CIRCLE = np.column_stack([np.cos(turn := np.linspace(0, 2 * np.pi, 25)), np.sin(turn)])


def key_map(structures: Sequence[StructureCondition], units: Units) -> Picture | None:
    """Returns the map of the ranked structures, with north up, or None if none has a place on the globe."""
    placed = [each for each in structures if not each.place.is_empty]
    if not placed:
        return None
    degrees = shapely.get_coordinates([each.place for each in placed])
    degrees[:, 0] = (degrees[:, 0] - degrees[0, 0] + 180) % 360 - 180 + degrees[0, 0]  # across the date line
    middle = (degrees.min(axis=0) + degrees.max(axis=0)) / 2
    squeeze = np.array([np.cos(np.radians(middle[1])), -1])
    spans = np.maximum(np.ptp(degrees * squeeze, axis=0), _LEAST_SPAN_DEG)
    mm_a_degree = squeeze * ((_SIZE_MM - 2 * _PADDING_MM) / spans).min()
    figure = Figure(TEXT_WIDTH_MM, _CORNER_MM[1] + _SIZE_MM[1] + _BELOW_MM)
    figure.area([box(_CORNER_MM, _SIZE_MM)], _GROUND_COLOUR)
    _draw_grid(figure, middle, mm_a_degree)
    figure.lines([box(_CORNER_MM, _SIZE_MM)], QUIET)
    bar = _draw_scale_bar(figure, -mm_a_degree[1] / _KM_A_DEGREE, units)

    centres = _CORNER_MM + _SIZE_MM / 2 + (degrees - middle) * mm_a_degree
    size = 0.6 if len(placed) > _CROWDED else 1.0
    markers = [at + size * (1.3 + 0.2 * (each.level or 0)) * _CIRCLE for each, at in zip(placed, centres, strict=True)]
    for each, marker in zip(reversed(placed), reversed(markers), strict=True):
        figure.area([marker], condition_colour(each))
        figure.lines([marker], INK, 0.2)
    texts = [
        f"{each.rank or ''} {shortened(each.name, _NAME_CHARACTERS) * (n < _NAMED)}".strip()
        for n, each in enumerate(placed[:_NUMBERED])
    ]
    named = [(text, marker) for text, marker in zip(texts, markers, strict=False) if text]
    sizes, frame = [text_size_mm(text) for text, _ in named], np.array([_CORNER_MM, _CORNER_MM + _SIZE_MM])
    places = place_labels([marker for _, marker in named], sizes, frame, [*markers, bar])
    for (text, _), size_mm, place in zip(named, sizes, places, strict=True):
        if place is not None:
            if place.leader is not None:
                figure.lines([np.array([place.anchor, place.leader])], INK, 0.12)
            is_left = place.anchor[0] > place.corner[0] + size_mm[0] / 2
            figure.text(text, place.corner + np.multiply(size_mm, (is_left, 0.5)), "end" if is_left else "start")
    return figure.picture("A map of the structures by condition")


def _draw_grid(figure: Figure, middle: Array, mm_a_degree: Array) -> None:
    (left, top), (right, bottom) = _CORNER_MM, _CORNER_MM + _SIZE_MM
    for axis, letters in enumerate(("EW", "NS")):
        step, reach = (length_mm / abs(mm_a_degree[axis]) for length_mm in (_GRID_APART_MM, _SIZE_MM[axis] / 2 - 5))
        step = round_number(step)
        for value in step * np.arange(np.ceil((middle[axis] - reach) / step), (middle[axis] + reach) / step):
            at = _CORNER_MM[axis] + _SIZE_MM[axis] / 2 + (value - middle[axis]) * mm_a_degree[axis]
            wrapped = round((value + 180) % 360 - 180, 6)
            text = f"{abs(wrapped):.10g}°{letters[int(wrapped < 0)]}"
            figure.lines([np.array([(left, at), (right, at)] if axis else [(at, top), (at, bottom)])], _GRID_COLOUR)
            figure.text(text, (left - 1, at) if axis else (at, bottom + 2.5), "end" if axis else "middle", QUIET)


def _draw_scale_bar(figure: Figure, mm_a_km: float, units: Units) -> Array:
    """Draws it in the frame's lower left corner, and returns the box that it takes."""
    mm_a_unit, unit = (mm_a_km * _MILE_KM, "mi") if units is Units.US else (mm_a_km, "km")
    length = round_number(30 / mm_a_unit)
    left, y = _CORNER_MM[0] + 3, _CORNER_MM[1] + _SIZE_MM[1] - 3
    right = left + length * mm_a_unit
    figure.lines([np.array([(left, y - 1), (left, y), (right, y), (right, y - 1)])], INK, 0.25)
    figure.text(f"{length:,g} {unit}", (right + 1.5, y - 0.5), colour=QUIET)
    return box((left, y - 2), (right - left + 12, 3))
