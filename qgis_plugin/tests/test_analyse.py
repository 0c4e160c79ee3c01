import json
import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from crackgis_qgis import engine
from crackgis_qgis.store import Store
from desktop import ENGINE, iface, press, settle, wait
from qgis.core import QgsApplication, QgsProject, QgsRasterLayer, QgsSettings
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest


def running(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] * (word.encode() in path.read_bytes())
        except OSError:
            continue
    return found


def test_one_button_checks_maps_and_loads_the_layers(dock, folder):
    dock.analyse.photos.setFilePath(str(folder / "deck"))
    QTest.mouseClick(dock.analyse.analyse_button, Qt.MouseButton.LeftButton)
    wait(lambda: dock.analyse.findings.toPlainText() or dock.activity.job is None)
    assert "RTK fixed: 8" in dock.analyse.findings.toPlainText() and dock.activity.job is not None
    assert "Saved as deck cracks.gpkg" in settle(dock) and "Mapped a deck" in dock.analyse.findings.toPlainText()
    (group,) = QgsProject.instance().layerTreeRoot().children()
    layers = {node.name(): node.layer() for node in group.findLayers()}
    assert list(layers) == ["Cracks", "Other defects", "Camera positions", "Faces", "Coverage", "Orthomosaic F1"]
    cracks = layers["Cracks"]
    assert all(layer.isValid() for layer in layers.values()) and layers["Camera positions"].featureCount() == 8
    assert cracks.featureCount() == Store(folder / "deck.gpkg").layer("cracks").featureCount() >= 5
    assert layers["Orthomosaic F1"].extent().contains(cracks.extent()) and iface.mapCanvas().extent().contains(
        cracks.extent()
    )
    assert "CS3 poor" in [each.label() for each in cracks.renderer().categories()] and cracks.labelsEnabled()
    assert not {"torch", "crackgis", "rasterio"} & set(sys.modules)


def test_a_rerun_leaves_the_open_file_and_keeps_its_reviews(dock, folder):
    dock.open(str(folder / "deck.gpkg"))
    dock.review.select("C0002")
    dock.review.mark("sealed")
    inode = (folder / "deck.gpkg").stat().st_ino
    dock.tabs.setCurrentIndex(0)
    dock.analyse.photos.setFilePath(str(folder / "deck"))
    dock.analyse.output.setFilePath(str(folder / "deck.gpkg"))
    assert "Saved as deck (2).gpkg" in press(dock, dock.analyse.analyse_button)
    assert (folder / "deck.gpkg").stat().st_ino == inode
    assert Store(folder / "deck (2).gpkg").sql("SELECT crack_id FROM cracks WHERE review = 'sealed'") == [["C0002"]]


def test_a_loaded_orthomosaic(dock, folder):
    raster = QgsProject.instance().addMapLayer(QgsRasterLayer(str(folder / "deck.ortho.tif"), "ortho"))
    dock.analyse.photos.setFilePath("")
    dock.analyse.orthomosaic.setLayer(raster)
    assert "Saved as" in press(dock, dock.analyse.analyse_button) and dock.review.table.topLevelItemCount() >= 3


def test_an_error_names_the_control_and_following_it_works(dock, folder):
    for path in sorted((folder / "deck").iterdir())[1:]:
        path.unlink()
    dock.analyse.photos.setFilePath(str(folder / "deck"))
    message = press(dock, dock.analyse.analyse_button)
    assert "“Distance”" in message and "--" not in message and not dock.analyse.more.isCollapsed()
    dock.analyse.distance.setValue(1.6)
    assert "Saved as" in press(dock, dock.analyse.analyse_button)


def test_cancel_works_at_once_and_leaves_nothing(dock, folder):
    dock.analyse.photos.setFilePath(str(folder / "deck"))
    QTest.mouseClick(dock.analyse.analyse_button, Qt.MouseButton.LeftButton)
    wait(lambda: dock.activity.bar.value() > 0)
    assert running("no. 3")
    start = time.monotonic()
    assert "Cancelled" in press(dock, dock.activity.cancel_button) and time.monotonic() - start < 2
    assert not running("no. 3") and not (folder / "deck cracks.gpkg").exists()


def test_a_missing_or_crashing_engine_and_an_unwritable_folder(dock, folder):
    dock.analyse.photos.setFilePath(str(folder / "deck"))
    dock.analyse.output.setFilePath("/proc/cracks.gpkg")  # which even root cannot write
    assert "“Save as”" in press(dock, dock.analyse.analyse_button)
    (crasher := folder / "crackgis").write_text("#!/bin/sh\necho 'the last words' >&2\nkill -SEGV $$\n")
    crasher.chmod(0o755)
    QgsSettings().setValue(engine.SETTING, str(crasher))
    assert (
        "stopped unexpectedly" in press(dock, dock.analyse.analyse_button) and "the last words" in dock.activity.details
    )
    crasher.unlink()
    assert "is not at" in press(dock, dock.analyse.analyse_button) and dock.stack.currentWidget() is dock.setup
    dock.setup.existing.setFilePath(shutil.which("true"))
    assert "not a working crackgis engine" in press(dock, dock.setup.use_button)
    dock.setup.existing.setFilePath(ENGINE)
    assert "ready" in press(dock, dock.setup.use_button) and dock.stack.currentIndex() == 0


def test_the_processing_algorithms_chain(dock, folder):
    import processing

    assert "No photo is blurred" in processing.run("crackgis:check", {"INPUT": str(folder / "deck")})["TEXT"]
    surveys = [str(folder / f"{year}.gpkg") for year in (2027, 2026)]
    growth = processing.run("crackgis:track", {"INPUT": surveys, "OUTPUT": "TEMPORARY_OUTPUT"})["OUTPUT"]
    page = processing.run("crackgis:report", {"INPUT": growth, "TITLE": "--x", "OUTPUT": str(folder / "r.html")})[
        "OUTPUT"
    ]
    assert "<h1><bdi>--x</bdi></h1>" in Path(page).read_text() and "Longer" in Path(page).read_text()
    table = processing.run("crackgis:export", {"INPUT": surveys[0], "OUTPUT": str(folder / "t.csv")})["OUTPUT"]
    assert len(Path(table).read_text().splitlines()) == 3
    dock.open(surveys[0])
    settle(dock)
    assert processing.run("crackgis:regrade", {"INPUT": surveys[0], "STANDARD": "mlit"})["OUTPUT"] == surveys[0]
    assert "MLIT" in next(dock.review.cracks.getFeatures())["severity_label"]
    with pytest.raises(Exception, match="open in QGIS|Unable to execute|errors"):
        processing.run("crackgis:map", {"INPUT": str(folder / "deck"), "OUTPUT": surveys[0], "OVERWRITE": True})


def test_qgis_process_maps_a_flight(dock, folder):
    import subprocess

    programs = Path(QgsApplication.applicationDirPath())
    program = next(str(path) for name in ("qgis_process.bin", "qgis_process") if (path := programs / name).exists())
    environment = {**os.environ, "CRACKGIS_ENGINE": ENGINE, "QT_QPA_PLATFORM": "offscreen"}
    QgsSettings().sync()
    arguments = [
        "run",
        "crackgis:map",
        "--json",
        "--",
        f"INPUT={folder / 'deck'}",
        f"OUTPUT={folder / 'o.gpkg'}",
        "CRS=EPSG:25832",
    ]
    done = subprocess.run([program, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    cracks = Store(folder / "o.gpkg").layer("cracks")
    assert (
        json.loads(done.stdout)["results"]["CRACKS"] == cracks.featureCount() >= 5
        and cracks.crs().authid() == "EPSG:25832"
    )
