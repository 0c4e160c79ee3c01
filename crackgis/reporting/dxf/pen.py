"""Draws lines, hatching, text and images in one space of a DXF, with sizes given as they will be on paper."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import shapely
from affine import Affine
from ezdxf.entities.image import Image, ImageDef
from ezdxf.enums import TextEntityAlignment
from ezdxf.layouts.layout import Layout

from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import apply_affine
from crackgis.text import printable

TEXT_MM = 2.0  # the height of a capital
FONTS = {"CRACKGIS": "arial.ttf", "CRACKGIS_BOLD": "arialbd.ttf"}
_ALIGNMENTS = {"centre": TextEntityAlignment.CENTER, "right": TextEntityAlignment.RIGHT}
# In heights of a capital, and enough for the wider fonts that stand in where there is no Arial.
_WIDTHS = {**dict.fromkeys(" .,:;'|!ijlI/", 0.45), **dict.fromkeys("()-ftr", 0.58), **dict.fromkeys("mwMW%@…", 1.36)}
_USUAL_WIDTH, _CAPITAL_WIDTH, _EAST_ASIAN_WIDTH, _BOLD_WIDER = 0.88, 1.0, 1.45, 1.13
_MOST_CHARACTERS = 250  # older programs read no longer a line
_CODE_STARTS = re.compile(r"%(?=[%<])|\^|\\(?=[A-Za-z~\\{}])")

Align = Literal["left", "centre", "right"]


def text_width_mm(text: str, height_mm: float = TEXT_MM, bold: bool = False) -> float:
    """Returns a width that one line of text fits into."""
    return height_mm * (_BOLD_WIDER if bold else 1) * sum(map(_width, _as_text(text)))


def fitted(text: str, width_mm: float, height_mm: float = TEXT_MM, bold: bool = False) -> str:
    """Returns one line of text, cut short with an ellipsis if it would be wider."""
    line = " ".join(text.split())[:_MOST_CHARACTERS]
    while line not in ("", "…") and text_width_mm(line, height_mm, bold) > width_mm + 1e-6:
        line = line.removesuffix("…")[:-1].rstrip() + "…"
    return line


def wrapped(text: str, width_mm: float, most_lines: int, height_mm: float = TEXT_MM, bold: bool = False) -> list[str]:
    """Breaks text between its words, and cuts short what the last line cannot hold."""
    lines: list[str] = []
    for word in text.split():
        if lines and (len(lines) == most_lines or text_width_mm(f"{lines[-1]} {word}", height_mm, bold) <= width_mm):
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return [fitted(line, width_mm, height_mm, bold) for line in lines]


def rings_of(area: shapely.Geometry) -> list[Array]:
    """Returns the rings of any polygons in a geometry, each without its closing vertex."""
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(area)))
    return [shapely.get_coordinates(ring)[:-1] for ring in rings if not ring.is_empty]


@dataclass(frozen=True, eq=False)
class Pen:
    """Takes points in a unit of its own: metres on a face, or millimetres on a sheet."""

    space: Layout
    origin: Array  # where its (0, 0) is in the space
    factor: float  # of the space's units in one of its own
    mm: float = 1.0  # how long a millimetre of paper is in its own unit

    def at(self, points: Iterable[Any]) -> Array:
        return self.origin + self.factor * np.asarray(points, float)

    def showing(self, point_m: Array, at_mm: Array, scale: int) -> "Pen":
        """Returns a pen for this sheet that takes metres at a scale, with the point in the given place."""
        mm_a_metre = 1000 / scale
        origin = self.at(at_mm - point_m * mm_a_metre)
        return replace(self, origin=origin, factor=self.factor * mm_a_metre, mm=1 / mm_a_metre)

    def lines(self, lines: Iterable[Any], layer: str, close: bool = False, **attributes: Any) -> None:
        attributes |= {"layer": layer}
        for line in lines:
            drawn = self.space.add_lwpolyline((), close=close, dxfattribs=attributes)
            # All at once, with no widths or bulges: a vertex at a time is ten times slower.
            drawn.lwpoints.extend(np.column_stack([self.at(line), np.zeros((len(line), 3))]))

    def box(self, bounds: Any, layer: str, **attributes: Any) -> None:
        self.lines(rings_of(shapely.box(*np.ravel(bounds))), layer, close=True, **attributes)

    def hatch(self, rings: list[Array], layer: str, angles_deg: tuple[float, ...] = (), **attributes: Any) -> None:
        """Fills the rings with lines at these angles, or without any solidly."""
        if not rings:
            return
        hatch = self.space.add_hatch(color=256, dxfattribs={"layer": layer} | attributes)  # 256 is the layer's colour
        for ring in rings:
            hatch.paths.add_polyline_path(self.at(ring).tolist())
        if angles_deg:
            # A pattern that starts millions of units away is drawn unevenly.
            start, apart = tuple(self.at(rings[0][0])), 1.2 * self.mm * self.factor
            steps = (apart * np.array([-np.sin(angle), np.cos(angle)]) for angle in np.radians(angles_deg))
            families = [[angle, start, tuple(step), []] for angle, step in zip(angles_deg, steps, strict=True)]
            hatch.set_pattern_fill("CRACKGIS", color=256, pattern_type=2, definition=families)

    def text(
        self,
        text: str,
        at: Iterable[float],
        layer: str,
        height_mm: float = TEXT_MM,
        align: Align = "left",
        bold: bool = False,
    ) -> None:
        """Writes one line, with `at` on its baseline."""
        if not (line := _as_text(text)):
            return
        place, style = tuple(self.at(at)), "CRACKGIS_BOLD" if bold else "CRACKGIS"
        attributes = {"layer": layer, "insert": place, "style": style}
        written = self.space.add_text(line, height=height_mm * self.mm * self.factor, dxfattribs=attributes)
        if align != "left":
            written.set_placement(place, align=_ALIGNMENTS[align])

    def image(
        self, picture: ImageDef, to_own: Affine, layer: str, within: Array | None = None, fade_percent: int = 0
    ) -> None:
        """Lays a picture where `to_own` takes its pixel corners, and shows only what is `within` a ring."""
        height_px = picture.dxf.image_size.y
        corner, right, up = self.at(apply_affine(to_own, np.array([(0, 0), (1, 0), (0, -1)]) + (0, height_px)))
        image = self.space.add_image(picture, tuple(corner), (1, 1), dxfattribs={"layer": layer, "fade": fade_percent})
        image.dxf.u_pixel, image.dxf.v_pixel = tuple(right - corner), tuple(up - corner)
        image.set_flag_state(Image.USE_TRANSPARENCY, True)
        if within is not None:
            image.set_boundary_path((apply_affine(~to_own, within) - 0.5).tolist())  # from the first pixel's middle


def _as_text(text: str) -> str:
    """Returns one line, in which a space breaks up each of CAD's codes: %%d, %<field>%, ^J, \\P and \\U+00B0."""
    return _CODE_STARTS.sub(r"\g<0> ", " ".join(printable(text).split()))[:_MOST_CHARACTERS]


def _width(character: str) -> float:
    if not character.isascii() and unicodedata.east_asian_width(character) in "WF":
        return _EAST_ASIAN_WIDTH
    return _WIDTHS.get(character, _CAPITAL_WIDTH if character.isupper() else _USUAL_WIDTH)
