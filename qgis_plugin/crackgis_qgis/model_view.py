"""The survey in 3D: the engine's facets, each painted with its face's picture, from the furthest to the nearest."""

from __future__ import annotations

import base64
import math
from dataclasses import dataclass, field
from typing import Any, Collection, Mapping, Sequence

from qgis.PyQt.QtCore import QPointF, QRectF, Qt, pyqtSignal
from qgis.PyQt.QtGui import (
    QBrush,
    QColor,
    QImage,
    QPainter,
    QPainterPath,
    QPainterPathStroker,
    QPen,
    QPolygonF,
    QTransform,
)
from qgis.PyQt.QtWidgets import QApplication, QDialog, QWidget

from .widgets import button, column, plain_label, row

_VIEWS = {"Above": (-25.0, 35.0), "Side": (-15.0, 4.0), "Below": (-25.0, -35.0)}  # bearing and height, in degrees
_HINT = (
    "Drag to turn, right-drag to move, scroll to zoom. Click a crack to review it; double-click a face to lay it flat."
)
_BACKGROUND, _REVERSE = QColor(244, 246, 248), QColor(218, 222, 227)
_CHOSEN, _TINT = QColor(0, 230, 255), QColor(0, 170, 255, 90)
_DEGREES_A_PX = 0.4
_CLICK_PX = 6
_DARKEST = 110  # the opacity of the shade on a facet that is seen edge on

Vector = Sequence[float]


@dataclass
class _Facet:
    face_id: str
    plane: Sequence[Vector]  # its origin, and the steps for a metre of u and of v
    middle: Vector
    outline: QPainterPath
    picture: QBrush
    lines: list[tuple[str, QPen, QPainterPath]] = field(default_factory=list)
    areas: list[tuple[str, QColor, QPainterPath]] = field(default_factory=list)


class Model(QWidget):
    """The view is orthographic, so that a facet's picture needs only the affine transform that Qt is quick at."""

    clicked = pyqtSignal(str, str, str)  # the IDs of a face, and of any crack or defect there
    double_clicked = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.facets: list[_Facet] = []
        self.legend: list[tuple[str, QColor]] = []
        self.chosen = ""  # the ID of a crack or a defect
        self.tinted: Collection[str] = ()  # those of some faces
        self.bearing_deg, self.height_deg, self.px_a_metre, self.shift = 0.0, 0.0, 1.0, QPointF()
        self._length_deg, self._fitted = 0.0, True
        self._pointer, self._dragged = QPointF(), False
        self.setMinimumSize(320, 240)

    def load(self, reply: Mapping[str, Any]) -> None:
        brushes = []
        for picture in reply["pictures"]:
            a, b, c, d, e, f = picture["to_uv"]
            brushes.append(brush := QBrush(QImage.fromData(base64.b64decode(picture["jpeg"]))))
            brush.setTransform(QTransform(a, d, b, e, c, f))
        self.facets = []
        for each in reply["facets"]:
            (u, v), n = each["centre"], each["face"]
            middle = [origin + u * du + v * dv for origin, du, dv in zip(*each["plane"])]
            face_id = reply["pictures"][n]["face_id"]
            self.facets.append(_Facet(face_id, each["plane"], middle, _path(each["rings"]), brushes[n]))
        self._length_deg = reply["length_deg"]
        self.mark(reply)
        self.look_from("Above")

    def mark(self, reply: Mapping[str, Any]) -> None:
        for facet in self.facets:
            facet.lines, facet.areas = [], []
        for n, name, colour, lines in reply["lines"]:
            self.facets[n].lines.append((name, _pen(QColor(*colour), 2), _path(lines)))
        for n, name, colour, rings in reply["areas"]:
            self.facets[n].areas.append((name, QColor(*colour), _path(rings)))
        self.legend = [(words, QColor(*colour)) for words, colour in reply["legend"]]
        self.update()

    def look_from(self, side: str) -> None:
        """Shows the whole survey, with its length across the window."""
        self.bearing_deg, self.height_deg = self._length_deg + _VIEWS[side][0], _VIEWS[side][1]
        self._fit()

    def on_screen(self) -> list[tuple[_Facet, QTransform, float]]:
        """Returns the facets from the furthest, each with its transform, and how squarely its front is seen."""
        (rx, ry, _), (ux, uy, uz), (tx, ty, tz) = self._axes()
        scale, left, top = self.px_a_metre, self.width() / 2 + self.shift.x(), self.height() / 2 + self.shift.y()
        placed = []
        for facet in sorted(self.facets, key=lambda f: f.middle[0] * tx + f.middle[1] * ty + f.middle[2] * tz):
            (x0, y0), (xu, yu), (xv, yv) = ((x * rx + y * ry, x * ux + y * uy + z * uz) for x, y, z in facet.plane)
            move = QTransform(scale * xu, -scale * yu, scale * xv, -scale * yv, left + scale * x0, top - scale * y0)
            placed.append((facet, move, xu * yv - yu * xv))
        return placed

    def paintEvent(self, event: Any) -> None:
        painter, placed = QPainter(self), self.on_screen()
        painter.fillRect(self.rect(), _BACKGROUND)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, not self._dragged)
        # The backs of faces only give the outline of the structure, and must hide nothing that was photographed.
        for facet, move, facing in placed:
            if facing < 0:
                painter.setTransform(move)
                painter.fillPath(facet.outline, _REVERSE)
        for facet, move, facing in placed:
            if facing > 0:
                painter.setTransform(move)
                self._paint(painter, facet, min(facing, 1))
        painter.resetTransform()
        self._paint_legend(painter)
        painter.end()

    def resizeEvent(self, event: Any) -> None:
        if self._fitted:
            self._fit()

    def mousePressEvent(self, event: Any) -> None:
        self._pointer, self._dragged = QPointF(event.pos()), False

    def mouseMoveEvent(self, event: Any) -> None:
        step = QPointF(event.pos()) - self._pointer
        if not self._dragged and step.manhattanLength() < QApplication.startDragDistance() / 2:
            return
        self._pointer, self._dragged, self._fitted = QPointF(event.pos()), True, False
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.bearing_deg -= _DEGREES_A_PX * step.x()
            self.height_deg = max(-90.0, min(90.0, self.height_deg + _DEGREES_A_PX * step.y()))
        else:
            self.shift += step
        self.update()

    def mouseReleaseEvent(self, event: Any) -> None:
        is_click = not self._dragged and event.button() == Qt.MouseButton.LeftButton
        if is_click and (found := self._under(QPointF(event.pos()))):
            self.clicked.emit(*found)
        self._dragged = False
        self.update()

    def mouseDoubleClickEvent(self, event: Any) -> None:
        if found := self._under(QPointF(event.pos())):
            self.double_clicked.emit(found[0])

    def wheelEvent(self, event: Any) -> None:
        factor, about = 1.2 ** (event.angleDelta().y() / 120), event.position() - QRectF(self.rect()).center()
        self.px_a_metre, self.shift, self._fitted = (
            self.px_a_metre * factor,
            about + (self.shift - about) * factor,
            False,
        )
        self.update()

    def _axes(self) -> tuple[Vector, Vector, Vector]:
        """Returns the world's directions to the right of the screen, up it, and towards the viewer."""
        turn, rise = math.radians(self.bearing_deg), math.radians(self.height_deg)
        x, y = math.cos(turn), math.sin(turn)
        up, level = math.sin(rise), math.cos(rise)
        return (x, y, 0.0), (-y * up, x * up, level), (y * level, -x * level, up)

    def _fit(self) -> None:
        self.px_a_metre, self.shift, self._fitted, box = 1.0, QPointF(), True, QRectF()
        for facet, move, _ in self.on_screen():
            box = box.united(move.mapRect(facet.outline.boundingRect()))
        if box.width() and box.height():
            self.px_a_metre = 0.92 * min(self.width() / box.width(), self.height() / box.height())
            self.shift = (QRectF(self.rect()).center() - box.center()) * self.px_a_metre
        self.update()

    def _paint(self, painter: QPainter, facet: _Facet, facing: float) -> None:
        painter.fillPath(facet.outline, facet.picture)
        painter.fillPath(facet.outline, QColor(0, 0, 0, round(_DARKEST * (1 - facing))))
        if facet.face_id in self.tinted:
            painter.fillPath(facet.outline, _TINT)
        for name, colour, area in facet.areas:
            painter.fillPath(area, _CHOSEN if name == self.chosen else colour)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, not self._dragged)
        for name, pen, line in facet.lines:
            painter.strokePath(line, _pen(_CHOSEN, 4) if name == self.chosen else pen)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)  # which would show the seams between facets

    def _paint_legend(self, painter: QPainter) -> None:
        line_px = self.fontMetrics().height() + 2
        painter.setPen(QColor(40, 44, 48))
        if not self.facets:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, "Loading…")
        widest_px = max((self.fontMetrics().horizontalAdvance(words) for words, _ in self.legend), default=0)
        painter.fillRect(0, 0, widest_px + 42, len(self.legend) * line_px + 16, _BACKGROUND)
        for n, (words, colour) in enumerate(self.legend):
            painter.fillRect(10, 10 + n * line_px + line_px // 2 - 2, 18, 4, colour)
            painter.drawText(34, 10 + n * line_px, 300, line_px, Qt.AlignmentFlag.AlignVCenter, words)

    def _under(self, spot: QPointF) -> tuple[str, str, str] | None:
        """Returns the IDs of the nearest face at a place in the window, and of any crack and defect there."""
        for facet, move, facing in reversed(self.on_screen()):
            if facing > 0 and move.map(facet.outline).contains(spot):
                stroker = QPainterPathStroker()
                stroker.setWidth(2 * _CLICK_PX)
                cracks = (name for name, _, line in facet.lines if stroker.createStroke(move.map(line)).contains(spot))
                defects = (name for name, _, area in facet.areas if move.map(area).contains(spot))
                return facet.face_id, next(cracks, ""), next(defects, "")
        return None


class ModelView(QDialog):
    def __init__(self, title: str, parent: QWidget) -> None:
        super().__init__(parent)
        self.model, self.hint = Model(), plain_label(_HINT)
        self.sides = {side: button(side, lambda s=side: self.model.look_from(s)) for side in _VIEWS}  # type: ignore[misc]
        for each in self.sides.values():
            each.setAutoDefault(False)
        top = row(*self.sides.values(), self.hint)
        top.setStretchFactor(self.hint, 1)
        whole = column(top, self.model, margin=8)
        whole.setStretchFactor(self.model, 1)
        self.setLayout(whole)
        self.setWindowTitle(f"{title}: 3D")
        self.resize(860, 600)

    def say(self, words: str) -> None:
        self.hint.setText(words or _HINT)


def _path(lines: Sequence[Sequence[Vector]]) -> QPainterPath:
    path = QPainterPath()
    for line in lines:
        path.addPolygon(QPolygonF([QPointF(*point) for point in line]))
    return path


def _pen(colour: QColor, width_px: float) -> QPen:
    pen = QPen(colour, width_px)
    pen.setCosmetic(True)
    return pen
