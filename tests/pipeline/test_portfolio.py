"""An index of finished surveys: its ranking, its quantities, its exports, and how it follows a review."""

import csv
import gzip
import json
import random
import shutil
from pathlib import Path
from urllib.parse import unquote

import openpyxl
import pytest
import shapely
from bs4 import BeautifulSoup

import crackgis
from crackgis.pipeline.cache import file_facts
from crackgis.records.portfolio import StructureCondition, ranked
from tests.helpers import layer, sql
from tests.portfolio import FAIR, HOSTILE, finished
from tests.reviewer import mark, outline


def table(path, **options):
    written = crackgis.export(path, path.with_name("table.csv"), overwrite=True, **options)
    with written.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def conditions(path):
    return [(row["name"].lstrip("'"), row["condition"]) for row in table(path)]


def test_finished_surveys_are_ranked_by_severity_and_then_growth(index):
    rows = layer(index, "portfolio").set_index("name")
    assert rows["rank"].dropna().to_dict() == {HOSTILE: 1, "Ford": 2, "Weir": 3}
    assert list(rows.condition) == ["CS3 poor", "CS3 poor", "CS2 fair", "Not assessed"]
    mill = rows.loc[HOSTILE]
    assert (mill.structure_number, mill.surveys, mill.cracks, mill.grown_cracks, mill.new_cracks) == ("B-7", 2, 2, 1, 0)
    assert (mill.length_m, mill.worst_length_m, mill.growth_m_per_year) == pytest.approx((2.5, 1.5, 0.5), abs=0.02)
    assert (mill.geometry.x, mill.geometry.y) == pytest.approx((11.6, 48.1), abs=1e-4)
    assert mill.geopackage == "../jobs/mill/2027.gpkg" and rows.growth_m_per_year.isna().sum() == 3
    assert rows.cracks.isna()["Quay"] and "does not mean that it is sound" in rows.message["Quay"]


def test_the_order_is_by_level_then_growth_whatever_the_order_given():
    chance = random.Random(0)
    structures = [
        StructureCondition(shapely.Point(), f"{n}", "", "", 1, level=level, growth_m_per_year=growth, length_m=n)
        for n in range(50)
        for level, growth in [(chance.choice([None, 0, 1, 2, 3, 4]), chance.choice([None, 0, chance.random()]))]
    ]
    result = ranked(structures)
    assessed = [(each.level, each.growth_m_per_year or 0) for each in result if each.rank]
    assert result == ranked(chance.sample(structures, 50)) and assessed == sorted(assessed, reverse=True)
    assert [each.rank for each in result] == [*range(1, len(assessed) + 1), *[None] * (50 - len(assessed))]


def test_indexing_changes_no_survey_and_a_second_run_changes_nothing(index, run):
    office = index.parents[1]
    surveys, command = file_facts((office / "jobs").rglob("*")), ("map", office / "jobs", "-o", index.parent)
    status, printed = run(*command, "--overwrite")
    assert status == 0 and printed.count("finished already") == 5
    everything = file_facts(office.rglob("*.gpkg"))
    assert run(*command)[0] == 0 and file_facts(office.rglob("*.gpkg")) == everything
    assert file_facts((office / "jobs").rglob("*")) == surveys
    assert run(*command, "--dry-run")[0] == run("map", index.with_name("plan.toml"), "-o", office / "again")[0] == 0
    assert conditions(office / "again/index.gpkg") == conditions(index)


def test_copies_strangers_and_twin_bridges_are_told_apart(tmp_path):
    east = finished(tmp_path / "jobs/east.gpkg", [FAIR], number="12 E")
    finished(tmp_path / "jobs/west.gpkg", [], 2027, north_km=0.02, number="12 W")
    sql(east, "UPDATE survey SET source_digest = 'these photos'")
    mark(shutil.copy(east, east.with_name("east reviewed.gpkg")), "C0001", severity_override=4)
    layer(east).to_file(tmp_path / "jobs/mine.gpkg")
    (tmp_path / "jobs/cut.gpkg").write_bytes(east.read_bytes()[:9000])
    (tmp_path / "jobs/DJI_0001.JPG").touch()
    archive = crackgis.map_survey(tmp_path / "jobs", tmp_path / "out", only_finished=True)
    assert conditions(archive.index) == [("12 E", "CS4 severe"), ("12 W", "No crack found")]
    reasons = {Path(path).name: reason for path, reason in archive.left_out.items()}
    assert reasons.keys() == {"east.gpkg", "cut.gpkg"} and "saved later" in reasons["east.gpkg"]


def test_a_finished_survey_whose_orthomosaic_is_mapped_too_counts_once(mosaic, tmp_path):
    archive = crackgis.map_survey(mosaic.source.parent, tmp_path, dry_run=True)
    assert [entry.plan.inputs for entry in archive.surveys] == [[mosaic.source]]
    assert "mapped here" in archive.left_out[str(mosaic.summary.output)]


@pytest.mark.parametrize("units", ["metric", "us"])
def test_elements_are_those_that_each_survey_exports(index, units):
    own = table(index.parents[1] / "jobs/mill/2027.gpkg", layer="elements", units=units)[0]
    rows = table(index, layer="elements", units=units)
    shared = rows[0].keys() & own.keys()
    assert len(rows) == 4 and len(shared) >= 10 and all(rows[0][name] == own[name] for name in shared)
    assert rows[3]["not_assessed"] == rows[3]["total"] == {"metric": "15", "us": "161"}[units]


def test_an_index_is_exported_as_a_workbook_and_as_geojson(index):
    sql(index, "ALTER TABLE portfolio ADD COLUMN owner TEXT; UPDATE portfolio SET owner = 'county'")
    book = openpyxl.load_workbook(crackgis.export(index, index.with_suffix(".xlsx"), units="us"))
    assert book.sheetnames == ["portfolio", "elements", "quantities", "surveys", "cracks"]
    first = {title.value: cell for title, cell, *_ in book["portfolio"].columns}
    assert (first["name"].value, first["name"].data_type, first["owner"].value) == (HOSTILE, "s", "county")
    assert first["growth_ft_per_year"].value == pytest.approx(0.5 / 0.3048, abs=0.07)
    for name, shape, count in (("portfolio", "Point", 4), ("surveys", "Point", 5), ("cracks", "MultiLineString", 4)):
        features = json.loads(crackgis.export(index, index.with_name(f"{name}.geojson"), layer=name).read_bytes())
        assert [each["geometry"]["type"] for each in features["features"]] == [shape] * count
    with pytest.raises(crackgis.InputError, match="Give a survey"):
        crackgis.export(index, index.with_suffix(".dxf"))


def test_exports_follow_a_review_at_once_and_regrade_saves_it(index, run):
    jobs, before = index.parents[1] / "jobs", index.read_bytes()
    mark(jobs / "ford/2026.gpkg", "C0001", review="rejected")
    outline(jobs / "mill/2027.gpkg", [(2, 1), (3, 1), (3, 2)], kind="spall", severity=4)
    expected = [(HOSTILE, "CS4 severe"), ("Weir", "CS2 fair"), ("Ford", "No crack found"), ("Quay", "Not assessed")]
    assert conditions(index) == expected and index.read_bytes() == before
    status, printed = run("regrade", index)
    assert status == 0 and "CS4 severe" in printed and len(layer(index)) == 3
    assert layer(index, "portfolio").set_index("name").defects_m2[HOSTILE] == pytest.approx(0.5, abs=0.01)
    shutil.rmtree(jobs)
    assert conditions(index) == expected


def test_a_survey_that_cannot_be_read_is_no_sound_bridge_and_comes_back(index):
    weir = index.parents[1] / "jobs/weir.gpkg"
    mark(weir, "C0001", gauged_width_mm="wide")
    last = {each.name: each for each in crackgis.regrade(index).structures if each.rank is None}
    assert len(last) == 2 and any("gauged_width_mm" in each.message for each in last.values())
    mark(weir, "C0001", gauged_width_mm=5)
    assert ("Weir", "CS3 poor") in conditions(index)


@pytest.mark.parametrize("with_surveys", [True, False])
def test_an_index_of_the_last_release_opens(tmp_path, with_surveys):
    """Version 0.5.0 wrote it, for the survey format3.gpkg."""
    for name in ("index3", "format3")[: 1 + with_surveys]:
        packed = Path(__file__).parents[1] / f"data/{name}.gpkg.gz"
        (tmp_path / f"{name}.gpkg").write_bytes(gzip.decompress(packed.read_bytes()))
    index = tmp_path / "index3.gpkg"
    before, cracks = index.read_bytes(), layer(index)
    (row,) = table(index)
    assert row["condition"] == cracks.severity_name[cracks.severity.idxmax()]
    assert (row["rank"], int(row["cracks"])) == ("1", len(cracks))
    assert float(row["length_m"]) == pytest.approx(cracks.length_m.sum(), abs=1e-3)
    assert bool(table(index, layer="quantities")) == with_surveys and index.read_bytes() == before
    assert row["condition"] in crackgis.report(index, tmp_path / "old.html").read_text("utf-8")
    crackgis.regrade(index)
    assert table(index) == [row] and set(layer(index, "surveys").owner) == {"county"}


def test_the_report_ranks_the_structures_and_links_to_their_surveys(index, tmp_path):
    page = BeautifulSoup(crackgis.report(index, tmp_path / "to send/all.html", units="us").read_bytes(), "html.parser")
    ranking, elements = (
        [[cell.text.strip() for cell in row("td")] for row in each("tr") if row("td")] for each in page("table")[:2]
    )
    assert [row[:4] for row in ranking] == [
        ["1", HOSTILE, "B-7", "CS3 poor"],
        ["2", "Ford", "–", "CS3 poor"],
        ["3", "Weir", "–", "CS2 fair"],
        ["–", "Quay", "–", "Not assessed"],
    ]
    assert ranking[0][5:] == ["2", "8.20", "0.079", "1.64"] and ranking[3][5:] == ["–"] * 4
    assert elements == [["Deck", "12", "ft²", *list(table(index, layer="elements", units="us")[0].values())[5:11]]]
    assert "2 Ford" in page.svg.text and "48.1°N" in page.svg.text and "Brücke" not in [each.text for each in page("b")]
    links = [tmp_path / "to send" / unquote(link["href"]) for link in page("a")]
    assert len(links) == 5 and all(map(Path.is_file, links))
    assert crackgis.report(index, tmp_path / "all.pdf").read_bytes().startswith(b"%PDF")
