"""One drawing while it is made: its units, its layers, its pictures, and how damage is drawn in it."""

import re
from typing import Any

import cv2
import ezdxf.filemanagement
import numpy as np
import shapely
from affine import Affine
from ezdxf import units
from ezdxf.colors import rgb2int
from ezdxf.entities.image import ImageDef

from crackgis.geometry.grids import apply_affine
from crackgis.reporting.dxf.pen import FONTS, Pen, rings_of
from crackgis.reporting.face_sheets import FaceSheet
from crackgis.reporting.report.wording import Subject
from crackgis.reporting.units import Units, in_units
from crackgis.store.styles import severity_levels

ON_MAP = "MAP_"  # before the name of each layer of the plan, so that the faces' layers hold each crack once
DEFECT_HATCH_DEG, UNSEARCHED_HATCH_DEG = (45, 135), (45,)
_INK, _GREY, _PALE, _GREEN = 7, 8, 253, 94  # CAD's numbers; the first is black on paper and white on a dark screen
_LAYERS = {  # each one's colour, and its pen in hundredths of a millimetre
    "IMAGE": (_GREY, 0),
    "FACE_OUTLINE": (_INK, 25),
    "FACE_TITLE": (_INK, 25),
    "NOT_SEARCHED": (_GREY, 9),
    "MEMBERS": (_GREEN, 25),
    "AXIS": (_INK, 25),
    "STATIONS": (_PALE, 9),
    "HEIGHTS": (_PALE, 9),
    "GRID": (_PALE, 9),
    "DEFECTS": (_INK, 35),
    "LABELS": (_INK, 13),
    "LABELS_CROWDED": (_INK, 13),
    "SHEET": (_INK, 18),
    "VIEWPORTS": (_PALE, 0),
}
_PENS_BY_LEVEL = (25, 30, 35, 50, 70)  # so that the states can be told apart in black and white
_CENTRE_LINE_MM = (6, -1, 0.8, -1)  # dashes and gaps
_FADE_PERCENT = 50
_JPEG_QUALITY = 85
_OUTLINE_PX = 1.5  # to which the outline that clips a picture is simplified


class Drawing:
    def __init__(self, subject: Subject, picture_folder: str) -> None:
        self.subject, self.is_us = subject, subject.figures.units is Units.US
        self.units_a_metre = in_units("m", subject.figures.units)[0]
        self.paper_units_a_mm = in_units("mm", subject.figures.units)[0]
        self.document = ezdxf.filemanagement.new("R2013", units=units.FT if self.is_us else units.M)
        self.pictures: dict[str, bytes] = {}  # by their paths from the drawing's folder
        self._picture_folder, self._levels = picture_folder, severity_levels(subject.inspection.standard)
        self._definitions: dict[str, ImageDef] = {}
        for name, font in FONTS.items():
            self.document.styles.add(name, font=font)
        dashes = np.array(_CENTRE_LINE_MM) * self.paper_units_a_mm
        self.document.linetypes.add("AXIS", [float(np.abs(dashes).sum()), *dashes.tolist()])
        for name, value in (("$PSLTSCALE", 1), ("$LWDISPLAY", 1), ("$MEASUREMENT", int(not self.is_us))):
            self.document.header[name] = value
        self.document.set_raster_variables(frame=0, quality=1, units="ft" if self.is_us else "m")
        for name in _LAYERS:
            self.layer(name)
        self.document.layers.get("VIEWPORTS").dxf.plot = 0
        self.document.layers.get("LABELS_CROWDED").off()

    def layer(self, name: str) -> str:
        """Returns the name of one of `_LAYERS`, or of its like on the plan, after adding it if need be."""
        if name not in self.document.layers:
            colour, pen = _LAYERS[plain := name.removeprefix(ON_MAP)]
            linetype = "AXIS" if plain == "AXIS" else "Continuous"
            self.document.layers.add(name, color=colour, lineweight=pen, linetype=linetype)
        return name

    def look_of(self, severity: int | None) -> dict[str, Any]:
        """Returns the colour and the pen of a state."""
        pen = _PENS_BY_LEVEL[0 if severity is None else self._levels.get(severity, 0)]
        return {"true_color": rgb2int(self.subject.colour(severity)), "lineweight": pen}

    def picture(self, name: str, content: bytes, size_px: tuple[int, int]) -> ImageDef:
        """Returns the definition of a picture, which is to be saved beside the drawing since a DXF can hold none."""
        path = f"{self._picture_folder}/{name}"
        self.pictures[path] = content
        self._definitions[name] = self.document.add_image_def(path, size_px, name.rpartition(".")[0])
        return self._definitions[name]

    def draw_backdrop(self, pen: Pen, sheet: FaceSheet, to_own: Affine, prefix: str = "") -> None:
        """Lays a face's picture within its outline, faded so that the lines read. `to_own` is from its sheet."""
        to_sheet, name = sheet.to_sheet @ sheet.face.thumbnail_to_uv, _word(sheet.face.face_id) + ".jpg"
        outline_px = shapely.transform(sheet.outline, lambda xy: apply_affine(~to_sheet, xy)).simplify(_OUTLINE_PX)
        if name not in self._definitions:
            rgb = sheet.face.thumbnail
            inside = np.zeros(rgb.shape[:2], np.uint8)
            cv2.fillPoly(inside, [ring.astype(np.int32) for ring in rings_of(outline_px)], 1)
            bgr = np.where(inside[..., None], rgb[..., ::-1], np.uint8(255))
            jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
            self.picture(name, jpeg, (rgb.shape[1], rgb.shape[0]))
        # A picture is clipped by one ring. Its holes, and the gaps between its parts, are white.
        rings = rings_of(outline_px if outline_px.geom_type == "Polygon" else outline_px.convex_hull)
        if rings:
            whole = to_own @ to_sheet
            layer, within = self.layer(prefix + "IMAGE"), apply_affine(whole, rings[0])
            pen.image(self._definitions[name], whole, layer, within, _FADE_PERCENT)

    def draw_findings(self, pen: Pen, sheet: FaceSheet, prefix: str = "") -> None:
        """Draws a face's outline, what was not searched, its defects and its cracks, with the worst on top."""
        unsearched = rings_of(sheet.unsearched)
        pen.hatch(unsearched, self.layer(prefix + "NOT_SEARCHED"), UNSEARCHED_HATCH_DEG)
        pen.lines(unsearched, prefix + "NOT_SEARCHED", close=True)
        pen.lines(rings_of(sheet.outline), self.layer(prefix + "FACE_OUTLINE"), close=True)
        for defect, closed in sheet.defects:
            rings, severity = [ring[:-1] for ring in closed], self.subject.severity_of(defect)
            pen.hatch(rings, self._state_layer(prefix + "DEFECT_", severity), DEFECT_HATCH_DEG, lineweight=13)
            pen.lines(rings, self.layer(prefix + "DEFECTS"), close=True, **self.look_of(severity))
        for crack, lines in reversed(sheet.cracks):
            pen.lines(lines, self._state_layer(prefix + "CRACK_", crack.grade.severity, str(crack.grade.severity_name)))

    def _state_layer(self, prefix: str, severity: int | None, state: str | None = None) -> str:
        name = prefix + (_word(state or self.subject.grade(severity).text) or str(severity))
        if name not in self.document.layers:
            self.document.layers.add(name, **self.look_of(severity))
        return name


def _word(text: str) -> str:
    """Returns text as part of the name of a layer or a file."""
    return re.sub(r"\W+", "_", text).strip("_").upper()[:60]
