"""The map tool with which points, lines and outlines are clicked."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from qgis.core import QgsPointXY, QgsWkbTypes
from qgis.gui import QgsMapCanvas, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor


class Figure(NamedTuple):
    """What is to be clicked. Without a number of `clicks`, a right click ends it."""

    hint: str
    clicks: int | None = None
    closed: bool = False
    in_plan: bool = False  # it is drawn on the map alone, and not on walls


class DrawTool(QgsMapTool):
    """It calls `on_end` with the points, which are none if the user gave up or took another tool."""

    def __init__(self, canvas: QgsMapCanvas, figure: Figure, on_end: Callable[[list[QgsPointXY]], None]) -> None:
        super().__init__(canvas)
        self._figure, self._before, self._in_use = figure, canvas.mapTool(), True
        self._on_end: Callable[[list[QgsPointXY]], None] | None = on_end
        self._points: list[QgsPointXY] = []
        shapes = QgsWkbTypes.GeometryType
        self._band = QgsRubberBand(canvas, shapes.PolygonGeometry if figure.closed else shapes.LineGeometry)
        self._band.setStrokeColor(QColor(0, 230, 255))
        self._band.setFillColor(QColor(0, 230, 255, 50))
        self._band.setWidth(2)
        self.setCursor(Qt.CursorShape.CrossCursor)
        canvas.setMapTool(self)

    def canvasMoveEvent(self, event: Any) -> None:
        if self._points:
            self._band.movePoint(event.mapPoint())

    def canvasReleaseEvent(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._points.append(event.mapPoint())
            self._band.addPoint(event.mapPoint())
            if len(self._points) == self._figure.clicks:
                self._end(self._points)
        elif event.button() == Qt.MouseButton.RightButton:
            self._end([] if self._figure.clicks else self._points)

    def keyPressEvent(self, event: Any) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._end([])

    def deactivate(self) -> None:
        super().deactivate()
        self._in_use = False  # the user has chosen another
        self._end([])

    def leave(self) -> None:
        """Gives the canvas its earlier tool back, and tells nobody."""
        self._on_end = None
        if self._band is not None:
            self.canvas().scene().removeItem(self._band)
            self._band = None
        if self._in_use:
            self.canvas().unsetMapTool(self)
            if self._before is not None:
                self.canvas().setMapTool(self._before)

    def _end(self, points: list[QgsPointXY]) -> None:
        if self._on_end is not None:
            self._on_end(points)
