"""A part of model space at a scale: its labels, the figures round it, and its viewport on a sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from crackgis.geometry.arrays import Array, quarter_turn
from crackgis.reporting.dxf.pen import TEXT_MM, Pen, rings_of, text_width_mm, wrapped
from crackgis.reporting.face_sheets import FaceSheet, Guide
from crackgis.reporting.labels import GAPS, place_labels

METRIC_SCALES = (5, 10, 20, 25, 50, 100, 200, 250, 500, 1000, 2000, 5000, 10_000, 50_000)
US_SCALES = (6, 12, 24, 48, 96, 120, 240, 480, 600, 1200, 2400, 6000, 12_000, 60_000)
LABEL_HEIGHT_MM = 1.6 * TEXT_MM
TITLE_MM = 2.4
_FIGURE_MM, _FIGURES_ROW_MM, _NORTH_MM = 1.8, 4.0, 11.0
_LINE_MM = 3.8  # from one line of a caption to the next
_CAPTION_WIDTH_MM, _CAPTION_LINES = 58.0, 3
_LABEL_GAPS = (*GAPS, 6.5, 10.0)  # a drawing names every crack, even by a long leader
_INCH_FRACTIONS = {6: "2", 12: "1", 24: "1/2", 48: "1/4", 96: "1/8"}


@dataclass(frozen=True, eq=False)
class View:
    pen: Pen  # that drew it in model space, in metres
    bounds: Array
    scale: int
    title: str
    remark: str  # under the title
    guides: Sequence[Guide]
    north: Array | None
    element: str | None = None  # that it mostly shows

    @property
    def window_mm(self) -> Array:
        return np.ptp(self.bounds, axis=0) / self.pen.mm

    @property
    def size_mm(self) -> Array:
        """The room that it takes on a sheet, with its caption and its figures."""
        height_mm = self.window_mm[1] + _FIGURES_ROW_MM + _LINE_MM * len(self._caption())
        return np.array([self._width_mm(), height_mm])

    def annotate(self, pen: Pen, layer: str) -> None:
        """Writes its caption, the figures of its guides and its north arrow, all outside its bounds."""
        (left, _), (right, top), mm = *self.bounds, pen.mm
        for n, (line, is_title) in enumerate(reversed(self._caption())):
            at = left - self._left_mm() * mm, top + (_FIGURES_ROW_MM + 1 + n * _LINE_MM) * mm
            pen.text(line, at, layer, TITLE_MM if is_title else _FIGURE_MM, bold=is_title)
        for text, (x, y), runs_down in self._figures:
            if runs_down:
                pen.text(text, (x, top + 0.6 * mm), layer, _FIGURE_MM, "centre")
            else:
                pen.text(text, (left - 0.6 * mm, y - _FIGURE_MM / 2 * mm), layer, _FIGURE_MM, "right")
        if self.north is not None:
            middle, way = np.array([right + _NORTH_MM / 2 * mm, top - _NORTH_MM / 2 * mm]), self.north * mm
            side = 1.1 * quarter_turn(way)
            pen.hatch([middle + np.array([1.3 * way, side - 4 * way, -2.8 * way, -side - 4 * way])], layer)
            pen.text("N", middle + 3.2 * way - (0, TEXT_MM / 2 * mm), layer, align="centre")

    def place(self, paper: Pen, top_left_mm: Array) -> None:
        """Shows it on a sheet."""
        corner_mm = top_left_mm + (self._left_mm(), -self.size_mm[1])
        paper.space.add_viewport(  # type: ignore[attr-defined]
            center=tuple(paper.at(corner_mm + self.window_mm / 2)),
            size=tuple(self.window_mm * paper.factor),
            view_center_point=tuple(self.pen.at(self.bounds.mean(axis=0))),
            view_height=float(np.ptp(self.bounds[:, 1]) * self.pen.factor),
            dxfattribs={"flags": 16384},  # locked, so that zooming in it cannot change its scale
        )
        self.annotate(paper.showing(self.bounds[0], corner_mm, self.scale), "SHEET")

    def _caption(self) -> list[tuple[str, bool]]:
        width_mm = self._width_mm()
        title = wrapped(self.title, width_mm, _CAPTION_LINES, TITLE_MM, bold=True)
        return [(line, True) for line in title] + [(n, False) for n in wrapped(self.remark, width_mm, 2, _FIGURE_MM)]

    def _width_mm(self) -> float:
        return max(self._left_mm() + self.window_mm[0] + _NORTH_MM * (self.north is not None), _CAPTION_WIDTH_MM)

    def _left_mm(self) -> float:
        beside = (text_width_mm(text, _FIGURE_MM) + 1 for text, _, runs_down in self._figures if not runs_down)
        return max(beside, default=0.0)

    @cached_property
    def _figures(self) -> list[tuple[str, Array, bool]]:
        """The text of each guide within its bounds, where that starts, and whether it runs down."""
        figures = []
        for guide in self.guides:
            within = shapely.get_coordinates(shapely.clip_by_rect(shapely.LineString(guide.line), *self.bounds.ravel()))
            if len(within):
                across, down = np.abs(within[-1] - within[0])
                start = within[within[:, 1].argmax()] if down > across else within[within[:, 0].argmin()]
                from_edge = self.bounds[1, 1] - start[1] if down > across else start[0] - self.bounds[0, 0]
                figures += [(guide.text, start, bool(down > across))] * bool(from_edge < self.pen.mm)
        return figures


def scale_in_words(scale: int, is_us: bool) -> str:
    """Returns "1:50", or in US units "1:48 (1/4 in = 1 ft)"."""
    if not is_us:
        return f"1:{scale:,}"
    inches, feet = (_INCH_FRACTIONS[scale], 1) if scale in _INCH_FRACTIONS else (1, scale // 12)
    return f"1:{scale:,} ({inches} in = {feet:,} ft)"


def label_size_mm(text: str) -> tuple[float, float]:
    return text_width_mm(text) + 0.8, LABEL_HEIGHT_MM


def inked_lines(sheet: FaceSheet) -> list[Array]:
    """Returns the lines of a face that a label is better kept off."""
    edges = [np.vstack([ring, ring[:1]]) for area in (sheet.outline, sheet.unsearched) for ring in rings_of(area)]
    return edges + [line for _, own in (*sheet.cracks, *sheet.defects) for line in own]


def draw_labels(
    pen: Pen, named: Sequence[tuple[str, Array]], bounds: Array, others: Sequence[Array], layer: str
) -> int:
    """Writes each text beside its line, and returns how many had no room and went on a layer that is switched off."""
    sizes = [tuple(np.multiply(label_size_mm(text), pen.mm)) for text, _ in named]
    places = place_labels([line for _, line in named], sizes, bounds, others, _LABEL_GAPS)
    for (text, line), size, place in zip(named, sizes, places, strict=True):
        if place is None:
            pen.text(text, line[len(line) // 2], "LABELS_CROWDED")
            continue
        # Its box may be wider than it is, so it keeps to the side that its line is on.
        start = place.corner + np.array([0.4, (LABEL_HEIGHT_MM - TEXT_MM) / 2]) * pen.mm
        if place.anchor[0] > place.corner[0] + size[0]:
            pen.text(text, start + (size[0] - 0.8 * pen.mm, 0), layer, align="right")
        else:
            pen.text(text, start, layer)
        # Even a short leader tells which of two cracks is meant.
        pen.lines([[place.anchor, place.anchor.clip(place.corner, place.corner + size)]], layer)
    return sum(place is None for place in places)
