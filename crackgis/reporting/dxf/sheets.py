"""The sheets in paper space: where views go on them, and each one's frame, legend and title block."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import shapely
from affine import Affine
from ezdxf.entities.image import ImageDef
from PIL import Image

from crackgis.geometry.arrays import Array
from crackgis.records.review import ReviewState
from crackgis.reporting.dxf.drawing import DEFECT_HATCH_DEG, UNSEARCHED_HATCH_DEG, Drawing
from crackgis.reporting.dxf.pen import Pen, fitted, rings_of, wrapped
from crackgis.reporting.dxf.views import View, scale_in_words
from crackgis.reporting.report.logo import logo_picture
from crackgis.reporting.summary import NOTHING_SEARCHED
from crackgis.reporting.totals import totals_by_severity
from crackgis.reporting.units import round_number
from crackgis.text import counted
from crackgis.views.coverage import typical_mm

_A3_MM, _ANSI_B_MM = (420.0, 297.0), (431.8, 279.4)
_BINDING_MM, _MARGIN_MM, _INSET_MM = 20.0, 10.0, 5.0
_STRIP_MM = 40.0  # along the bottom, for the legend, the notes and the title block
_LEGEND_MM, _BLOCK_MM, _LOGO_MM = 104.0, 160.0, 44.0
_BETWEEN_VIEWS_MM = np.array([8.0, 5.0])
_ROUND_A_VIEW_MM = np.array([36.0, 16.0])  # for its figures, its north arrow and its caption
_MOST_VIEWS = 60  # AutoCAD shows 64 viewports at once
_SMALL_MM, _ROW_MM, _LEGEND_ROWS = 1.7, 4.4, 7
_SCALE_BAR_MM = 70.0
_FRAME_PEN = 50


@dataclass
class _Sheet:
    pen: Pen
    title: str
    views: list[View] = field(default_factory=list)

    @property
    def scales(self) -> set[int]:
        return {view.scale for view in self.views}

    @property
    def contents(self) -> str:
        """The elements that it shows, or else its title."""
        return ", ".join(dict.fromkeys(view.element for view in self.views if view.element)) or self.title


class Sheets:
    """A3 sheets, or in US units 11 by 17 inches. All places on them are in millimetres."""

    def __init__(self, drawing: Drawing) -> None:
        self.drawing, self.paper_mm = drawing, np.array(_ANSI_B_MM if drawing.is_us else _A3_MM)
        self.frame = np.array([(_BINDING_MM, _MARGIN_MM), self.paper_mm - _MARGIN_MM])
        self.room = self.frame + [(_INSET_MM, _STRIP_MM + _INSET_MM), (-_INSET_MM, -_INSET_MM)]
        self._sheets: list[_Sheet] = []

    @property
    def largest_view_mm(self) -> Array:
        return np.ptp(self.room, axis=0) - _ROUND_A_VIEW_MM

    def add(self, title: str) -> Pen:
        """Starts a sheet, and returns the pen that draws on it."""
        is_us, layout = self.drawing.is_us, self.drawing.document.layouts.new(f"{len(self._sheets) + 1} {title}")
        unit, name = ("inch", "ANSI_full_bleed_B") if is_us else ("mm", "ISO_full_bleed_A3")
        factor = self.drawing.paper_units_a_mm
        layout.page_setup(tuple(self.paper_mm * factor), (0, 0, 0, 0), unit, scale=(1, 1), name=name)
        self._sheets.append(_Sheet(Pen(layout, np.zeros(2), factor), title))
        return self._sheets[-1].pen

    def show(self, title: str, views: Iterable[View]) -> None:
        """Lays views out in rows, in their order, on as many new sheets as they need."""
        (left, bottom), (right, top) = self.room
        pen, x, y, row_mm, count = None, left, top, 0.0, 0
        for view in views:
            width_mm, height_mm = view.size_mm
            if x > left and x + width_mm > right:
                x, y, row_mm = left, y - row_mm - _BETWEEN_VIEWS_MM[1], 0.0
            if pen is None or (count and y - height_mm < bottom) or count == _MOST_VIEWS:
                pen, x, y, row_mm, count = self.add(title), left, top, 0.0, 0
            view.place(pen, np.array([x, y]))
            self._sheets[-1].views.append(view)
            x, row_mm, count = x + width_mm + _BETWEEN_VIEWS_MM[0], max(row_mm, height_mm), count + 1

    def finish(self, name: str, scraps: int) -> None:
        """Frames and numbers the sheets. `name` is the structure's, and `scraps` counts the faces on no sheet."""
        logo, notes, layouts = self._logo(), list(self._notes(scraps)), self.drawing.document.layouts
        (left, bottom), (right, _) = self.frame
        notes_left, notes_right, top = left + _LEGEND_MM, right - _BLOCK_MM, bottom + _STRIP_MM
        lines = [line for note in notes for line in wrapped(note, notes_right - notes_left - 6, 3, _SMALL_MM)]
        severities = {*self.drawing.subject.inspection.standard.table.labels, *totals_by_severity(self.drawing.subject)}
        for number, sheet in enumerate(self._sheets, 1):
            pen = sheet.pen
            pen.box(self.frame, "SHEET", lineweight=_FRAME_PEN)
            rules = [[(left, top), (right, top)], *([(x, bottom), (x, top)] for x in (notes_left, notes_right))]
            pen.lines(rules, "SHEET", lineweight=_FRAME_PEN)
            self._draw_legend(pen, np.array([left + 3, top - 4.5]), severities)
            pen.text("Notes", (notes_left + 3, top - 4.5), "SHEET", bold=True)
            for n, line in enumerate(lines):
                pen.text(line, (notes_left + 3, top - 8.3 - 3 * n), "SHEET", _SMALL_MM)
            if len(sheet.scales) == 1:
                self._draw_scale_bar(pen, np.array([notes_left + 4, bottom + 2]), *sheet.scales)
            self._draw_title_block(sheet, number, name, logo)
        layouts.set_active_layout(self._sheets[0].pen.space.name)
        layouts.delete("Layout1")
        for number, sheet in enumerate(self._sheets, 1):
            sheet.pen.space.dxf.taborder = number

    def _notes(self, scraps: int) -> Iterator[str]:
        subject = self.drawing.subject
        inspection, figures = subject.inspection, subject.figures
        yield "Faces are drawn flat and as seen from outside, so an underside is mirrored against a plan."
        yield f"A label gives a crack's number and the width that sets its state under {inspection.standard.name}."
        if len(searched := inspection.searched):
            finest = figures.of(typical_mm(searched)[1], "mm")
            yield f"Cracks finer than about {finest} may have been missed."
            yield "Nothing is known of any surface that the survey did not see."
        else:
            yield NOTHING_SEARCHED
        if scraps:
            yield f"Only in model space: {counted(scraps, 'small face')} on which nothing was found."
        if unreviewed := sum(crack.review.state is ReviewState.UNREVIEWED for crack in subject.cracks):
            yield f"Not yet reviewed: {unreviewed:,} of {counted(len(subject.cracks), 'crack')}, found by software."
        if inspection.height_datum:
            yield fitted(f"Heights: {inspection.height_datum}.", 150)

    def _draw_legend(self, pen: Pen, start: Array, severities: set[int | None]) -> None:
        drawing, subject = self.drawing, self.drawing.subject
        stroke, patch = np.array([(0, 1), (9, 1)]), np.array([(0, -0.4), (9, -0.4), (9, 2.4), (0, 2.4)])
        pen.text("Legend", start, "SHEET", bold=True)
        worst_first = sorted(severities, key=lambda each: 1 if each is None else -each)
        step_mm = _ROW_MM * min(_LEGEND_ROWS / len(worst_first), 1)  # a user's own standard may have many grades
        for n, severity in enumerate(worst_first, 1):
            at = start - (0, step_mm * n)
            pen.lines([at + stroke], "SHEET", **drawing.look_of(severity))
            pen.text(fitted(subject.grade(severity).text, 28, _SMALL_MM), at + (11, 0.15), "SHEET", _SMALL_MM)
        bridge = subject.inspection.bridge
        others = {
            "DEFECTS": subject.defects and "Other defect, in its state's colour",
            "NOT_SEARCHED": "Seen, but not searched",
            "FACE_OUTLINE": "Edge of what was seen",
            "MEMBERS": bridge.elements and "Member",
            "AXIS": bridge.axis is not None and "Axis",
            "STATIONS": "Distance or height" if bridge.axis is None else "Station, offset or height",
        }
        for n, (layer, words) in enumerate(((layer, words) for layer, words in others.items() if words), 1):
            at = start + (42, -_ROW_MM * n)
            if angles_deg := {"DEFECTS": DEFECT_HATCH_DEG, "NOT_SEARCHED": UNSEARCHED_HATCH_DEG}.get(layer):
                pen.hatch([at + patch], layer, angles_deg, lineweight=9)
            pen.lines([at + (patch if angles_deg else stroke)], layer, close=bool(angles_deg))
            pen.text(str(words), at + (11, 0.15), "SHEET", _SMALL_MM)

    def _draw_scale_bar(self, pen: Pen, start: Array, scale: int) -> None:
        """Draws a bar that stays true when the sheet is printed at another size."""
        mm_a_unit = 1000 / scale / self.drawing.units_a_metre
        length = round_number(_SCALE_BAR_MM / mm_a_unit)
        end = start + (length * mm_a_unit, 1.2)
        pen.box([start, end], "SHEET")
        pen.hatch(rings_of(shapely.box(*start, (start[0] + end[0]) / 2, end[1])), "SHEET")
        pen.text(f"{length:,g} {self.drawing.subject.figures.unit('m')}", (end[0] + 1.5, start[1]), "SHEET", _SMALL_MM)

    def _draw_title_block(self, sheet: _Sheet, number: int, name: str, logo: ImageDef | None) -> None:
        inspection, pen, is_us = self.drawing.subject.inspection, sheet.pen, self.drawing.is_us
        given, right, top = inspection.particulars, self.frame[1, 0], self.frame[0, 1] + _STRIP_MM
        scales = [scale_in_words(scale, is_us) for scale in sheet.scales]
        scale = "As shown" if len(scales) > 1 else scales[0] if scales else "–"
        paper, beside_logo = "11 × 17 in" if is_us else "A3", _BLOCK_MM - (_LOGO_MM if logo else 0)
        rows: list[list[tuple[str, object, float]]] = [  # each cell's caption, its text and its width
            [("Structure", name, beside_logo - 36), ("Structure number", given.structure_number, 36)],
            [("Client", given.client, beside_logo)],
            [
                ("Inspector", given.inspector, 64),
                ("Date of survey", inspection.date, 30),
                ("Checked by, and date", "", 66),
            ],
            [
                ("Crack survey drawing", sheet.contents, 94),
                (f"Scale at {paper}", scale, 42),
                ("Sheet", f"{number} of {len(self._sheets)}", 24),
            ],
        ]
        height_mm = _STRIP_MM / len(rows)
        for n, cells in enumerate(rows):
            x, y = right - _BLOCK_MM, top - height_mm * (n + 1)
            for caption, value, width_mm in cells:
                is_name = caption == "Structure"
                text, room_mm = str(value or ""), width_mm - 3
                # A long entry is written smaller before it is cut short.
                sizes_mm = (3.2, 2.5, 2.0) if is_name else (2.5, 2.0)
                size_mm = next((mm for mm in sizes_mm if fitted(text, room_mm, mm, is_name) == text), sizes_mm[-1])
                pen.box([x, y, x + width_mm, y + height_mm], "SHEET")
                pen.text(caption, (x + 1.5, y + height_mm - 2.8), "SHEET", 1.5)
                pen.text(fitted(text, room_mm, size_mm, is_name), (x + 1.5, y + 2), "SHEET", size_mm, bold=is_name)
                x += width_mm
        if logo is not None:
            size_px, box_mm = np.array(logo.dxf.image_size.vec2), np.array([_LOGO_MM, 2 * height_mm])
            pixel_mm = float(((box_mm - 4) / size_px).min())
            corner = (right, top) - box_mm / 2 + size_px * pixel_mm * (-0.5, 0.5)
            pen.image(logo, Affine.translation(*corner) @ Affine.scale(pixel_mm, -pixel_mm), "SHEET")

    def _logo(self) -> ImageDef | None:
        inspection = self.drawing.subject.inspection
        if not inspection.particulars.logo:
            return None
        png = logo_picture(inspection.particulars.logo, f"{inspection.path}: in particulars, the logo").content
        return self.drawing.picture("logo.png", png, Image.open(io.BytesIO(png)).size)
