import shutil
import sys

import pytest
from desktop import ENGINE, engine_python, iface, open_dock, settle
from qgis.core import QgsProject, QgsSettings

SIMULATE = """
import sys, crackgis
from dataclasses import replace
from pathlib import Path
from crackgis.simulation.flight import write_flight
from tests.drawn_survey import crack, survey
from tests.helpers import SMALL_FLIGHT
folder = Path(sys.argv[1])
for name, tilt_deg in (("deck", 1.5), ("wall", 90)):
    write_flight(folder / name, replace(SMALL_FLIGHT, tilt_deg=tilt_deg))
    crackgis.map_survey(folder / name, folder / f"{name}.gpkg")
for year, end_m in ((2026, 2), (2027, 2.4), (2028, 2.9)):
    survey(folder / f"{year}.gpkg", [crack([(1, 1), (1, end_m)], width_mm=2), crack([(3, 1), (4, 1)])], year)
cracks = [crack([(1, 1), (3, 1)], width_mm=2), crack([(3.2, 1), (4, 1)]), crack([(5, 0.1), (5, 0.9)], face=1)]
survey(folder / "drawn.gpkg", cracks)
"""


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    engine_python(SIMULATE, folder)
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "Мост 桥 no. 3")


@pytest.fixture
def dock(monkeypatch):
    """An exception in a slot fails the test, where QGIS would show a dialog."""
    faults = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: faults.append(error))
    monkeypatch.delenv("CRACKGIS_ENGINE", raising=False)
    QgsSettings().setValue("crackgis/engine", ENGINE)
    dock = open_dock()
    dock.stack.setCurrentIndex(0)
    dock.activity.say("")
    dock.tabs.setCurrentIndex(0)
    dock.analyse.output.setFilePath("")
    for name in ("distance", "gsd"):
        dock.analyse.options[name][1].setValue(0)
    for name in ("control", "scale-bars", "previous"):
        dock.analyse.options[name][1].setFilePath("")
    yield dock
    dock.activity.cancel()
    settle(dock)
    iface.mapCanvas().stopRendering()
    QgsProject.instance().clear()
    if faults:
        raise faults[0]
