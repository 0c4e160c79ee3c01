"""Draws a face's sheet as one map or several, to a round scale, with its picture behind."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine

from crackgis.geometry.arrays import Array, quarter_turn
from crackgis.geometry.grids import apply_affine
from crackgis.reporting.document.blocks import TEXT_WIDTH_MM, Block, Colour, Picture, in_rows
from crackgis.reporting.document.svg import INK, QUIET, TEXT_MM, Figure, text_size_mm
from crackgis.reporting.face_sheets import FaceSheet, guides
from crackgis.reporting.labels import place_labels
from crackgis.reporting.report.photos import backdrop
from crackgis.reporting.report.wording import Subject
from crackgis.reporting.units import in_units, round_number
from crackgis.text import shortened

_SCALES = (20, 25, 50, 100, 200, 250, 500, 1000, 2000, 5000, 10_000)
_CUT_FROM_SCALE = 50  # a face that would need a smaller one is cut into parts
_MOST_PARTS = 12
_LEFT_MM, _TOP_MM, _RIGHT_MM, _BOTTOM_MM = 11.0, 4.0, 8.0, 6.5  # round the frame, for its figures
_PADDING_MM = 3.5  # inside it, so that a narrow face has room for labels
_WIDEST_MM = TEXT_WIDTH_MM - _LEFT_MM - _RIGHT_MM - 2 * _PADDING_MM
_TALLEST_MM = 150.0
_HALF_MM = TEXT_WIDTH_MM / 2 - 2
_GUIDES_APART_MM = 9.0
_PIXELS_A_MM = 6
_HATCH_MM = 1.3
_MOST_LABELS, _LABEL_CHARACTERS = 60, 14
_AXIS_COLOUR, _GUIDE_COLOUR = (20, 40, 130), (140, 148, 156)


@dataclass(frozen=True)
class Mark:
    """A crack or a defect as it is drawn."""

    lines: Sequence[Array]  # on the sheet
    colour: Colour
    label: str | None = None
    pen_mm: float = 0.4
    filled: bool = False


def face_maps(subject: Subject, sheet: FaceSheet, marks: Sequence[Mark]) -> list[Picture]:
    """Returns the face's maps from left to right. The most important marks come first, and are labelled first."""
    size_m = np.ptp(sheet.bounds, axis=0)
    scale, count = _scale_and_parts(size_m)
    return [
        _Map(
            subject, sheet, scale, sheet.bounds[0] + size_m * np.array([(n / count, 0), ((n + 1) / count, 1)])
        ).picture(marks, sheet.title + f", part {n + 1} of {count}" * (count > 1))
        for n in range(count)
    ]


def packed(maps: Iterable[Picture]) -> Iterator[Block]:
    """Yields the maps in order, with small ones that follow each other side by side."""
    waiting: list[list[Block]] = []
    for each in maps:
        if each.width_mm and each.width_mm <= _HALF_MM:
            waiting.append([each])
        else:
            yield from in_rows(waiting, 2)
            yield each
            waiting = []
    yield from in_rows(waiting, 2)


def _scale_and_parts(size_m: Array) -> tuple[int, int]:
    for scale in _SCALES:
        width_mm, height_mm = 1000 * size_m / scale
        count = max(int(np.ceil(width_mm / _WIDEST_MM)), 1)
        if height_mm <= _TALLEST_MM and count <= (_MOST_PARTS if scale >= _CUT_FROM_SCALE else 1):
            break
    return scale, count


class _Map:
    """Draws the part of a sheet that lies within some bounds."""

    def __init__(self, subject: Subject, sheet: FaceSheet, scale: int, bounds: Array) -> None:
        self.subject, self.sheet, self.scale, self.mm_a_metre = subject, sheet, scale, 1000 / scale
        self.bounds = bounds + np.array([[-1], [1]]) * _PADDING_MM / self.mm_a_metre
        self.corner_mm, self.size_mm = np.array([_LEFT_MM, _TOP_MM]), np.ptp(self.bounds, axis=0) * self.mm_a_metre
        self.to_paper = (
            Affine.translation(*self.corner_mm)
            @ Affine.scale(self.mm_a_metre, -self.mm_a_metre)
            @ Affine.translation(-self.bounds[0, 0], -self.bounds[1, 1])
        )
        self.figure = Figure(max(_LEFT_MM + self.size_mm[0] + _RIGHT_MM, 55), _TOP_MM + self.size_mm[1] + _BOTTOM_MM)

    def picture(self, marks: Sequence[Mark], title: str) -> Picture:
        sheet, figure = self.sheet, self.figure
        pixels = np.maximum(np.rint(self.size_mm * _PIXELS_A_MM), 1).astype(int)
        figure.image(backdrop(sheet, self.bounds, pixels), self.corner_mm, self.size_mm)
        figure.lines(self._within(self._hatching()), QUIET, 0.12)
        self._draw_guides()
        figure.lines(self._within(shapely.boundary(sheet.outline)), INK, 0.2)
        for _, edges in sheet.members:
            figure.lines(self._within(shapely.MultiLineString(edges)), INK, 0.25, "2 1")
        figure.lines(self._within(shapely.MultiLineString(sheet.axis)), _AXIS_COLOUR, 0.25, "4 1 0.6 1")
        self._draw_marks(marks)
        self._draw_scale_bar()
        if sheet.north is not None:
            self._draw_north(sheet.north * (1, -1))
        return figure.picture(f"A map of {title}", title)

    def _within(self, lines: shapely.Geometry | None) -> list[Array]:
        """Returns the parts of some lines that lie on this map, in millimetres on the paper."""
        parts = shapely.get_parts(shapely.clip_by_rect(lines, *self.bounds.ravel()))
        return [apply_affine(self.to_paper, shapely.get_coordinates(part)) for part in parts if not part.is_empty]

    def _hatching(self) -> shapely.Geometry:
        (left, bottom), (right, top) = self.bounds
        starts = np.arange(left - (top - bottom), right, _HATCH_MM / self.mm_a_metre)
        strokes = shapely.MultiLineString([[(x, bottom), (x + top - bottom, top)] for x in starts])
        parts = shapely.get_parts(shapely.intersection(strokes, self.sheet.unsearched))
        return shapely.multilinestrings(parts[shapely.length(parts) > 0])

    def _draw_guides(self) -> None:
        units = self.subject.figures.units
        for guide in guides(self.subject.inspection, self.sheet, units, _GUIDES_APART_MM / self.mm_a_metre):
            if not (lines := self._within(shapely.LineString(guide.line))):
                continue
            self.figure.lines(lines, _GUIDE_COLOUR, 0.08)
            start, (across, down) = lines[0][0], np.abs(lines[0][-1] - lines[0][0])
            from_top, from_left = start[::-1] - self.corner_mm[::-1] < _PADDING_MM + 1
            if down > across and from_top:
                self.figure.text(guide.text, (start[0], _TOP_MM - 1), "middle", QUIET)
            elif across >= down and from_left:
                self.figure.text(guide.text, (_LEFT_MM, start[1]), "end", QUIET)

    def _draw_marks(self, marks: Sequence[Mark]) -> None:
        shapes = np.array([shapely.MultiLineString(mark.lines) for mark in marks], object)
        near = np.flatnonzero(shapely.intersects(shapes, shapely.box(*self.bounds.ravel())))
        drawn = [(marks[i], lines) for i in near.tolist() if (lines := self._within(shapes[i]))]
        for mark, lines in reversed(drawn):
            if mark.filled:
                area = shapely.clip_by_rect(shapely.Polygon(mark.lines[0], mark.lines[1:]), *self.bounds.ravel())
                self.figure.area(self._within(shapely.boundary(area)), mark.colour, 0.3)
            self.figure.lines(lines, mark.colour, mark.pen_mm)
        named = [(shortened(m.label, _LABEL_CHARACTERS), max(lines, key=len)) for m, lines in drawn if m.label]
        named = named[:_MOST_LABELS]
        places = place_labels(
            [line for _, line in named],
            [text_size_mm(text) for text, _ in named],
            np.array([self.corner_mm, self.corner_mm + self.size_mm]),
            [line for _, lines in drawn for line in lines],
        )
        for (text, _), place in zip(named, places, strict=True):
            if place is not None:
                if place.leader is not None:
                    self.figure.lines([np.array([place.anchor, place.leader])], INK, 0.12)
                if len(drawn) > _MOST_LABELS:  # among so many, being beside a line does not say which is meant
                    self.figure.lines([place.anchor[None]], INK, 0.7)
                self.figure.text(text, place.corner + np.array(text_size_mm(text)) / 2, "middle", on_white=True)

    def _draw_scale_bar(self) -> None:
        factor, unit = in_units("m", self.subject.figures.units)
        length = round_number(20 / self.mm_a_metre * factor)
        left, y = _LEFT_MM + _PADDING_MM, _TOP_MM + self.size_mm[1] + 2.5
        right = left + length / factor * self.mm_a_metre
        self.figure.lines([np.array([(left, y - 1), (left, y), (right, y), (right, y - 1)])], INK, 0.25)
        self.figure.text(f"{length:g} {unit}  (1:{self.scale:,})", (right + 1.5, y - 0.5), colour=QUIET)

    def _draw_north(self, way: Array) -> None:
        middle = np.array([_LEFT_MM + self.size_mm[0] + _RIGHT_MM / 2 - 0.5, _TOP_MM + _PADDING_MM + 1.5])
        side = 0.9 * quarter_turn(way)
        self.figure.area([middle + np.array([1.3 * way, side - 3 * way, -2.2 * way, -side - 3 * way])], INK)
        self.figure.text("N", middle + way * (1.3 + 0.6 * TEXT_MM), "middle")
