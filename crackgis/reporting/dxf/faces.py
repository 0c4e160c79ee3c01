"""Draws every face in its own plane, one under another, and cuts a large one into views that fit a sheet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely
from affine import Affine

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.reporting.dxf.drawing import Drawing
from crackgis.reporting.dxf.pen import Pen
from crackgis.reporting.dxf.views import (
    METRIC_SCALES,
    US_SCALES,
    View,
    draw_labels,
    inked_lines,
    label_size_mm,
    scale_in_words,
)
from crackgis.reporting.face_sheets import FaceSheet, Guide, guides
from crackgis.reporting.units import round_number
from crackgis.text import counted, shortened

_PADDING_MM = 5.0  # round a face, so that a narrow one has room for labels
_ABOVE_MM = 30.0  # for its caption in model space
_GUIDES_APART_MM = 14.0
_SHARED_SCALES = 10, 50  # small faces are drawn at the largest one's scale, within these limits
_CUT_FROM_SCALE = 96  # a face that would need a smaller one is cut into parts
_FINEST_FOR_LABELS = 20
_MOST_PARTS = 100
_ROOM_A_LABEL = 6  # times its own area
_SCRAP_M2 = 1.0
_ID_CHARACTERS = 16
_GUIDE_WORDS = {"station": "stations", "offset": "offsets", "distance": "distances", "height": "heights"}


def draw_faces(drawing: Drawing, sheets: Sequence[FaceSheet], top_left: Array, most_mm: Array) -> Iterator[View]:
    """Draws the faces downwards from a point of model space, and yields views of them no larger than `most_mm`."""
    scales = US_SCALES if drawing.is_us else METRIC_SCALES
    fitting = [_fitting_scale(sheet, scales, most_mm) for sheet in sheets]
    finest, coarsest = _SHARED_SCALES
    shared = [scale for scale in scales if finest <= scale <= coarsest]
    common, corner = next((scale for scale in shared if scale >= max(fitting)), shared[-1]), top_left
    for sheet, fits in zip(sheets, fitting, strict=True):
        labels = list(_labels(drawing, sheet))
        scale = _roomy_scale(sheet, labels, [each for each in scales if each <= max(fits, common)], most_mm)
        mm_m, factor = scale / 1000, drawing.units_a_metre
        bounds = _padded(sheet, labels, mm_m)
        origin = corner - factor * np.array([bounds[0, 0], bounds[1, 1] + _ABOVE_MM * mm_m])
        pen, corner = Pen(drawing.document.modelspace(), origin, factor, mm_m), origin + factor * bounds[0]
        found = [_run_on(guide, bounds) for guide in _guides(drawing, sheet, mm_m)]
        _draw(drawing, pen, sheet, found)
        remark, element = _remark(drawing, scale, found), next(iter(sheet.elements), None)
        whole = View(pen, bounds, scale, sheet.title, remark, found, sheet.north, element)
        whole.annotate(pen, "FACE_TITLE")
        if is_issued(sheet, sheets):
            yield from _labelled_parts(whole, sheet, labels, most_mm)


def is_issued(sheet: FaceSheet, sheets: Sequence[FaceSheet]) -> bool:
    """Says whether a face goes on a sheet. A scrap of surface with no damage is left in model space."""
    is_scrap = sheet.face.area_m2 < _SCRAP_M2 and any(other.face.area_m2 >= _SCRAP_M2 for other in sheets)
    return bool(sheet.cracks or sheet.defects) or not is_scrap


def _labels(drawing: Drawing, sheet: FaceSheet) -> Iterator[tuple[str, Array]]:
    """Yields each label with the line that it names, those that matter most first. A reviewer's notes are private."""
    for defect, rings in sheet.defects:
        yield f"{shortened(defect.defect_id, _ID_CHARACTERS)} {defect.kind.replace('_', ' ')}", rings[0]
    for crack, lines in sheet.cracks:
        width_mm = crack.grade.width_graded_mm
        width = f" {drawing.subject.figures.of(width_mm, 'mm')}" if width_mm else ""
        yield shortened(crack.crack_id, _ID_CHARACTERS) + width, max(lines, key=len)


def _parts(size_m: Array, scale: int, most_mm: Array) -> Array:
    """Returns how many views across and down a size takes."""
    return np.maximum(np.ceil(size_m * 1000 / scale / most_mm), 1).astype(int)


def _parts_of(sheet: FaceSheet, scale: int, most_mm: Array) -> int:
    return int(_parts(np.ptp(_padded(sheet, (), scale / 1000), axis=0), scale, most_mm).prod())


def _fitting_scale(sheet: FaceSheet, scales: Sequence[int], most_mm: Array) -> int:
    fitting = (n for n in scales if _parts_of(sheet, n, most_mm) <= (_MOST_PARTS if n >= _CUT_FROM_SCALE else 1))
    return next(fitting, scales[-1])


def _roomy_scale(sheet: FaceSheet, labels: Sequence[tuple[str, Array]], scales: Sequence[int], most_mm: Array) -> int:
    """Returns the smallest of the scales, which are in rising order, at which the labels have room."""
    needed_mm2 = _ROOM_A_LABEL * sum(float(np.prod(label_size_mm(text))) for text, _ in labels)
    scale, *larger = reversed(scales)
    for next_scale in larger:
        has_room = np.ptp(_padded(sheet, labels, scale / 1000), axis=0).prod() * (1000 / scale) ** 2 >= needed_mm2
        if has_room or next_scale < _FINEST_FOR_LABELS or _parts_of(sheet, next_scale, most_mm) > _MOST_PARTS:
            break
        scale = next_scale
    return scale


def _padded(sheet: FaceSheet, labels: Sequence[tuple[str, Array]], mm_m: float) -> Array:
    """Returns a face's bounds with a margin, which beside a narrow one holds its longest label."""
    longest_mm = max((label_size_mm(text)[0] for text, _ in labels), default=0)
    lacking_mm = max(longest_mm + 2 - np.ptp(sheet.bounds[:, 0]) / mm_m / 2 - _PADDING_MM, 0)
    return sheet.bounds + mm_m * np.array([(-_PADDING_MM, -_PADDING_MM), (_PADDING_MM + lacking_mm, _PADDING_MM)])


def _guides(drawing: Drawing, sheet: FaceSheet, mm_m: float) -> list[Guide]:
    """Returns a face's guides. A shallow wall that lies between two round heights gets one at a finer figure."""
    inspection, units = drawing.subject.inspection, drawing.subject.figures.units
    found = guides(inspection, sheet, units, _GUIDES_APART_MM * mm_m)
    if all(guide.kind == "height" for guide in found):
        found += _distances(sheet, drawing.units_a_metre, mm_m)
    if sheet.face.kind == "wall" and all(guide.kind != "height" for guide in found):
        finer = guides(inspection, sheet, units, float(np.ptp(sheet.bounds[:, 1])) / 3)
        found += [guide for guide in finer if guide.kind == "height"][:1]
    return found


def _distances(sheet: FaceSheet, units_a_metre: float, mm_m: float) -> Iterator[Guide]:
    """Yields guides at round distances from a face's left end, by which a place is found where there is no axis."""
    (left, bottom), (right, top) = sheet.bounds
    step = round_number(2.5 * _GUIDES_APART_MM * mm_m * units_a_metre)
    for distance in np.arange(0, (right - left) * units_a_metre, step).round(6):
        x = left + distance / units_a_metre
        yield Guide("distance", f"{distance:,.10g}", np.array([(x, top), (x, bottom)]))


def _run_on(guide: Guide, bounds: Array) -> Guide:
    """Returns a guide that starts at the edge of the bounds, where its figure is."""
    start = guide.line[0] + unit(guide.line[0] - guide.line[1]) * norm(np.ptp(bounds, axis=0))
    within = shapely.get_coordinates(shapely.clip_by_rect(shapely.LineString([start, *guide.line]), *bounds.ravel()))
    return replace(guide, line=within) if len(within) > 1 else guide


def _draw(drawing: Drawing, pen: Pen, sheet: FaceSheet, found: Sequence[Guide]) -> None:
    drawing.draw_backdrop(pen, sheet, Affine.identity())
    for guide in found:
        pen.lines([guide.line], "HEIGHTS" if guide.kind == "height" else "STATIONS")
    pen.lines([edge for _, edges in sheet.members for edge in edges], "MEMBERS")
    pen.lines(sheet.axis, "AXIS")
    drawing.draw_findings(pen, sheet)


def _remark(drawing: Drawing, scale: int, found: Sequence[Guide]) -> str:
    kinds = [words for kind, words in _GUIDE_WORDS.items() if any(guide.kind == kind for guide in found)]
    figures = f"; {' and '.join(kinds)} in {drawing.subject.figures.unit('m')}" if kinds else ""
    return scale_in_words(scale, drawing.is_us) + figures


def _labelled_parts(
    whole: View, sheet: FaceSheet, labels: Sequence[tuple[str, Array]], most_mm: Array
) -> Iterator[View]:
    """Yields the parts by rows. Each is labelled on its own, so that no label is cut where two meet."""
    size_m = np.ptp(whole.bounds, axis=0)
    across, down = _parts(size_m, whole.scale, most_mm).tolist()
    lines = inked_lines(sheet) + [line for _, own in sheet.members for line in own if len(line) > 1] + [*sheet.axis]
    shapes = np.array([shapely.LineString(line) for line in lines], object)
    named = np.array([shapely.LineString(line) for _, line in labels], object)
    for n, (row, column) in enumerate(np.ndindex(down, across), 1):
        bounds = whole.bounds[0] + size_m / (across, down) * (np.array([(0, 0), (1, 1)]) + (column, down - 1 - row))
        window = shapely.box(*bounds.ravel())
        own = [
            (labels[i][0], inside)
            for i in np.flatnonzero(shapely.intersects(named, window)).tolist()
            if len(inside := labels[i][1][shapely.intersects_xy(window, *labels[i][1].T)])
        ]
        others = [lines[i] for i in np.flatnonzero(shapely.intersects(shapes, window)).tolist()]
        crowded = draw_labels(whole.pen, own, bounds, others, "LABELS")
        title = whole.title + f", part {n} of {across * down}" * (across * down > 1)
        remark = whole.remark + f"; no room for {counted(crowded, 'label')}" * bool(crowded)
        yield replace(whole, bounds=bounds, title=title, remark=remark)
