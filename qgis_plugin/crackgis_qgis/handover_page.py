"""The page that writes the report, the exports and the print layout."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsVectorLayer
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QWidget

from . import engine
from .activity import Activity
from .print_layout import print_layout
from .store import Store, loaded, opened
from .widgets import button, column, form, plain_label, row

_KINDS = {
    "html": ("Report…", "Maps, quantities, the worst cracks and a signature block. Print it to PDF from the browser."),
    "dxf": ("CAD (DXF)…", "Every face at true scale, with a layer for each grade."),
    "csv": ("Table (CSV)…", "One row for each crack, for a spreadsheet."),
    "xlsx": ("Excel…", "A sheet for each table, with the quantities of the elements."),
    "glb": ("3D (GLB)…", "The faces with their pictures and cracks, for any glTF viewer."),
    "geojson": ("GeoJSON…", "The cracks in WGS 84."),
}


class HandoverPage(QWidget):
    def __init__(self, iface: Any, activity: Activity) -> None:
        super().__init__()
        self.iface, self.activity = iface, activity
        self.title, self.open_report = QLineEdit(), QCheckBox("Open the report when it is written")
        self.open_report.setChecked(True)
        self.us_units = QCheckBox("Inches and feet")
        self.buttons = {kind: button(text, lambda k=kind: self._ask(k)) for kind, (text, _) in _KINDS.items()}  # type: ignore[misc]
        self.layout_button = button("Print layout", self.make_layout)
        rows = [(each, _KINDS[kind][1]) for kind, each in self.buttons.items()]
        rows.append((self.layout_button, "An A3 plan with legend and scale, to edit in QGIS."))
        for each, _ in rows:
            each.setFixedWidth(self.fontMetrics().horizontalAdvance("Table (CSV)…") + 36)
        lines = [row(each, plain_label(words)) for each, words in rows]
        layout = column(form(("Structure", self.title)), *lines, self.us_units, self.open_report, None, margin=8)
        layout.setSpacing(12)
        self.setLayout(layout)
        self.open(None, None)

    def open(self, store: Store | None, layer: QgsVectorLayer | None) -> None:
        self.store, self.layer = store, layer
        self.setEnabled(store is not None)
        self.title.setText(store.path.stem if store else "")
        for kind in ("dxf", "glb"):
            self.buttons[kind].setEnabled(bool(store and store.is_survey))

    def write(self, path: Path) -> None:
        source, is_report = opened(self.store).path, path.suffix.lower() == ".html"
        if any(layer.isModified() for layer in (opened(self.layer), *loaded(source, "defects"))):
            self.activity.say("A layer has unsaved edits. Save them first, or they would be left out.", "")
            return
        options: dict[str, object] = {"output": path, "overwrite": True}
        options["units"] = "us" if self.us_units.isChecked() else "metric"
        options.update(
            {"title": self.title.text()} if is_report else {"decimal-comma": self.locale().decimalPoint() == ","}
        )

        def done(_: object) -> None:
            self.activity.say(f"Wrote {path}.")
            if is_report and self.open_report.isChecked():
                QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))

        command = "report" if is_report else "export"
        self.activity.start(
            "Writing", lambda job: engine.call(command, [source], options, lambda _: None, job.isCanceled), done
        )

    def make_layout(self) -> None:
        self.iface.openLayoutDesigner(print_layout(opened(self.store), self.layer, self.title.text()))

    def _ask(self, kind: str) -> None:
        dialog = QFileDialog(self, _KINDS[kind][0], str(opened(self.store).path.with_suffix(f".{kind}")), f"*.{kind}")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(kind)  # so that the dialog asks about the very file that would be replaced
        if dialog.exec():
            self.write(Path(dialog.selectedFiles()[0]))
