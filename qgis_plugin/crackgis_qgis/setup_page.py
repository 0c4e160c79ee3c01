"""The page that installs the engine, or points at one."""

from __future__ import annotations

from pathlib import Path

from qgis.gui import QgsCollapsibleGroupBoxBasic
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QWidget

from . import engine
from .activity import Activity
from .installer import Installation, Request, carried_wheel, has_nvidia_gpu, proxy_variables
from .widgets import button, chooser, column, form, plain_label, row

_WORDS = (
    "crackgis does its work in an engine that runs beside QGIS. Installing it downloads about 400 MB of packages, "
    "once. It needs no admin rights, and your photos never leave this computer."
)


class SetupPage(QWidget):
    done = pyqtSignal()

    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity = activity
        self.wheel = chooser("GetFile", "the one that the plugin carries", "Wheel (*.whl)")
        self.offline = chooser("GetDirectory", "to install without a network")
        self.existing = chooser("GetFile", "the program called crackgis")
        gpu = " and use the NVIDIA GPU (about 3 GB)" if has_nvidia_gpu() else ""
        self.torch = QCheckBox(f"Add torch, to learn from reviews{gpu}")
        self.torch.setChecked(engine.has_torch())  # so that an upgrade keeps it
        self.install_button = button("Install the engine", self.install, main=True)
        self.use_button = button("Use this engine", self.use_existing)
        self.back_button = button("Back", self.done.emit)
        other = QgsCollapsibleGroupBoxBasic("Other ways")
        sources = form(
            ("Engine's wheel", self.wheel), ("Folder of wheels", self.offline), ("Installed engine", self.existing)
        )
        other.setLayout(column(sources, row(None, self.use_button), margin=8))
        other.setCollapsed(True)
        self.setLayout(
            column(
                plain_label(_WORDS), self.torch, row(self.back_button, None, self.install_button), other, None, margin=8
            )
        )

    def install(self) -> None:
        folder = Path(self.offline.filePath()) if self.offline.filePath() else None
        request = Request(
            Path(self.wheel.filePath() or carried_wheel() or ""), folder, self.torch.isChecked(), proxy_variables()
        )
        self.activity.start(
            "Installing", lambda job: Installation(request, job.report, job.isCanceled).run(), self._ready
        )

    def use_existing(self) -> None:
        path = self.existing.filePath()
        self.activity.start("Trying the engine", lambda job: engine.adopt(path, job.isCanceled), self._ready)

    def _ready(self, words: str) -> None:
        self.done.emit()
        self.activity.say(words)
