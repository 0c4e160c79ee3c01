import os
import shutil
from pathlib import Path

import pytest

import crackgis
from crackgis.cli.main import main
from crackgis.simulation.bridge import write_bridge
from crackgis.simulation.flight import write_flight
from crackgis.simulation.orthomosaic import write_orthomosaic
from tests.helpers import SMALL_BRIDGE, SMALL_FLIGHT, SMALL_MOSAIC, Mapped
from tests.portfolio import four_bridges

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
END_TO_END = Path(__file__).with_name("end_to_end")
collect_ignore = ["windows"]  # `make test-windows` asks for it by name


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses among them
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(END_TO_END):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Skips a module that imports torch, where the extra is not installed."""
    report = yield
    if report.failed and "No module named 'torch'" in report.longreprtext:
        report.outcome, report.longrepr = "skipped", (str(collector.path), 1, "it needs torch")
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CRACKGIS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real photos and labels. CI has it, so there its absence is a failure."""
    if not SHARED_DATA.is_dir():
        if os.environ.get("CI_RUN"):
            pytest.fail(f"{SHARED_DATA} is absent, and CI must run the tests on real data", pytrace=False)
        pytest.skip("../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def flight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight")
    truth = write_flight(folder / "photos", SMALL_FLIGHT)
    return Mapped(folder / "photos", truth, crackgis.map_survey(folder / "photos", folder / "deck.gpkg"))


@pytest.fixture(scope="session")
def bridge(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bridge")
    truth = write_bridge(folder / "photos", SMALL_BRIDGE)
    return Mapped(folder / "photos", truth, crackgis.map_survey(folder / "photos", folder / "bridge.gpkg"))


@pytest.fixture(scope="session")
def mosaic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mosaic")
    truth = write_orthomosaic(folder / "ortho.tif", SMALL_MOSAIC)
    return Mapped(folder / "ortho.tif", truth, crackgis.map_survey(folder / "ortho.tif", folder / "deck.gpkg"))


@pytest.fixture
def photos(flight, tmp_path):
    """A copy of the flight that a test may spoil."""
    return shutil.copytree(flight.source, tmp_path / "photos")


@pytest.fixture
def run(capsys):
    """Runs the command, and returns its exit status with everything that it printed."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def indexed(tmp_path_factory):
    """A folder with the finished surveys of four bridges under `jobs`, and their index under `results`."""
    folder = tmp_path_factory.mktemp("indexed")
    crackgis.map_survey(four_bridges(folder / "jobs"), folder / "results", workers=1)
    return folder


@pytest.fixture
def index(indexed, tmp_path):
    """The index in a copy of that folder, which a test may change."""
    return shutil.copytree(indexed, tmp_path / "office") / "results/index.gpkg"
