"""Small pieces that the pages share."""

from __future__ import annotations

import html
from typing import Any, Callable, Sequence

from qgis.core import QgsApplication, QgsCoordinateReferenceSystem
from qgis.gui import QgsDoubleSpinBox, QgsFileWidget, QgsProjectionSelectionWidget
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtWidgets import (
    QAbstractItemView,
    QBoxLayout,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QPushButton,
    QToolButton,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
)


def row(*items: Any) -> QBoxLayout:
    """Widgets and layouts; None stretches."""
    return _filled(QHBoxLayout(), items)


def column(*items: Any, margin: int = 0) -> QBoxLayout:
    layout = _filled(QVBoxLayout(), items)
    layout.setContentsMargins(*[margin] * 4)
    return layout


def _filled(layout: QBoxLayout, items: Sequence[Any]) -> QBoxLayout:
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def form(*rows: tuple[str, Any]) -> QFormLayout:
    layout = QFormLayout()
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for label, field in rows:
        layout.addRow(label, field)
    return layout


def button(text: str, action: Callable[[], Any], tip: str = "", main: bool = False) -> QPushButton:
    result = QPushButton(text)
    result.clicked.connect(lambda *_: action())
    result.setToolTip(tip)
    if main:
        result.setStyleSheet("font-weight: bold; padding: 6px 14px")
    return result


def plain_label(text: str = "") -> QLabel:
    """Names and notes are the user's, and must not be read as HTML."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label


def chooser(mode: str, hint: str, kinds: str = "") -> QgsFileWidget:
    """`mode` is GetFile, GetDirectory or SaveFile."""
    widget = QgsFileWidget()
    widget.setStorageMode(getattr(QgsFileWidget.StorageMode, mode))
    widget.setFilter(kinds)
    widget.setConfirmOverwrite(False)
    widget.lineEdit().setPlaceholderText(hint)
    return widget


def tool_button(tip: str, action: Callable[[], Any], icon: str = "", text: str = "") -> QToolButton:
    """Returns a small button with one of QGIS's own icons, or with a word."""
    result = QToolButton()
    result.setIcon(QgsApplication.getThemeIcon(f"/{icon}.svg")) if icon else result.setText(text)
    result.setToolTip(tip)
    result.setAccessibleName(tip)
    result.clicked.connect(lambda *_: action())
    return result


def narrow(widget: QPushButton) -> QPushButton:
    """Lets a button be narrower than the style would have it, so that several fit in a row of the panel."""
    widget.setMinimumWidth(widget.fontMetrics().horizontalAdvance(widget.text()) + 12)
    return widget


def choices(combo: QComboBox, pairs: Sequence[tuple[str, Any]], chosen: Any = None) -> QComboBox:
    combo.blockSignals(True)
    combo.clear()
    for text, value in pairs:
        combo.addItem(text, value)
    if chosen is not None:
        combo.setCurrentIndex(max(combo.findData(chosen), 0))
    combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo.setMinimumContentsLength(6)
    combo.blockSignals(False)
    return combo


class Table(QTreeWidget):
    """Each row has a key. `keys` has what the keyboard's do, ahead of QGIS's own shortcuts such as S for snapping."""

    def __init__(self, *headings: str) -> None:
        super().__init__()
        self.keys: dict[Any, Callable[[], Any]] = {}
        self._control_keys: dict[Any, Callable[[], Any]] = {}
        self.setHeaderLabels(headings)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAlternatingRowColors(True)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.header().setStretchLastSection(False)  # which would keep its first width, and overflow
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.header().setDefaultAlignment(Qt.AlignmentFlag.AlignCenter)

    def set_headings(self, headings: Sequence[str], tips: Sequence[str] = ()) -> None:
        """Gives it other columns. Each is as wide as it needs to be, and the first takes the rest."""
        self.setColumnCount(len(headings))
        self.setHeaderLabels(headings)
        for i, tip in enumerate(tips):
            self.headerItem().setToolTip(i, html.escape(tip))
        self.header().setMinimumSectionSize(self.fontMetrics().horizontalAdvance("000.00"))
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)

    def add(self, cells: Sequence[object], key: object = None, after: Any = None) -> QTreeWidgetItem:
        item = QTreeWidgetItem(self) if after is None else QTreeWidgetItem(self, after)
        item.setData(0, Qt.ItemDataRole.UserRole, key)
        self.rewrite(item, cells)
        return item

    def rewrite(self, item: QTreeWidgetItem, cells: Sequence[object]) -> None:
        for i, cell in enumerate(cells):
            item.setText(i, "" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else str(cell))
            item.setTextAlignment(i, Qt.AlignmentFlag.AlignCenter)

    def key(self) -> Any:
        return self.currentItem().data(0, Qt.ItemDataRole.UserRole) if self.currentItem() else None

    def items_by_key(self) -> dict[Any, QTreeWidgetItem]:
        items = map(self.topLevelItem, range(self.topLevelItemCount()))
        return {item.data(0, Qt.ItemDataRole.UserRole): item for item in items}

    def select(self, key: object) -> None:
        if (item := self.items_by_key().get(key)) is not None:
            self.setCurrentItem(item)

    def undoes(self, undo: Callable[[], Any], redo: Callable[[], Any]) -> None:
        self._control_keys = {Qt.Key.Key_Z: undo, Qt.Key.Key_Y: redo}

    def event(self, event: Any) -> bool:
        if event.type() in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            held = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier  # which a Mac's arrows have
            keys = self._control_keys if held == Qt.KeyboardModifier.ControlModifier else {} if held else self.keys
            if event.key() in keys:
                event.accept()
                if event.type() == QEvent.Type.KeyPress:
                    keys[event.key()]()
                return True
        return super().event(event)


def crs_chooser(unset: str) -> QgsProjectionSelectionWidget:
    widget = QgsProjectionSelectionWidget()
    widget.setOptionVisible(QgsProjectionSelectionWidget.CrsOption.CrsNotSet, True)
    widget.setNotSetText(unset)
    widget.setCrs(QgsCoordinateReferenceSystem())
    return widget


def amount(unit: str, unset: str, decimals: int = 2) -> QgsDoubleSpinBox:
    """Returns a field for a number above zero, which reads `unset` until one is given."""
    widget = QgsDoubleSpinBox()
    widget.setRange(0, 10_000)
    widget.setDecimals(decimals)
    widget.setSuffix(f" {unit}")
    widget.setSpecialValueText(unset)
    return widget
