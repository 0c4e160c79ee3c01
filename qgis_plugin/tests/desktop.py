"""Driving the real desktop, for the tests, the screenshots and the benchmark."""

import os
import time
from pathlib import Path

import qgis.utils
from crackgis_qgis.layers import zoom_to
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
    wait(lambda: dock.activity.job is None and dock.editor.idle, 580)
    return dock.activity.message.text()


def click(canvas, points, mouse=Qt.MouseButton.LeftButton):
    for point in points:
        where = canvas.getCoordinateTransform().transform(point).toQPointF().toPoint()
        QTest.mouseClick(canvas.viewport(), mouse, Qt.KeyboardModifier.NoModifier, where)


def draw(canvas, points):
    click(canvas, points)
    click(canvas, points[-1:], Qt.MouseButton.RightButton)


def open_survey(dock, path):
    dock.open(str(path))
    assert settle(dock) == ""
    return dock.review.store


def choose(combo, text):
    """Picks from a list as the user does, which code that sets its index does not."""
    assert combo.findText(text) >= 0, text
    combo.setCurrentText(text)
    combo.activated.emit(combo.currentIndex())


def type_in(field, text):
    field.selectAll()
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)


def rows_of(table):
    return {key: [item.text(i) for i in range(table.columnCount())] for key, item in table.items_by_key().items()}


def along_crack(dock, crack_id, *shares):
    """Brings a crack into view. Returns the canvas that shows its face, and points along its longest line there."""
    dock.review.table.setCurrentItem(None)
    dock.review.table.select(crack_id)
    settle(dock)
    on_wall = dock.review.card.crack["face_id"] in dock.views.flat_ids
    if on_wall:
        dock.views.open_elevation(dock.review.card.crack["face_id"]).highlight("crack_id", crack_id)
    canvas = dock.views.elevation.canvas if on_wall else iface.mapCanvas()
    layer = dock.views.elevation.cracks if on_wall else dock.review.cracks
    line = max(layer.selectedFeatures()[0].geometry().asGeometryCollection(), key=lambda part: part.length())
    QTest.qWait(100)
    zoom_to(canvas, layer, line.boundingBox(), 0.3)
    return canvas, [line.interpolate(share * line.length()).asPoint() for share in shares]


def click_in_3d(dock, face_id):
    """Clicks the middle of one of a face's facets that nothing hides."""
    model = dock.views.solid.model
    front = [(facet, move) for facet, move, facing in model.on_screen() if facing > 0.1]
    for n, (facet, move) in enumerate(front):
        spot = move.map(facet.outline).boundingRect().center()
        if facet.face_id == face_id and [f for f, m in front[n:] if m.map(f.outline).contains(spot)] == [facet]:
            return QTest.mouseClick(model, Qt.MouseButton.LeftButton, pos=spot.toPoint())
    raise AssertionError(f"{face_id} is not in view")
