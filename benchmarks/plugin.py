"""Times the plugin, in real QGIS, against the command and against a bare layer.

Usage: qgis_plugin/in_qgis.sh benchmarks/plugin.py [FOLDER to keep the simulated inputs in]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from crackgis_qgis.process import run
from desktop import ENGINE, engine_python, iface, open_dock, press, wait
from qgis.core import QgsProject, QgsSettings, QgsVectorLayer

SIMULATE = """
import sys, numpy
from pathlib import Path
from crackgis.simulation.flight import Flight, write_flight
from tests.drawn_survey import crack, survey
folder, rng = Path(sys.argv[1]), numpy.random.default_rng(0)
write_flight(folder / "12 photos of 3 MP", Flight(seed=2001))
write_flight(folder / "24 photos of 21 MP", Flight(3, 8, size_px=(5280, 3956), focal_px=3713, seed=2005))
starts = [(x + 0.5, y + 0.5) for x in range(1000) for y in range(50)]
cracks = [crack(at + rng.normal(0.02, 0.02, (8, 2)).cumsum(axis=0), width_mm=rng.uniform(0.2, 2)) for at in starts]
survey(folder / "many.gpkg", cracks, searched=((0, 1001, 0.2),), sizes_m=((1001, 51),), pictured=[])
"""


def drawn() -> None:
    finished = []
    canvas = iface.mapCanvas()
    canvas.mapCanvasRefreshed.connect(note := lambda: finished.append(True))
    wait(lambda: finished and not canvas.isDrawing())
    canvas.mapCanvasRefreshed.disconnect(note)


def row(name: str, floor: Callable[[], object], plugin: Callable[[], object], rounds: int) -> None:
    def seconds(work: Callable[[], object]) -> float:
        iface.mapCanvas().stopRendering()
        QgsProject.instance().clear()
        for old in folder.glob("out*"):
            old.unlink()
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    pairs = [(seconds(floor), seconds(plugin)) for _ in range(rounds)]
    print(f"| {name} | {median(a for a, _ in pairs):.2f} | {median(b / a for a, b in pairs):.2f} |")


def analyse(photos: Path) -> None:
    def by_command() -> None:
        assert run([ENGINE, "map", str(photos), "-o", str(folder / "out.gpkg")])[0] == 0

    def by_button() -> None:
        dock.analyse.photos.setFilePath(str(photos))
        dock.analyse.output.setFilePath(str(folder / "out.gpkg"))
        assert "Saved" in press(dock, dock.analyse.analyse_button)

    row(f"{photos.name}, against the command", by_command, by_button, 3)


def bare_layer(styled: bool) -> None:
    layer = QgsVectorLayer(
        f"{folder / 'many.gpkg'}|layername=cracks", "bare", "ogr", QgsVectorLayer.LayerOptions(styled)
    )
    QgsProject.instance().addMapLayer(layer)
    iface.mapCanvas().setExtent(layer.extent())
    iface.mapCanvas().refresh()
    drawn()


def whole_survey() -> None:
    dock.open(str(folder / "many.gpkg"))
    drawn()


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
    if not (folder / "many.gpkg").exists():
        engine_python(SIMULATE, folder)
    QgsSettings().setValue("crackgis/engine", ENGINE)
    dock = open_dock()
    print("| Work | Without the plugin, s | With it, × |\n|-|-|-|")
    row("50,000 cracks opened and drawn, against the layer as dragged in", lambda: bare_layer(True), whole_survey, 5)
    row("the same, against it with no style", lambda: bare_layer(False), whole_survey, 5)
    for flight in sorted(folder.glob("* MP")):
        analyse(flight)
