"""Takes the manual's screenshots, of the simulated bridge in two years. Every page is also left in the folder.

Usage: SCREEN=1 qgis_plugin/in_qgis.sh qgis_plugin/screenshots.py FOLDER
"""

import sys
from pathlib import Path

from crackgis_qgis.layers import zoom_to
from crackgis_qgis.print_layout import print_layout
from desktop import ENGINE, ROOT, draw, engine_python, iface, open_dock, press, settle, wait
from qgis.core import QgsLayoutExporter, QgsPointXY, QgsProject, QgsSettings
from qgis.PyQt.QtCore import QPointF, Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QDockWidget

SIMULATE = """
import sys
from dataclasses import replace
from pathlib import Path
from crackgis.simulation.girder_bridge import DEMO_BRIDGE, write_girder_bridge
for bridge in (DEMO_BRIDGE, replace(DEMO_BRIDGE, aged=True, date=DEMO_BRIDGE.date.replace(year=2027))):
    write_girder_bridge(Path(sys.argv[1], f"Simulated bridge {bridge.date.year}"), bridge)
"""
IN_MANUAL = ("analyse", "marking", "bridge", "review", "growth")


def shoot(name, widget=None):
    iface.messageBar().clearWidgets()
    QTest.qWait(1500)
    picture = widget.grab() if widget else QApplication.primaryScreen().grabWindow(0)
    picture.save(str(folder / f"{name}.png"))
    if name in IN_MANUAL:
        picture.save(str(ROOT / f"docs/images/{name}.jpg"), quality=82)


def over_map(dialog, share=1.0):
    """Lays a window over the lower part of the map."""
    canvas = iface.mapCanvas()
    corner, height = canvas.mapToGlobal(canvas.rect().bottomLeft()), round(share * canvas.height())
    dialog.setGeometry(corner.x(), corner.y() - height, canvas.width(), height)
    QTest.qWait(300)


def above_window():
    """Shows the cracks in the part of the map that the window of walls leaves clear."""
    extent = dock.review.cracks.extent()
    extent.setYMinimum(extent.yMinimum() - extent.height())
    zoom_to(iface.mapCanvas(), dock.review.cracks, extent, 0.02)


def turn_to(page):
    dock.turn_to(page)
    settle(dock)
    dock.activity.say("")


folder = Path(sys.argv[1])
if not folder.exists():
    engine_python(SIMULATE, folder)
for old in folder.glob("* cracks*"):
    old.unlink()
window = iface.mainWindow()
window.setGeometry(QApplication.primaryScreen().geometry())
for panel in window.findChildren(QDockWidget):
    panel.setVisible(panel.objectName() == "Layers")
iface.newProject()
dock = open_dock()
window.resizeDocks([dock], [450], Qt.Orientation.Horizontal)
shoot("setup")
QgsSettings().setValue("crackgis/engine", ENGINE)
dock.setup.done.emit()
dock.analyse.photos.setFilePath(str(folder / "Simulated bridge 2026"))
dock.analyse.analyse_button.click()
wait(dock.analyse.findings.toPlainText, 500)
dock.analyse.more.setCollapsed(False)
shoot("running")
dock.analyse.more.setCollapsed(True)
settle(dock)
shoot("analyse")

dock.activity.say("")
dock.analyse.mark()
marking = dock.analyse.marking
for end in ((300, 420), (820, 440)):
    marking.view.clicked.emit(*end)
marking.bar_table.item(0, 1).setText("0.78")
QTest.mouseMove(marking.view, marking.view.to_screen.map(QPointF(820.5, 440.5)).toPoint())
shoot("marking", marking)
marking.bars.clear()
marking.close()

turn_to(dock.bridge)
press(dock, dock.bridge.propose_button)
press(dock, dock.solid_button)
over_map(dock.views.solid)
dock.bridge.table.select("Girder 2")
shoot("bridge")
dock.views.solid.close()

turn_to(dock.review)
review, store = dock.review, dock.review.store
review.table.setCurrentItem(review.table.topLevelItem(0))
for _ in range(3):
    review.mark("confirmed")
settle(dock)
walls = "face = 'wall' AND element LIKE 'Girder%' AND other_face_ids ISNULL"
((crack_id, face_id),) = store.select("crack_id, face_id", "cracks", walls, "length_m DESC", 1)
elevation = dock.views.open_elevation(face_id)
over_map(elevation, 0.45)
elevation.load()
u, v = elevation.canvas.extent().center()
dock.defects.draw_button.click()
draw(elevation.canvas, [QgsPointXY(u + du, v + dv) for du, dv in ((0, -0.1), (0.25, -0.13), (0.3, 0.05), (0.04, 0.1))])
turn_to(dock.defects)
shoot("defects")
turn_to(review)
review.select(crack_id)
above_window()
settle(dock)
shoot("review")
turn_to(dock.handover)
shoot("report")
sheet = print_layout(store, review.cracks, "Simulated bridge")
QgsLayoutExporter(sheet).renderPageToImage(0, dpi=80).save(str(folder / "layout.png"))

QgsProject.instance().clear()
turn_to(dock.analyse)
dock.analyse.photos.setFilePath(str(folder / "Simulated bridge 2027"))
dock.analyse.options["previous"][1].setFilePath(str(store.path))
press(dock, dock.analyse.analyse_button)
turn_to(dock.growth)
dock.growth.mark("accepted")
settle(dock)
if dock.views.elevation is not None:
    over_map(dock.views.elevation, 0.45)
    dock.views.elevation.load()
    above_window()
shoot("growth")
turn_to(dock.portfolio)
shoot("portfolio")
