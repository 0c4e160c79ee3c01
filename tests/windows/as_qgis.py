"""Runs one of the plugin's jobs under Windows' Python, with real Qt and a stand-in for QGIS. It prints JSON.

Usage: python.exe as_qgis.py JOB [ARGUMENT...]
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

from PyQt5 import QtCore, QtNetwork

settings = {}
stored = SimpleNamespace(value=lambda name, default, kind: settings.get(name, default), setValue=settings.__setitem__)
sys.modules |= {"qgis": Mock(), "qgis.core": Mock(QgsSettings=lambda: stored), "qgis.PyQt": Mock()}
sys.modules |= {"qgis.PyQt.QtCore": QtCore, "qgis.PyQt.QtNetwork": QtNetwork}

from crackgis_qgis import engine, installer, process, pythons  # noqa: E402


def install(wheels):
    request = installer.Request(installer.carried_wheel(), Path(wheels))
    return [installer.Installation(request, lambda *progress: None, lambda: False).run(), engine.executable()]


def install_with_no_other_python(wheels):
    pythons._registered = list
    try:
        install(wheels)
    except process.Failure as failure:
        return [failure.message, failure.details]


def load_ssl_in_qgis_s_python():
    python = str(Path(sys.exec_prefix, "python.exe"))
    return [process.run([python, "-c", "import ssl"], as_qgis=as_qgis)[0] for as_qgis in (True, False)]


def cancel_a_map(photos, output):
    events = []
    options = {"output": output, "progress": "json", "scheduler": "processes", "workers": 2}
    try:
        engine.call("map", [photos], options, events.append, lambda: any(event.get("done") for event in events))
    except process.Cancelled:
        return "cancelled"


if __name__ == "__main__":
    application = QtCore.QCoreApplication([])
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
