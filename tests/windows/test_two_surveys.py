"""An inspector's two years on Windows, in a folder whose name no one code page can spell."""

import pickle
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

import crackgis
from crackgis.pipeline.exporting import _LAYERS
from crackgis.store.geopackage import Content
from tests.helpers import layer, sql
from tests.windows.conftest import DRIVE_C, DRIVE_D, finish, start, windows_name

FOLDER = DRIVE_C / "Most Łódź 桥"
FIRST, SECOND, PHOTOS = FOLDER / "demo.gpkg", FOLDER / "drugi 年.gpkg", FOLDER / "simulated-photos"
COMMANDS = dict.fromkeys(_LAYERS[Content.SURVEY], "export") | dict.fromkeys((".html", ".pdf"), "report")
LATER, NOTE = "2031-06-01", "rysa 裂缝"
# The two systems round differently, which can move a face's edge by some millimetres, and the end of a crack with it.
EDGE_M = 0.015
# It reads a GeoPackage as QGIS does, through SQLite, and any other file as Excel does.
HOLD = """
import os, sqlite3, sys, time
path, signal = sys.argv[1:]
held = sqlite3.connect(path) if path.endswith('.gpkg') else open(path)
path.endswith('.gpkg') and held.execute('SELECT * FROM cracks').fetchall()
print('held', flush=True)
while os.path.exists(signal): time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def engine(installed):
    def engine(*arguments, status=0):
        ended, output = finish(installed[1], *arguments)
        assert ended == status, output
        return output

    return engine


@pytest.fixture(scope="module")
def python(installed):
    def python(code):
        status, output = finish(installed[1].replace("crackgis.exe", "python.exe"), "-P", "-c", code)
        assert status == 0, output
        return output

    return python


@pytest.fixture(scope="module", autouse=True)
def demo(engine):
    shutil.rmtree(FOLDER, ignore_errors=True)
    return engine("demo", "-o", FOLDER)


@pytest.fixture(scope="module")
def second(engine):
    """The deck alone, under a later date, from two cards in two drives."""
    sql(FIRST, f"UPDATE cracks SET review = 'confirmed', note = '{NOTE}'")
    shutil.rmtree(DRIVE_D / "DCIM", ignore_errors=True)
    for number, photo in enumerate(deck_photos()):
        (card := FOLDER / "karta" if number < 4 else DRIVE_D / "DCIM").mkdir(exist_ok=True)
        shutil.copy(photo, card)
    engine("map", FOLDER / "karta", DRIVE_D / "DCIM", "-o", SECOND, "--previous", FIRST, "--date", LATER)
    return SECOND


@pytest.fixture(scope="module")
def exports(second, python):
    """Every format, written by the command in one process, since each start takes seconds in Wine."""
    paths = {ending: FOLDER / f"rysy 桥{ending}" for ending in COMMANDS}
    lines = [[COMMANDS[ending], windows_name(second), "-o", windows_name(path)] for ending, path in paths.items()]
    python(f"import sys; from crackgis.cli.main import main; sys.exit(max(map(main, {lines!a})))")
    return paths


def deck_photos():
    return sorted(PHOTOS.iterdir())[:8]


@contextmanager
def held(path):
    (signal := FOLDER / "holding").touch()
    with start(r"C:\Python\python.exe", "-c", HOLD, path, signal) as holder:
        try:
            assert holder.stdout.readline().strip() == "held"
            yield
        finally:
            signal.unlink()


def test_the_demo_finds_the_cracks_that_it_drew(demo):
    drawn_m = float(re.search(r"drew \d+ cracks, ([\d.]+) m", demo)[1])
    assert windows_name(FIRST) in demo and layer(FIRST).length_m.sum() == pytest.approx(drawn_m, rel=0.15)


def test_a_second_survey_from_two_drives_has_the_same_cracks_as_on_linux(second, tmp_path):
    crackgis.map_survey(deck_photos(), tmp_path / "linux.gpkg", previous=FIRST, date=LATER)
    ours, theirs = layer(tmp_path / "linux.gpkg"), layer(second)
    assert ours.length_m.notna().sum() >= 5 and list(theirs.crack_id) == list(ours.crack_id)
    assert list(theirs.severity_name) == list(ours.severity_name)
    assert theirs.length_m.sum() == pytest.approx(ours.length_m.sum(), rel=0.005)
    np.testing.assert_allclose(theirs.length_m, ours.length_m, atol=EDGE_M)
    np.testing.assert_allclose(theirs.width_mean_mm, ours.width_mean_mm, atol=0.03)
    assert theirs.hausdorff_distance(ours).max() < EDGE_M
    assert set(theirs.note[theirs.crack_id.isin(layer(FIRST).crack_id)]) == {NOTE}
    assert f"D:/DCIM/{deck_photos()[-1].name}" in set(layer(second, "photos").photo)


def test_regrade_works_while_another_program_has_the_file_open(second, engine):
    with held(second):
        engine("regrade", second, "--standard", "mlit")
    assert "mlit" in layer(second, "survey").standard[0].lower()


@pytest.mark.parametrize("name", ["demo.gpkg", "demo.ortho.tif"])
def test_a_rerun_names_the_file_that_is_held_and_changes_none(engine, name):
    before = {path: path.stat().st_mtime_ns for path in FOLDER.glob("*demo*")}
    with held(FOLDER / name):
        said = engine("map", PHOTOS, "-o", FIRST, "--overwrite", status=2)
    assert f"{windows_name(FOLDER / name)} is open in another program" in said
    assert {path: path.stat().st_mtime_ns for path in FOLDER.glob("*demo*")} == before


@pytest.mark.parametrize("ending", COMMANDS)
def test_every_export_is_as_on_linux(second, exports, tmp_path, ending):
    path = exports[ending]
    expected = getattr(crackgis, COMMANDS[ending])(second, tmp_path / path.name)
    assert path.stat().st_size == pytest.approx(expected.stat().st_size, rel=0.15 if ending == ".dxf" else 0.05)
    if ending == ".csv":
        assert path.read_bytes() == expected.read_bytes() and NOTE in path.read_text("utf-8-sig")


def test_an_export_names_the_file_that_is_held(second, engine):
    (path := FOLDER / "tabela.csv").write_text("the user's")
    with held(path):
        assert "tabela.csv is open in another program" in engine("export", second, "-o", path, "--overwrite", status=2)
    assert path.read_text() == "the user's" and not list(FOLDER.glob(".*.csv"))


def test_cancelling_ends_every_process_and_leaves_no_output(as_qgis):
    def running():
        return [each for each in psutil.process_iter(["cmdline"]) if "engine-a" in " ".join(each.info["cmdline"] or ())]

    assert as_qgis("cancel_a_map", PHOTOS, FOLDER / "przerwany.gpkg") == "cancelled"
    assert not psutil.wait_procs(running(), timeout=20)[1] and not list(FOLDER.glob("przerwany*"))


def test_a_linux_worker_can_read_the_paths_that_windows_sends(python):
    send = "from crackgis.files import *; import pickle; pickle_paths_for_any_system(); "
    send += r"print(pickle.dumps(Path(r'\\nas\mosty\a.jpg')).hex())"
    assert pickle.loads(bytes.fromhex(python(send))).resolve() == Path("/nas/mosty/a.jpg")
