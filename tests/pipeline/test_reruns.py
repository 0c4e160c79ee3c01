import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import fiona
import pytest

import crackgis
from crackgis.pipeline import publishing
from crackgis.pipeline.flight import second_pass
from tests.helpers import layer, resaved, sql


@pytest.fixture
def done(mosaic, tmp_path):
    return shutil.copy(mosaic.summary.output, tmp_path / "deck.gpkg")


def test_the_same_run_again_changes_nothing(mosaic, done, run):
    before = done.read_bytes()
    status, printed = run("map", mosaic.source, "-o", done, "--workers", 1)
    assert status == 0 and "Already done" in printed and done.read_bytes() == before


def test_another_run_needs_overwrite(mosaic, done, run):
    before = done.read_bytes()
    status, printed = run("map", mosaic.source, "-o", done, "--date", "2026-01-02")
    assert status == 2 and "--overwrite" in printed and done.read_bytes() == before
    assert run("map", mosaic.source, "-o", done, "--date", "2026-01-02", "--overwrite")[0] == 0
    assert set(layer(done).survey_date.astype(str)) == {"2026-01-02"}


def test_a_changed_photo_is_another_run_and_outputs_among_the_photos_are_not(photos, run):
    command = "map", photos, "-o", photos / "o.gpkg"
    assert run(*command)[0] == 0
    assert "Already done" in run(*command)[1]
    os.utime(photos / "DJI_0001.JPG", (1e9, 1e9))
    assert run(*command)[0] == 2


@pytest.mark.parametrize("name", ["o.gpkg", "o.ortho.tif"])
def test_other_peoples_files_are_not_replaced(flight, mosaic, tmp_path, run, name):
    theirs = shutil.copy(mosaic.source, tmp_path / name)
    status, printed = run("map", flight.source, "-o", tmp_path / "o.gpkg")
    assert status == 2 and name in printed and theirs.read_bytes() == mosaic.source.read_bytes()


def test_overwrite_keeps_what_the_reviewer_did(mosaic, done):
    sql(
        done,
        """ALTER TABLE cracks ADD COLUMN remark TEXT;
        UPDATE cracks SET review = 'confirmed', remark = 'gauged; Brücke' WHERE crack_id = 'C0001';
        UPDATE cracks SET review = 'rejected' WHERE crack_id = 'C0002';""",
    )
    with fiona.open(done, "a", layer="cracks") as cracks:
        x, y = cracks.bounds[:2]
        line = {"type": "MultiLineString", "coordinates": [[(x, y, 0), (x + 0.1, y, 0)]]}
        cracks.write({"geometry": line, "properties": dict.fromkeys(cracks.schema["properties"]) | {"remark": "drawn"}})
    before = layer(done).set_index("crack_id")
    summary = crackgis.map_survey(mosaic.source, done, overwrite=True, crs="EPSG:25832")
    after = layer(done).set_index("crack_id")
    assert len(after) == len(before) and after.index.is_unique
    assert (after.review["C0001"], after.remark["C0001"], after.review["C0002"]) == (
        "confirmed",
        "gauged; Brücke",
        "rejected",
    )
    assert after.length_m["C0001"] == before.length_m["C0001"]
    assert after[after.remark == "drawn"].length.item() == pytest.approx(0.1, abs=1e-4)
    assert summary.length_m == pytest.approx(mosaic.summary.length_m - before.length_m["C0002"] + 0.1, abs=1e-3)
    assert set(layer(done, "widths").crack_id) == set(after.index[after.origin == "model"])


def test_overwrite_keeps_the_users_own_layers_and_styles(mosaic, done):
    spalls = layer(done).iloc[:2][["geometry"]].assign(depth_mm=[12, 30])
    spalls.to_file(done, layer="spalls")
    sql(
        done,
        """UPDATE layer_styles SET useAsDefault = 0 WHERE f_table_name = 'cracks';
        INSERT INTO layer_styles (f_table_name, styleName, styleQML, useAsDefault)
            VALUES ('cracks', 'office', '<q/>', 1);
        CREATE TABLE qgis_projects (name TEXT PRIMARY KEY, metadata BLOB, content BLOB);
        INSERT INTO qgis_projects VALUES ('bridge', '', 'abc');""",
    )
    crackgis.map_survey(mosaic.source, done, overwrite=True)
    assert layer(done, "spalls").equals(spalls[["depth_mm", "geometry"]])
    with closing(sqlite3.connect(done)) as database:
        assert database.execute("SELECT content FROM qgis_projects").fetchall() == [("abc",)]
        defaults = "SELECT styleName FROM layer_styles WHERE f_table_name = 'cracks' AND useAsDefault"
        assert database.execute(defaults).fetchall() == [("office",)]
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_a_reviewed_crack_that_is_not_found_again_is_kept(mosaic, done, tmp_path):
    sql(done, "UPDATE cracks SET review = 'sealed' WHERE crack_id = 'C0003'")
    plain = resaved(mosaic.source, tmp_path / "plain.tif", lambda bands: bands * 0 + 150)
    summary = crackgis.map_survey(plain, done, overwrite=True)
    assert layer(done)[["crack_id", "review"]].values.tolist() == [["C0003", "sealed"]]
    assert "not found by this run: 1 crack" in summary.warnings[-1]


def test_a_file_that_is_being_edited_is_left_alone(mosaic, done, run):
    with closing(sqlite3.connect(done)) as editor:
        editor.executescript("PRAGMA journal_mode = WAL; BEGIN; DELETE FROM survey")
        status, printed = run("map", mosaic.source, "-o", done, "--overwrite")
    assert status == 2 and "being edited" in printed


def test_a_newer_format_is_not_overwritten(mosaic, done, run):
    sql(done, "UPDATE survey SET format_version = 99")
    status, printed = run("map", mosaic.source, "-o", done, "--overwrite")
    assert status == 2 and "newer crackgis" in printed


def test_a_stopped_run_leaves_nothing_and_resumes(flight, tmp_path, monkeypatch):
    decode, decoded = second_pass.decode, []
    monkeypatch.setattr(second_pass, "decode", lambda photo, rows: decoded.append(photo.path) or decode(photo))

    def stop(stage, done, total):
        if stage == "Finding cracks" and done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        crackgis.map_survey(flight.source, tmp_path / "o.gpkg", progress=stop, workers=1)
    assert not list(tmp_path.iterdir()) and 3 <= len(decoded) < 8
    (tmp_path / ".o.gpkg.draft").mkdir()  # as a killed run leaves them
    shutil.copy(flight.summary.image, tmp_path / "o.ortho.tif")
    crackgis.map_survey(flight.source, tmp_path / "o.gpkg")
    assert len(decoded) == len(set(decoded)) == 8
    assert layer(tmp_path / "o.gpkg").equals(layer(flight.summary.output))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["o.gpkg", "o.ortho.tif"]


def test_a_failed_write_leaves_the_old_file(mosaic, done, run, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(publishing, "write_inspection", full_disk)
    before = done.read_bytes()
    status, printed = run("map", mosaic.source, "-o", done, "--overwrite")
    assert status == 2 and "No space left" in printed
    assert done.read_bytes() == before and list(done.parent.iterdir()) == [done]


def test_two_runs_cannot_write_one_file(mosaic, tmp_path):
    refusals = []

    def second_run(stage, done, total):
        with pytest.raises(crackgis.InputError, match="Another crackgis run") as refusal:
            crackgis.map_survey(mosaic.source, tmp_path / "o.gpkg", overwrite=True)
        refusals.append(refusal)

    assert crackgis.map_survey(mosaic.source, tmp_path / "o.gpkg", progress=second_run).cracks == mosaic.summary.cracks
    assert refusals


@pytest.mark.parametrize("room_bytes", [1_000, 250_000])
def test_a_disk_that_fills_at_any_step_is_named_and_harms_nothing(flight, tmp_path, room_bytes):
    resource = pytest.importorskip("resource")
    for path in (flight.summary.output, flight.summary.image):
        shutil.copy(path, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command = [sys.executable, "-m", "crackgis", "map", flight.source, "-o", tmp_path / "deck.gpkg", "--overwrite"]
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room_bytes, room_bytes))
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 2 and "disk has room" in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("free_mb", "searched"), [([0.1], False), ([99, 0.1], True)])
def test_an_image_is_not_begun_on_a_disk_too_full_to_finish_it(flight, tmp_path, monkeypatch, free_mb, searched):
    frees, stages = iter(free_mb), set()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=next(frees) * 10**6))
    with pytest.raises(crackgis.InputError, match=" 0 MB are free"):
        crackgis.map_survey(flight.source, tmp_path / "o.gpkg", progress=lambda stage, *_: stages.add(stage))
    assert ("Finding cracks" in stages) == searched and not list(tmp_path.iterdir())
