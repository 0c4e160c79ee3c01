"""The page that writes the report, the exports and the print layout."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import QgsVectorLayer
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QCheckBox, QFileDialog, QWidget

from . import engine
from .editor import Editor
from .particulars_form import ParticularsForm, UnassessedForm
from .print_layout import print_layout
from .store import Store, loaded, opened
from .widgets import button, column, row

_KINDS = {
    "pdf": ("Report (PDF)…", "The report to sign, with the client's page first."),
    "dxf": ("Drawing…", "A DXF of every face at true scale, on sheets with a title block."),
    "xlsx": ("Excel…", "A sheet for each table, with the quantities to file."),
    "glb": ("3D…", "A GLB of the faces with their pictures and cracks, for any glTF viewer."),
    "html": ("HTML…", "The same report, for a browser."),
    "csv": ("CSV…", "One row for each crack."),
    "geojson": ("GeoJSON…", "The cracks in WGS 84."),
}
_BUTTONS_ACROSS = 3
_REPORTS = (".pdf", ".html")


class HandoverPage(QWidget):
    def __init__(self, iface: Any, editor: Editor) -> None:
        super().__init__()
        self.iface, self.editor, self.activity = iface, editor, editor.activity
        self.particulars, self.unassessed = ParticularsForm(editor), UnassessedForm(editor)
        self.us_units, self.open_report = QCheckBox("Inches and feet"), QCheckBox("Open the report")
        self.open_report.setChecked(True)
        self.buttons = {kind: button(text, partial(self._ask, kind), tip) for kind, (text, tip) in _KINDS.items()}
        self.buttons["pdf"].setStyleSheet("font-weight: bold")
        self.layout_button = button(
            "Print layout", self.make_layout, "An A3 plan with legend and scale, to edit in QGIS."
        )
        writers = [*self.buttons.values(), self.layout_button]
        rows = [row(*writers[start : start + _BUTTONS_ACROSS]) for start in range(0, len(writers), _BUTTONS_ACROSS)]
        options = row(self.us_units, self.open_report, None)
        self.setLayout(column(self.particulars, self.unassessed, None, options, *rows, margin=8))
        self.open(None, None)

    def open(self, store: Store | None, layer: QgsVectorLayer | None) -> None:
        self.store, self.layer = store, layer
        is_survey = bool(store and store.is_survey)
        self.setEnabled(store is not None)
        self.particulars.refill()
        self.unassessed.refill()
        self.particulars.setVisible(store is None or is_survey)  # a result of Compare has its last survey's
        for kind in ("dxf", "glb"):
            self.buttons[kind].setEnabled(is_survey)

    def write(self, path: Path) -> None:
        source, is_report = opened(self.store).path, path.suffix.lower() in _REPORTS
        if any(layer.isModified() for layer in (opened(self.layer), *loaded(source, "defects"))):
            self.activity.say("A layer has unsaved edits. Save them first, or they would be left out.", "")
            return
        self.particulars.save()
        self.unassessed.save()
        self.editor.channel.finish()
        options: dict[str, object] = {"output": path, "overwrite": True}
        options["units"] = "us" if self.us_units.isChecked() else "metric"
        options["decimal-comma"] = not is_report and self.locale().decimalPoint() == ","

        def done(_: object) -> None:
            self.activity.say(f"Wrote {path}.")
            if is_report and self.open_report.isChecked():
                QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))

        command = "report" if is_report else "export"
        self.activity.start(
            "Writing", lambda job: engine.call(command, [source], options, lambda _: None, job.isCanceled), done
        )

    def make_layout(self) -> None:
        title = self.particulars.fields["structure_name"].text() or opened(self.store).path.stem
        self.iface.openLayoutDesigner(print_layout(opened(self.store), self.layer, title))

    def _ask(self, kind: str) -> None:
        dialog = QFileDialog(self, _KINDS[kind][0], str(opened(self.store).path.with_suffix(f".{kind}")), f"*.{kind}")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(kind)  # so that the dialog asks about the very file that would be replaced
        if dialog.exec():
            self.write(Path(dialog.selectedFiles()[0]))
