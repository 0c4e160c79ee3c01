"""Times the plugin, in real QGIS, against the command and against a bare layer.

Usage: qgis_plugin/in_qgis.sh benchmarks/plugin.py [edits]
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import processing
from crackgis_qgis.process import run
from desktop import ENGINE, ROOT, along_crack, engine_python, iface, open_dock, open_survey, press, settle, wait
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
CRACKED = "import sys; sys.path.insert(0, sys.argv[1]); import inputs; print(inputs.drawn_survey(5000, 2026))"
CHIP_BYTES = 8000  # a drawn survey has none, and they make a real one's rows slower to read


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
        dock.editor.channel.stop()
        shutil.rmtree(outputs)
        outputs.mkdir()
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

    output, name = str(outputs / "out.gpkg"), Path(photos).name.partition(",")[0]
    mapping, checking = dock.analyse.analyse_button, dock.analyse.check_button
    row(f"Analyse, {name}", command("map", photos, "-o", output), lambda: by_button(mapping, "Saved"), 3)
    row(f"Check only, {name}", command("check", photos), lambda: by_button(checking, ""), 3)


def algorithm(name: str, surveys: list[str], ending: str, count: str) -> None:
    output = str(outputs / f"out.{ending}")
    parameters = {"INPUT": surveys if name == "track" else surveys[0], "OUTPUT": output}
    by_plugin = partial(processing.run, f"crackgis:{name}", parameters)
    row(f"`crackgis:{name}`, {int(count):,} cracks", command(name, *surveys, "-o", output), by_plugin, 3)


def bare_layer(many: Path, styled: bool) -> None:
    layer = QgsVectorLayer(f"{many}|layername=cracks", "bare", "ogr", QgsVectorLayer.LayerOptions(styled))
    QgsProject.instance().addMapLayer(layer)
    iface.mapCanvas().setExtent(layer.extent())
    iface.mapCanvas().refresh()
    drawn()


def whole_survey(many: Path) -> None:
    dock.open(str(many))
    drawn()


def edits() -> None:
    """Times each kind of edit among 5,000 cracks, from the request until the panel shows its grade and quantities."""
    path = shutil.copy(engine_python(CRACKED, ROOT / "benchmarks").splitlines()[-1], folder / "cracked.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        for name in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):  # named by triggers that do not fire
            database.create_function(name, 1, bool)
        database.execute("UPDATE cracks SET chip = randomblob(?)", [CHIP_BYTES])

    def cpu_s() -> float:
        ticks = Path(f"/proc/{dock.editor.channel.process.processId()}/stat").read_text().split()[13:15]
        return time.thread_time() + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def timed(do: str, **values: object) -> tuple[float, float]:
        ended, wall_s, used_s = [], time.perf_counter(), cpu_s()
        dock.editor.edit(do, lambda _: ended.append((time.perf_counter() - wall_s, cpu_s() - used_s)), **values)
        said = settle(dock)
        assert ended, said
        return ended[0]

    start_s = time.perf_counter()
    open_survey(dock, path)
    print("\n| Among 5,000 cracks | Median, s | Its CPU time, s |\n|-|-|-|")
    print(f"| opening, until the first edit can be made | {time.perf_counter() - start_s:.2f} | |")
    print("| proposing the bridge | {:.2f} | {:.2f} |".format(*timed("propose")))
    times: dict[str, list[tuple[float, float]]] = {}
    for name in list(dock.review.table.items_by_key())[:7]:
        near, middle, far = ([spot.x(), spot.y()] for spot in along_crack(dock, name, 0.25, 0.5, 0.9)[1])
        for do, values in (
            ("mark", {"gauged_width_mm": 0.2, "review": "confirmed"}),
            ("trim", {"points": [middle, far]}),
            ("undo", {}),
            ("split", {"points": [near]}),
            ("draw_defect", {"points": [near, far, [near[0] + 0.3, near[1]]], "kind": "spall", "severity": 3}),
            ("delete_crack", {}),
        ):
            times.setdefault(do, []).append(timed(do, crack_id=name, **values))
    for do, own in times.items():
        print("| {} | {:.2f} | {:.2f} |".format(do.replace("_", " "), *map(median, zip(*own, strict=True))))


def commands() -> None:
    many, flights, surveys = json.loads(engine_python(SIMULATE, ROOT / "benchmarks").splitlines()[-1])
    many = shutil.copy(many, folder / "many.gpkg")
    whole = partial(whole_survey, many)
    print("\n| Work | Without the plugin, s | With it, × |\n|-|-|-|")
    row("50,000 cracks opened and drawn, against the layer as dragged in", partial(bare_layer, many, True), whole, 5)
    row("the same, against it with no style", partial(bare_layer, many, False), whole, 5)
    for flight in flights:
        analyse(flight)
    for count, pair in surveys.items():
        algorithm("track", pair, "gpkg", count)
        algorithm("report", pair[1:], "html", count)
        algorithm("export", pair[1:], "dxf", count)


with tempfile.TemporaryDirectory() as scratch:
    folder, outputs = Path(scratch), Path(scratch, "outputs")
    outputs.mkdir()
    QgsSettings().setValue("crackgis/engine", ENGINE)
    dock = open_dock()
    edits()
    if sys.argv[1:] != ["edits"]:
        commands()
