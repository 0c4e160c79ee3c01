"""Times the plugin, in real QGIS, against the command and against a bare layer.

Usage: qgis_plugin/in_qgis.sh benchmarks/plugin.py
"""

import json
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import processing
from crackgis_qgis.process import run
from desktop import ENGINE, ROOT, engine_python, iface, open_dock, press, wait
from qgis.core import QgsProject, QgsSettings, QgsVectorLayer

SIMULATE = """
import json, sys, numpy
sys.path.insert(0, sys.argv[1])
from inputs import drawn_survey, kept, simulated
from tests.drawn_survey import crack, survey

def write_many(path):
    rng, starts = numpy.random.default_rng(0), [(x + 0.5, y + 0.5) for x in range(1000) for y in range(50)]
    cracks = [crack(at + rng.normal(0.02, 0.02, (8, 2)).cumsum(axis=0), width_mm=rng.uniform(0.2, 2)) for at in starts]
    survey(path, cracks, searched=((0, 1001, 0.2),), sizes_m=((1001, 51),), pictured=[])

flights = [simulated(name) for name in ("12 photos of 3 MP", "60 photos of 21 MP, 80% and 70% overlap")]
surveys = {count: [drawn_survey(count, year) for year in (2026, 2027)] for count in (200, 2000)}
print(json.dumps([kept("50000 cracks.gpkg", write_many), flights, surveys], default=str))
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


def command(*arguments: str) -> Callable[[], None]:
    def work() -> None:
        assert run([ENGINE, *arguments])[0] == 0

    return work


def analyse(photos: str) -> None:
    def by_button(button: object, expected: str) -> None:
        dock.analyse.photos.setFilePath(photos)
        dock.analyse.output.setFilePath(output)
        assert expected in press(dock, button)

    output, name = str(folder / "out.gpkg"), Path(photos).name.partition(",")[0]
    mapping, checking = dock.analyse.analyse_button, dock.analyse.check_button
    row(f"Analyse, {name}", command("map", photos, "-o", output), lambda: by_button(mapping, "Saved"), 3)
    row(f"Check only, {name}", command("check", photos), lambda: by_button(checking, ""), 3)


def algorithm(name: str, surveys: list[str], ending: str, count: str) -> None:
    output = str(folder / f"out.{ending}")
    parameters = {"INPUT": surveys if name == "track" else surveys[0], "OUTPUT": output}
    by_plugin = partial(processing.run, f"crackgis:{name}", parameters)
    row(f"`crackgis:{name}`, {int(count):,} cracks", command(name, *surveys, "-o", output), by_plugin, 3)


def bare_layer(styled: bool) -> None:
    layer = QgsVectorLayer(f"{many}|layername=cracks", "bare", "ogr", QgsVectorLayer.LayerOptions(styled))
    QgsProject.instance().addMapLayer(layer)
    iface.mapCanvas().setExtent(layer.extent())
    iface.mapCanvas().refresh()
    drawn()


def whole_survey() -> None:
    dock.open(str(many))
    drawn()


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    many, flights, surveys = json.loads(engine_python(SIMULATE, ROOT / "benchmarks").splitlines()[-1])
    many = shutil.copy(many, folder / "many.gpkg")
    QgsSettings().setValue("crackgis/engine", ENGINE)
    dock = open_dock()
    print("\n| Work | Without the plugin, s | With it, × |\n|-|-|-|")
    row("50,000 cracks opened and drawn, against the layer as dragged in", lambda: bare_layer(True), whole_survey, 5)
    row("the same, against it with no style", lambda: bare_layer(False), whole_survey, 5)
    for flight in flights:
        analyse(flight)
    for count, pair in surveys.items():
        algorithm("track", pair, "gpkg", count)
        algorithm("report", pair[1:], "html", count)
        algorithm("export", pair[1:], "dxf", count)
