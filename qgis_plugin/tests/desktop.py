"""Driving the real desktop, for the tests, the screenshots and the benchmark."""

import os
import time
from pathlib import Path

import qgis.utils
from crackgis_qgis.process import run
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest

ROOT = Path(os.environ["CRACKGIS_ROOT"])
ENGINE = str(ROOT / ".venv/bin/crackgis")
iface = qgis.utils.iface


def engine_python(code, *arguments):
    status, log = run(
        [str(ROOT / ".venv/bin/python"), "-c", code, *map(str, arguments)], variables={"PYTHONPATH": str(ROOT)}
    )
    assert status == 0, log
    return log


def open_dock():
    plugin = qgis.utils.plugins["crackgis_qgis"]
    plugin.action.trigger()
    return plugin.dock


def wait(until, seconds=120):
    deadline = time.monotonic() + seconds
    while not until():
        assert time.monotonic() < deadline, "timed out"
        QTest.qWait(10)


def press(dock, button):
    """Returns what the panel says once its job has ended."""
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    return settle(dock)


def settle(dock):
    wait(lambda: dock.activity.job is None, 580)
    return dock.activity.message.text()


def draw(canvas, points):
    for number, point in enumerate([*points, points[-1]]):
        where = canvas.getCoordinateTransform().transform(point).toQPointF().toPoint()
        mouse = Qt.MouseButton.LeftButton if number < len(points) else Qt.MouseButton.RightButton
        QTest.mouseClick(canvas.viewport(), mouse, Qt.KeyboardModifier.NoModifier, where)
