"""A tree of cards, mapped as an archive and then mapped again."""

import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import geopandas
import numpy as np
import psutil
import pytest
import shapely

import crackgis
from crackgis.pipeline import cache, mapping
from tests.archives import FIRST, OTHER, SECOND, alive, same_cracks, started, wait_for
from tests.helpers import layer, sql


@pytest.fixture
def out(archive, tmp_path):
    return shutil.copytree(archive.index.parent, tmp_path / "out")


def test_a_tree_gives_its_surveys_their_growth_and_an_index(archive, flight):
    folder, surveys = archive.index.parent, layer(archive.index, "surveys").set_index("survey")
    ortho = "48.1000N_11.6000E_ortho"
    assert surveys.current.to_dict() == {FIRST: False, SECOND: True, ortho: False, OTHER: True}
    assert (
        set(surveys.status) == {"done"} and surveys.worst_severity[FIRST] == layer(flight.summary.output).severity.max()
    )
    assert same_cracks(folder / f"{FIRST}.gpkg", flight.summary.output)
    assert surveys.geometry[FIRST].contains(layer(flight.summary.output).to_crs(4326).union_all())
    photos = layer(folder / f"{FIRST}.gpkg", "photos")
    assert (photos.status == "used").sum() == 8 and len(photos) == 12 and photos.reason.notna().sum() == 4
    assert set(layer(folder / f"{OTHER}.gpkg", "photos").status) == {"used"} and surveys.photos[OTHER] == 8
    assert {Path(path).name for path in archive.left_out} == {"a.MP4", "a.MRK", "a.obs", "dsm.tif"}

    first, second = (layer(folder / f"{name}.gpkg").set_index("crack_id") for name in (FIRST, SECOND))
    assert set(first.index) == set(second.index) and first.distance(second, align=True).max() < 0.05
    assert set(layer(folder / surveys.growth[SECOND], "changes").change) == {"stable"}
    current = layer(archive.index)
    assert current.groupby("survey").size().to_dict() == {SECOND: len(second), OTHER: surveys.cracks[OTHER]}
    assert not [path for path in folder.iterdir() if path.suffix not in (".gpkg", ".tif")]


def test_a_second_run_does_nothing_but_bring_reviews_into_the_index(cards, archive, out, run, monkeypatch):
    monkeypatch.setattr(mapping, "_mapped", None)
    sql(out / f"{OTHER}.gpkg", "UPDATE cracks SET review = 'rejected' WHERE crack_id = 'C0001'")
    layer(out / "index.gpkg", "surveys").to_file(out / "index.gpkg", layer="mine")
    status, printed = run("map", cards, "-o", out)
    assert status == 0 and printed.count("unchanged") == 4
    assert (
        len(layer(out / "index.gpkg")) == len(layer(archive.index)) - 1 and len(layer(out / "index.gpkg", "mine")) == 4
    )
    stamps = cache.file_facts(out.iterdir())
    (out / f".{FIRST}.gpkg.draft").mkdir()  # as a run leaves it that is killed at its very end
    assert run("map", cards, "-o", out)[0] == 0 and cache.file_facts(out.iterdir()) == stamps


def test_a_visit_is_redone_when_an_earlier_one_arrives_and_not_when_that_leaves(cards, tmp_path, run):
    new, out = sorted((cards / "new").glob("*.JPG")), tmp_path / "out"
    assert run("map", *new, "-o", out, "--no-ortho")[0] == 0
    assert "unchanged" not in run("map", *new, cards / "カード 1", "-o", out, "--no-ortho")[1]
    assert set(layer(out / f"{SECOND}.gpkg", "changes").change) == {"stable"}
    before = (out / f"{SECOND}.gpkg").read_bytes()
    assert "unchanged" in run("map", *new, "-o", out, "--no-ortho")[1]
    assert (out / f"{SECOND}.gpkg").read_bytes() == before


def test_surveys_stay_listed_without_their_photos_and_are_not_redone_when_those_return(cards, archive, out, run):
    status, printed = run("map", out, "-o", out)
    assert status == 0 and printed.count("finished already") == 4
    assert layer(out / "index.gpkg").equals(layer(archive.index))
    assert run("map", cards, out, "-o", out)[1].count("unchanged") == 4


def test_a_visit_takes_its_ids_from_a_finished_survey(cards, flight, tmp_path):
    inputs = [flight.summary.output, *(cards / "new").glob("*.JPG")]
    (row,) = layer(crackgis.map_survey(inputs, tmp_path, no_ortho=True).index, "portfolio").itertuples()
    assert (row.surveys, row.cracks, row.grown_cracks, row.new_cracks) == (2, flight.summary.cracks, 0, 0)
    assert set(layer(tmp_path / row.geopackage, "changes").change) == {"stable"}


def test_cracks_that_the_last_visit_did_not_see_stay_current(cards, flight, tmp_path):
    for path in sorted((cards / "new").glob("*.JPG"))[:4]:  # one strip of the two
        shutil.copy(path, tmp_path)
    index = crackgis.map_survey([cards / "カード 1/100MEDIA", flight.source, tmp_path], tmp_path / "out").index
    current = layer(index)
    assert set(current.survey) == {FIRST, SECOND} and sorted(current.crack_id) == sorted(
        layer(flight.summary.output).crack_id
    )


def test_the_plan_can_be_edited_and_run(cards, out, mosaic, tmp_path, run):
    assert run("map", cards, "-o", out, "--dry-run")[0] == 0
    plan = out / "plan.toml"
    assert run("map", plan, "-o", out)[1].count("unchanged") == 4
    edited = plan.read_text().replace('name = "48.1000N_11.6000E_ortho"', 'Name = "Mill"\ndate = 2020-03-04')
    plan.write_text(edited, "utf-8-sig", newline="\r\n")
    status, printed = run("map", cards, "-o", out, "--dry-run")
    assert status == 2 and "may have edited" in printed
    status, printed = run("map", plan, "-o", out, "--workers", 1)
    assert status == 0 and set(layer(out / "Mill.gpkg").survey_date.astype(str)) == {"2020-03-04"}
    assert len(layer(out / "Mill.gpkg")) == mosaic.summary.cracks
    assert "Not compared with Mill.gpkg" in layer(out / f"{FIRST}.gpkg", "survey").warnings.item()


def test_each_structure_gets_its_own_part_of_the_bridge_file(cards, out, tmp_path):
    shapes = [shapely.box(11.5999, y - 0.0001, 11.6001, y + 0.0001) for y in (48.1, 48.2)]
    shapes += [shapely.LineString([(11.599, y), (11.601, y)]) for y in (48.1, 48.2)]
    bridges = geopandas.GeoDataFrame({"name": ["Mill", "Ford", "axis", "axis"]}, geometry=shapes, crs=4326)
    bridges.to_crs(25832).to_file(tmp_path / "bridges.gpkg")
    current = layer(crackgis.map_survey(cards, out, bridge=tmp_path / "bridges.gpkg", workers=1).index)
    assert set(zip(current.structure, current.element, strict=True)) == {("Mill", "Mill"), ("Ford", "Ford")}
    assert current.station_m.between(72, 77).all()
    mill = out / f"{current.survey[current.structure == 'Mill'].iloc[0]}.gpkg"
    before = layer(mill, "widths")
    crackgis.regrade(mill, "mlit", tmp_path / "bridges.gpkg", "Mill")
    assert set(layer(mill).element) == {"Mill"} and layer(mill, "widths").equals(before)


def test_an_index_that_is_open_or_not_ours_is_left_alone(cards, out, mosaic, run):
    with closing(sqlite3.connect(out / "index.gpkg")) as editor:
        editor.executescript("PRAGMA journal_mode = WAL; BEGIN; DELETE FROM files")
        assert "being edited" in run("map", cards, "-o", out)[1]
    shutil.copy(mosaic.summary.output, out / "index.gpkg")
    assert "index.gpkg: not the index" in run("map", cards, "-o", out)[1]


def test_killed_at_random_moments_it_ends_with_the_same_cracks(cards, archive, tmp_path, monkeypatch):
    monkeypatch.setenv("CRACKGIS_CACHE", str(tmp_path / "cache"))
    out, steps = tmp_path / "out", {}
    for pause_s in np.random.default_rng(0).uniform(0, 1.5, 10):
        process = started("crackgis", "map", cards, "-o", out, "--workers", 2, "--progress", "json")
        next(line for line in process.stdout if b"Mapping surveys" in line)
        time.sleep(1.5 + pause_s)
        if process.poll() is not None:  # the earlier runs had left it little to do
            assert layer(out / "index.gpkg").equals(layer(archive.index))
            shutil.rmtree(out)
            steps.clear()
            continue
        family = [process]
        with suppress(psutil.NoSuchProcess):  # it may be just ending
            family += process.children(recursive=True)
            assert not [port for each in family for port in each.net_connections()]
        process.kill()
        process.wait()
        wait_for(lambda: not any(map(alive, family)), 10)  # noqa: B023
        for path in out.glob("*.gpkg"):
            assert path.name != "index.gpkg" or len(layer(path, "surveys")) == 4
            assert "growth" in path.name or "index" in path.name or same_cracks(path, archive.index.parent / path.name)
        for path in (tmp_path / "cache").glob("runs/*/photo*"):  # a step that was redone would be a new file
            assert steps.setdefault(path, path.stat().st_ino) == path.stat().st_ino
    assert layer(crackgis.map_survey(cards, out).index).equals(layer(archive.index))
    assert {path.name for path in out.iterdir()} == {path.name for path in archive.index.parent.iterdir()}
