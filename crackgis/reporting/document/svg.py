"""Draws a figure in millimetres, with y downwards, as SVG that both writers can show."""

import base64
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.reporting.document.blocks import Colour, Picture, Text, hexadecimal
from crackgis.text import printable

INK, QUIET, WHITE = (28, 34, 38), (86, 96, 105), (255, 255, 255)
TEXT_MM = 2.4
_CHARACTER_WIDTH = 0.6  # of the text's size, which is enough for digits and capitals
_STEPS_A_MM = 20


def text_size_mm(text: str, size_mm: float = TEXT_MM) -> tuple[float, float]:
    """Returns a width and a height that the text fits into."""
    return _CHARACTER_WIDTH * size_mm * len(text) + 0.4, 1.1 * size_mm


class Figure:
    def __init__(self, width_mm: float, height_mm: float) -> None:
        self.width_mm = width_mm
        self._root = Element(
            "svg",
            {
                "xmlns": "http://www.w3.org/2000/svg",
                "viewBox": f"0 0 {width_mm:.2f} {height_mm:.2f}",
                "font-family": "FiraGO, 'Segoe UI', Arial, sans-serif",
                "stroke-linejoin": "round",
                "stroke-linecap": "round",
            },
        )

    def image(self, jpeg: bytes, corner_mm: Array, size_mm: Array) -> None:
        place = dict(zip(("x", "y", "width", "height"), (f"{n:.2f}" for n in (*corner_mm, *size_mm)), strict=True))
        uri = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
        SubElement(self._root, "image", place | {"href": uri, "preserveAspectRatio": "none"})

    def lines(self, lines: Iterable[Array], colour: Colour = INK, pen_mm: float = 0.2, dashes: str = "none") -> None:
        """`dashes` lists the lengths of the dashes and of the gaps between them."""
        if path := "".join(map(_path, lines)):
            pen = {"stroke": hexadecimal(colour), "stroke-width": f"{pen_mm:g}", "stroke-dasharray": dashes}
            SubElement(self._root, "path", {"d": path, "fill": "none"} | pen)

    def area(self, rings: Iterable[Array], colour: Colour, opacity: float = 1.0) -> None:
        if path := "".join(_path(ring) + "Z" for ring in rings):
            fill = {"fill": hexadecimal(colour), "fill-opacity": f"{opacity:g}", "fill-rule": "evenodd"}
            SubElement(self._root, "path", {"d": path} | fill)

    def text(
        self,
        text: str,
        at_mm: Iterable[float],
        anchor: str = "start",
        colour: Colour = INK,
        size_mm: float = TEXT_MM,
        on_white: bool = False,
    ) -> None:
        """Writes one line. `at_mm` is at its start, middle or end, as `anchor` says, and half way up it."""
        x, y = at_mm
        if on_white:
            width, height = text_size_mm(text, size_mm)
            left = x - width * {"start": 0, "middle": 0.5, "end": 1}[anchor]
            self.area([box((left, y - height / 2), (width, height))], WHITE, 0.8)
        style = {"font-size": f"{size_mm:g}", "text-anchor": anchor, "fill": hexadecimal(colour)}
        SubElement(self._root, "text", {"x": f"{x:.2f}", "y": f"{y + 0.35 * size_mm:.2f}"} | style).text = printable(
            text
        )

    def picture(self, description: str, title: str | None = None, caption: Text | None = None) -> Picture:
        return Picture(tostring(self._root, "unicode").encode(), "svg", description, self.width_mm, title, caption)


def box(corner: Iterable[float], size: Iterable[float]) -> Array:
    """Returns the closed ring of an upright rectangle."""
    return np.array([*corner]) + np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * np.array([*size])


def _path(points: Array) -> str:
    steps = np.rint(np.asarray(points) * _STEPS_A_MM)
    kept = (steps[np.append(True, np.diff(steps, axis=0).any(axis=1))] / _STEPS_A_MM).tolist()
    return "M" + " ".join(f"{x:g} {y:g}" for x, y in kept * (2 if len(kept) == 1 else 1))
