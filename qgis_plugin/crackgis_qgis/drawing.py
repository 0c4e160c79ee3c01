"""The map tool with which a missed crack is drawn."""

from __future__ import annotations

from typing import Any, Callable

from qgis.core import QgsPointXY, QgsWkbTypes
from qgis.gui import QgsMapCanvas, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor

HINT = "Click roughly along the crack, from tip to tip. Right-click to finish, or press Esc."


class DrawTool(QgsMapTool):
    def __init__(self, canvas: QgsMapCanvas, on_drawn: Callable[[list[QgsPointXY]], None]) -> None:
        super().__init__(canvas)
        self._on_drawn, self._before = on_drawn, canvas.mapTool()
        self._points: list[QgsPointXY] = []
        self._band = QgsRubberBand(canvas, QgsWkbTypes.GeometryType.LineGeometry)
        self._band.setColor(QColor(0, 230, 255))
        self._band.setWidth(2)
        self.setCursor(Qt.CursorShape.CrossCursor)
        canvas.setMapTool(self)
        canvas.setFocus()

    def canvasMoveEvent(self, event: Any) -> None:
        if self._points:
            self._band.movePoint(event.mapPoint())

    def canvasReleaseEvent(self, event: Any) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._points.append(event.mapPoint())
            self._band.addPoint(event.mapPoint())
            return
        points = self._points
        self._leave()
        if len(points) > 1:
            self._on_drawn(points)

    def keyPressEvent(self, event: Any) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._leave()

    def deactivate(self) -> None:
        self._points = []
        self._band.reset(QgsWkbTypes.GeometryType.LineGeometry)
        super().deactivate()

    def _leave(self) -> None:
        self.canvas().unsetMapTool(self)
        if self._before is not None and not isinstance(self._before, DrawTool):
            self.canvas().setMapTool(self._before)
