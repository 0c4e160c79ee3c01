"""A crack's photo with its outline, and its width along it."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Sequence

from qgis.PyQt.QtCore import QPointF, QRect, QRectF, QSize, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QImage, QImageReader, QPainter, QPen, QPolygonF
from qgis.PyQt.QtWidgets import QSizePolicy, QWidget

Line = Sequence[Sequence[float]]
_LONGEST_PX = 1400
_ARROW_PX = 28


class Picture(QWidget):
    """Holding the mouse on it hides the outline. As one of several, it has an arrow at each side."""

    turned = pyqtSignal(int)  # by one, forward or back

    def __init__(self, least_height: int) -> None:
        super().__init__()
        self.image, self.caption, self._bare = QImage(), "", False
        self.lines: list[Line] = []
        self.pages = ""  # such as "2 of 6"
        self.setMinimumHeight(least_height)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_jpeg(self, jpeg: Any, caption: str) -> None:
        self.image, self.lines, self.caption = QImage.fromData(jpeg) if jpeg else QImage(), [], caption
        self.count_pages(0, 1)

    def count_pages(self, index: int, count: int) -> None:
        self.pages = f"{index + 1} of {count}" if count > 1 else ""
        self.update()

    def show_photo(self, path: Path, lines: Sequence[Line]) -> bool:
        """The part round the lines. The photo is not turned by its EXIF, since the lines are in its stored pixels."""
        reader = QImageReader(str(path))
        reader.setAutoTransform(False)
        box = QPolygonF([QPointF(*point) for line in lines for point in line]).boundingRect()
        aspect = self.width() / max(self.height(), 1)
        width = max(box.width(), box.height() * aspect, 200) * 1.2
        clip = QRect(0, 0, int(width), int(width / aspect))
        clip.moveCenter(box.center().toPoint())
        clip &= QRect(0, 0, reader.size().width(), reader.size().height())
        shrink = min(_LONGEST_PX / max(clip.width(), clip.height(), 1), 1)
        reader.setClipRect(clip)
        reader.setScaledSize(QSize(round(clip.width() * shrink), round(clip.height() * shrink)))
        self.image, self.caption = reader.read(), path.name
        self.lines = [
            [((x + 0.5 - clip.x()) * shrink, (y + 0.5 - clip.y()) * shrink) for x, y in line] for line in lines
        ]
        self.update()
        return not self.image.isNull()

    def mousePressEvent(self, event: Any) -> None:
        for step, area in self._arrows().items():
            if area.contains(event.pos()):
                self.turned.emit(step)
                return
        self._bare = True
        self.update()

    def mouseReleaseEvent(self, event: Any) -> None:
        self._bare = False
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        painter.fillRect(self.rect(), QColor(45, 48, 52))
        if not self.image.isNull():
            scale = min(self.width() / self.image.width(), self.height() / self.image.height())
            area = QRectF(0, 0, scale * self.image.width(), scale * self.image.height())
            area.moveCenter(QRectF(self.rect()).center())
            painter.drawImage(area, self.image)
            # Two lines beside the crack, so that the crack itself stays in view.
            painter.setPen(QPen(QColor(0, 230, 255, 210), 1))
            for line in () if self._bare else self.lines:
                for side in (-6, 6):
                    painter.drawPolyline(_beside([(area.x() + scale * x, area.y() + scale * y) for x, y in line], side))
        painter.setPen(QColor("white"))
        if caption := ", ".join(filter(None, (self.caption, self.pages))):
            words = painter.boundingRect(self.rect().adjusted(5, 3, -5, -3), Qt.AlignmentFlag.AlignBottom, caption)
            painter.fillRect(words.adjusted(-5, -2, 5, 3), QColor(0, 0, 0, 150))
            painter.drawText(words, Qt.AlignmentFlag.AlignBottom, caption)
        painter.setPen(QPen(QColor("white"), 2))
        for step, arrow in self._arrows().items():
            painter.fillRect(arrow, QColor(0, 0, 0, 150))
            corners = [QPointF(-3 * step, -7), QPointF(4 * step, 0), QPointF(-3 * step, 7)]
            painter.drawPolyline(QPolygonF(corners).translated(QRectF(arrow).center()))
        painter.end()

    def _arrows(self) -> dict[int, QRect]:
        lefts = {-1: 0, 1: self.width() - _ARROW_PX} if self.pages else {}
        return {step: QRect(x, self.height() // 2 - _ARROW_PX, _ARROW_PX, 2 * _ARROW_PX) for step, x in lefts.items()}


def _beside(line: Line, offset_px: float) -> QPolygonF:
    points = []
    for i, (x, y) in enumerate(line):
        (x0, y0), (x1, y1) = line[max(i - 4, 0)], line[min(i + 4, len(line) - 1)]
        length = math.hypot(x1 - x0, y1 - y0) or 1
        points.append(QPointF(x - offset_px * (y1 - y0) / length, y + offset_px * (x1 - x0) / length))
    return QPolygonF(points)


class WidthPlot(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.widths_mm: list[float] = []
        self.length_m = 0.0
        self.setFixedHeight(74)

    def show_widths(self, widths_mm: list[float], length_m: float) -> None:
        self.widths_mm, self.length_m = widths_mm, length_m
        self.update()

    def paintEvent(self, event: Any) -> None:
        if not self.widths_mm:
            return
        painter, text_px = QPainter(self), self.fontMetrics().height()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        top_mm = (
            math.ceil(2 * max(self.widths_mm)) / 2
            if max(self.widths_mm) > 0.4
            else math.ceil(10 * max(self.widths_mm)) / 10
        )
        area = QRectF(self.rect()).adjusted(
            self.fontMetrics().horizontalAdvance("0.0 mm") + 8, text_px / 2, -2, -text_px - 2
        )
        step = area.width() / max(len(self.widths_mm) - 1, 1)
        curve = [
            QPointF(area.x() + i * step, area.bottom() - area.height() * w / (top_mm or 1))
            for i, w in enumerate(self.widths_mm)
        ]
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(43, 131, 186, 70))
        painter.drawPolygon(QPolygonF([area.bottomLeft(), *curve, area.bottomRight()]))
        painter.setPen(QPen(QColor(43, 131, 186), 1.5))
        painter.drawPolyline(QPolygonF(curve))
        painter.setPen(self.palette().windowText().color())
        right = Qt.AlignmentFlag.AlignRight
        for y, words in ((area.top(), f"{top_mm:g} mm"), (area.bottom(), "0")):
            painter.drawText(QRectF(0, y - text_px / 2, area.x() - 5, text_px), right, words)
        below = QRectF(area.x(), area.bottom() + 2, area.width(), text_px)
        painter.drawText(below, Qt.AlignmentFlag.AlignLeft, "Width along the crack")
        painter.drawText(below, right, f"{self.length_m:.2f} m")
        painter.end()
