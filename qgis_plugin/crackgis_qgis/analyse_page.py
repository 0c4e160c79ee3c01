"""The page that runs a flight or an orthomosaic through the engine."""

from __future__ import annotations

import re
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Callable

from qgis.core import QgsMapLayerProxyModel
from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsDoubleSpinBox, QgsMapLayerComboBox, QgsProjectionSelectionWidget
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QLineEdit, QPlainTextEdit, QWidget

from . import engine
from .activity import Activity, Job
from .marking import Marking
from .process import Failure
from .store import Store, loaded, quoted
from .widgets import amount, button, choices, chooser, column, crs_chooser, form, row

STANDARDS = [
    (f"{title}, {material}", name + suffix)
    for title, name in (("AASHTO", "aashto"), ("JTG/T H21", "jtg-h21"), ("MLIT", "mlit"), ("Eurocode 2", "eurocode2"))
    for material, suffix in (("reinforced", ""), ("prestressed", "-prestressed"))
]
_DEVICES = [("A GPU if it works", ""), ("CPU", "cpu"), ("NVIDIA GPU", "cuda"), ("Apple GPU", "mps")]
_SCALE_OPTIONS = ("distance", "control", "scale-bars", "gsd")
_CHECK_OPTIONS = (*_SCALE_OPTIONS, "poses", "surface", "face", "focal-35mm", "input-crs", "standard")


def free_name(path: Path) -> Path:
    """A file that is there may be open, and replacing an open GeoPackage corrupts it."""
    stem = re.sub(r" \(\d+\)$", "", path.stem)
    return (
        path
        if not path.exists()
        else next(p for n in count(2) if not (p := path.with_name(f"{stem} ({n}).gpkg")).exists())
    )


class AnalysePage(QWidget):
    mapped = pyqtSignal(str)
    wants_setup = pyqtSignal()

    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity = activity
        self.photos = chooser("GetDirectory", "the flight's folder")
        self.orthomosaic = QgsMapLayerComboBox()
        self.orthomosaic.setFilters(QgsMapLayerProxyModel.Filter.RasterLayer)
        self.orthomosaic.setExcludedProviders(["wms", "wcs", "arcgismapserver"])
        self.orthomosaic.setAllowEmptyLayer(True)
        self.orthomosaic.setLayer(None)
        self.output = chooser("SaveFile", "beside the input", "GeoPackage (*.gpkg)")
        self.standard = choices(QComboBox(), [("As before, or else AASHTO", ""), *STANDARDS, ("From a file…", None)])
        self.standard.activated.connect(self._pick_standard)
        self.distance = amount("m", "from the photos")
        self.marking: Marking | None = None
        self._on_findings: Callable[[Any], None] | None = None
        self.mark_button = button("Mark a scale…", self.mark, "Click scale bars or control points on the photos")
        faces = [("From the photos", ""), *((kind.capitalize(), kind) for kind in ("deck", "wall", "soffit"))]
        date = QLineEdit()
        date.setPlaceholderText("YYYY-MM-DD, or from the photos")
        # By the engine's option: the control's label, and the control.
        self.options: dict[str, tuple[str, Any]] = {
            "standard": ("Standard", self.standard),
            "bridge": ("Bridge", chooser("GetFile", "axis and elements")),
            "previous": (
                "Previous survey",
                chooser("GetFile", "to compare with; its edits carry on", "GeoPackage (*.gpkg)"),
            ),
            "poses": ("Poses", chooser("GetFile", "from other software")),
            "surface": ("Surface", chooser("GetFile", "a DSM or a mesh")),
            "distance": ("Distance", self.distance),
            "control": ("Control points", chooser("GetFile", "gcp_list.txt, or mark them")),
            "scale-bars": ("Scale bars", chooser("GetFile", "a table, or mark them")),
            "gsd": ("Pixel size", amount("mm", "for square-on pictures", 3)),
            "face": ("Face", choices(QComboBox(), faces)),
            "focal-35mm": ("Focal length", amount("mm, as for 35 mm", "from the photos", 1)),
            "date": ("Date", date),
            "input-crs": ("Input CRS", crs_chooser("the input's own")),
            "crs": ("Output CRS", crs_chooser("automatic")),
            "model": ("Model", chooser("GetFile", "the default", "Model (*.safetensors)")),
            "device": ("Device", choices(QComboBox(), _DEVICES)),
        }
        self.more = QgsCollapsibleGroupBoxBasic("More options")
        others = form(*(each for name, each in self.options.items() if name != "previous"))
        self.more.setLayout(column(others, row(None, button("Set up engine…", self.wants_setup.emit)), margin=8))
        self.more.setCollapsed(True)
        self.findings = QPlainTextEdit()
        self.findings.setReadOnly(True)
        self.findings.setMinimumHeight(150)
        self.findings.setPlaceholderText("What the check and the analysis find is shown here.")
        self.analyse_button = button("Analyse", self.analyse, "Check the flight, then map its cracks", main=True)
        self.check_button = button("Check only", self.check, "Judge the photos without searching them")
        inputs = form(
            ("Photos", self.photos),
            ("Orthomosaic", self.orthomosaic),
            self.options["previous"],
            ("Save as", self.output),
        )
        self.setLayout(
            column(
                inputs,
                self.more,
                row(self.check_button, self.mark_button, None, self.analyse_button),
                self.findings,
                margin=8,
            )
        )
        activity.failed.connect(self._point_at_control)

    def analyse(self) -> None:
        def start(inputs: list[Path]) -> None:
            beside = inputs[0].with_name(f"{inputs[0].stem} cracks.gpkg")
            wanted = Path(self.output.filePath() or beside).resolve()
            wanted = wanted if wanted.suffix.lower() == ".gpkg" else wanted.with_name(wanted.name + ".gpkg")
            output = free_name(wanted)
            earlier = self._same_survey(wanted, inputs[0]) if output != wanted else None
            options = {**self._values(), "output": output, "overwrite": earlier is not None}
            self._run("Analysing", "map", inputs, options, lambda summary: self.mapped.emit(summary["output"]), earlier)

        self._with_inputs(start)

    def check(self, on_findings: Callable[[Any], None] | None = None) -> None:
        options = {name: value for name, value in self._values().items() if name in _CHECK_OPTIONS}
        self._on_findings = on_findings
        self._with_inputs(lambda inputs: self._run("Checking", "check", inputs, options, lambda result: None, None))

    def mark(self) -> None:
        def use(marking: Marking, *files: str) -> None:
            for name, path, own in zip(("control", "scale-bars"), files, (marking.control_file, marking.bars_file)):
                if path or self.options[name][1].filePath() == str(own):
                    self.options[name][1].setFilePath(path)

        def start(inputs: list[Path]) -> None:
            if self.marking is not None and self.marking.isVisible():
                self.marking.raise_()
                return
            self.marking = Marking(inputs[0], Path(self.output.filePath() or inputs[0]).parent, self.check, self)
            self.marking.saved.connect(partial(use, self.marking))
            self.marking.show()

        self._with_inputs(start)

    def use_model(self, path: str, findings: str) -> None:
        self.options["model"][1].setFilePath(path)
        self.more.setCollapsed(False)
        self.findings.setPlainText(findings)

    def _with_inputs(self, start: Callable[[list[Path]], None]) -> None:
        raster = self.orthomosaic.currentLayer()
        inputs = [Path(path).resolve() for path in (self.photos.filePath(), raster and raster.source()) if path]
        try:
            if not inputs:
                raise Failure("Choose a folder under Photos, or a loaded raster under Orthomosaic.")
            start(inputs)
        except Failure as failure:
            self.activity.fail(failure)

    def _same_survey(self, wanted: Path, source: Path) -> Store | None:
        """Returns the latest earlier run from this very path. The engine says whether it is of the same survey."""
        runs = [path for path in wanted.parent.glob("*.gpkg") if free_name(path) == free_name(wanted)]
        for path in sorted(runs, key=lambda path: -path.stat().st_mtime):
            try:
                store = Store(path)
                sources = store.sql("SELECT photo_folder FROM survey UNION SELECT image FROM faces")
            except Failure:
                continue
            if source in (store.beside(name) for (name,) in sources):
                if any(layer.isModified() for name in ("cracks", "defects") for layer in loaded(store.path, name)):
                    raise Failure(f"{path.name} has unsaved edits. Save them first, so that the new run keeps them.")
                return store
        return None

    def _run(
        self,
        title: str,
        command: str,
        inputs: list[Path],
        options: dict[str, Any],
        on_done: Callable[[Any], None],
        earlier: Store | None,
    ) -> None:
        def work(job: Job) -> dict[str, Any]:
            progress = engine.Progress()

            def follow(event: dict[str, Any]) -> None:
                if event["event"] == "progress":
                    job.report(progress.after(event), event["stage"])
                elif "text" in event:
                    job.told.emit(event)

            def call() -> dict[str, Any]:
                return engine.call(command, inputs, {**options, "progress": "json"}, follow, job.isCanceled)

            if earlier is None:
                return call()
            try:
                earlier.sql(f"VACUUM INTO {quoted(options['output'])}")
                return call()
            except BaseException as error:
                options["output"].unlink(missing_ok=True)  # only our copy, which nothing has opened
                if not (isinstance(error, Failure) and error.kind == "AnotherSurvey"):
                    raise
            return call()  # the card has been used again, and its earlier survey keeps its reviews

        if self.activity.job is None:
            self.findings.clear()
            for _, control in self.options.values():
                control.setStyleSheet("")
        self.activity.start(title, work, on_done, self._tell)

    def _tell(self, event: dict[str, Any]) -> None:
        if event["event"] == "check" and self._on_findings is not None:
            self._on_findings(event)
            self._on_findings = None
        words = self._in_our_words(event.get("findings") or event["text"])
        self.findings.setPlainText(re.sub(r" {2,}", "  ", words).strip() + "\n\n" + self.findings.toPlainText())

    def _values(self) -> dict[str, Any]:
        readers = {
            QComboBox: QComboBox.currentData,
            QgsDoubleSpinBox: QgsDoubleSpinBox.value,
            QLineEdit: QLineEdit.text,
            QgsProjectionSelectionWidget: lambda control: engine.crs_text(control.crs()),
        }
        return {name: readers.get(type(c), lambda c: c.filePath())(c) for name, (_, c) in self.options.items()}

    def _in_our_words(self, message: str) -> str:
        def control(found: re.Match[str]) -> str:
            return f"“{self.options[found[1]][0]}”" if found[1] in self.options else found[0]

        return re.sub(r"--([a-z0-9-]+)(?: METRES| YYYY-MM-DD| EPSG:CODE| FILE| MM)?", control, message)

    def _point_at_control(self, failure: Failure) -> None:
        if self.marking is not None and self.marking.isVisible():
            self.marking.message.setText(self._in_our_words(failure.message))
        if not self.isVisible():
            return
        if failure.option in self.options:
            control = self.options[failure.option][1]
            self.more.setCollapsed(False)
            control.setStyleSheet("background: #fdecea; color: #611a15")
            control.setFocus()
        advice = " Or choose another place under “Save as”." if failure.option == "output" else ""
        advice += " Or press “Mark a scale…”, and click it on the photos." if failure.option in _SCALE_OPTIONS else ""
        self.activity.say(self._in_our_words(failure.message) + advice, failure.details)

    def _pick_standard(self) -> None:
        if self.standard.currentData() is None:
            path = QFileDialog.getOpenFileName(self, "Standard", "", "Standard (*.toml)")[0]
            if path:
                self.standard.insertItem(0, Path(path).name, path)
            self.standard.setCurrentIndex(0)
