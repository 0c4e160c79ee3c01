import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest

import crackgis
from tests.drawn_survey import crack, survey
from tests.helpers import layer, sql
from tests.reviewer import delete, draw, lines_of, mark, merge, redraw, rows, split, trim


def tapering(*line, face=0):
    """Its first 40% is 2 mm wide, and the rest 0.2 mm."""
    whole = crack(line, face=face)
    widths_mm = np.where(np.arange(len(whole.widths_mm)) < 0.4 * len(whole.widths_mm), 2.0, 0.2)
    return replace(whole, widths_mm=widths_mm, width_mean_mm=widths_mm.mean(), width_max_mm=2.0)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    cracks = [
        tapering((1, 0.5), (1, 1.5)),
        crack([(2, 0.5), (2, 1.0)], width_mm=0.2),
        crack([(2.001, 1.1), (2.001, 1.6)], width_mm=3),
        tapering((1, 0.1), (1, 0.9), face=1),
    ]
    return survey(tmp_path_factory.mktemp("edits") / "a.gpkg", cracks, searched=[(0, 4, 0.2)], sizes_m=[(4, 2), (4, 1)])


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original, tmp_path / "a.gpkg")


def regraded(path):
    """Returns length, greatest width and severity by ID. An export gives the same before, and a second regrade too."""
    with crackgis.export(path, path.with_suffix(".csv"), overwrite=True).open(encoding="utf-8-sig") as file:
        exported = {row["crack_id"]: float(row["length_m"] or 0) for row in csv.DictReader(file)}
    crackgis.regrade(path)
    once = layer(path)
    crackgis.regrade(path)
    assert layer(path).compare(once).to_dict() == {} and once.crack_id.is_unique
    assert exported == once[once.review != "rejected"].set_index("crack_id").length_m.fillna(0).to_dict()
    assert (
        set(layer(path, "widths").crack_id) <= set(once.crack_id)
        and not layer(path, "widths").duplicated("geometry").any()
    )
    return {
        row.crack_id: pytest.approx((row.length_m, row.width_max_mm, row.severity), abs=0.006, nan_ok=True)
        for row in once.itertuples()
    }


@pytest.mark.parametrize("copy_attributes", [True, False])
@pytest.mark.parametrize(("name", "length_m"), [("C0001", 1.0), ("C0004", 0.8)])
def test_each_half_of_a_split_has_its_own_length_width_and_grade(path, name, length_m, copy_attributes):
    split(path, name, 0.555, copy_attributes=copy_attributes)
    found = regraded(path)
    assert found[name] == (0.555 * length_m, 2, 3) and found["C0005"] == (0.445 * length_m, 0.2, 1)
    assert rows(path).origin["C0005"] == "model" and rows(path).edited_in["C0005"] == "this survey"


def test_a_trimmed_crack_loses_its_wide_end(path):
    redraw(path, "C0001", [[(1, 1.0, 100), (1, 1.5, 100)]])
    assert regraded(path)["C0001"] == (0.5, 0.2, 1)
    removed = layer(path, "set_aside")
    assert list(removed.reason) == ["removed"] and removed.length_m.item() == pytest.approx(0.5, abs=0.02)


def test_a_trimmed_part_that_is_put_back_has_its_widths_again(path):
    whole = lines_of(path, "C0001")
    redraw(path, "C0001", [[(1, 1.0, 100), (1, 1.5, 100)]])
    crackgis.regrade(path)
    redraw(path, "C0001", whole)
    assert regraded(path)["C0001"] == (1, 2, 3)


def test_a_merge_takes_the_wider_parts_grade(path):
    merge(path, "C0002", "C0003")
    found = regraded(path)
    assert found["C0002"] == (1, 3, 3) and "C0003" not in found


@pytest.mark.parametrize(
    ("line", "length_m"),
    [
        ([(1, 0.5), (1.015, 0.7), (1, 1), (1, 1.5)], 1.001),  # without heights
        ([(1, 0.5, 100), (1, 1.5, 100), (1.3, 1.9, 0)], 1.5),
        ([(1.2, 0.5, 100), (1.2, 1.5, 100)], 1),
    ],
)
def test_a_reshaped_extended_or_moved_crack_keeps_its_widths(path, line, length_m):
    redraw(path, "C0001", [line])
    assert regraded(path)["C0001"] == (length_m, 2, 3) and (layer(path, "widths").crack_id == "C0001").sum() >= 49


@pytest.mark.parametrize(("end_m", "length_m"), [(0.9, 0.5), (0.2, 0.8)])
def test_a_crack_drawn_over_another_counts_once_and_its_review_is_kept(path, end_m, length_m):
    mark(path, "C0002", note="first")
    draw(
        path,
        [(2.01, 0.98), (1.99, end_m - 0.38 * (end_m > 0.5))],
        note="second",
        gauged_width_mm=0.5,
        review="confirmed",
    )
    found = regraded(path)
    assert len(found) == 4 and rows(path).length_m["C0002"] == pytest.approx(length_m, abs=0.04)
    assert rows(path).loc["C0002", ["note", "review", "severity"]].tolist() == ["first\nsecond", "confirmed", 2]


def test_a_crack_drawn_across_or_off_another_is_its_own(path):
    draw(path, [(0.8, 1), (1.2, 1)])
    draw(path, [(1, 1.2), (1.2, 1.5)])
    found = regraded(path)
    assert found["C0005"] == (0.4, np.nan, np.nan) and found["C0006"] == (0.3606, np.nan, np.nan)


def test_a_copied_row_counts_once(path):
    redraw(path, "C0001", lines_of(path, "C0001"), lines_of(path, "C0001"))
    assert len(found := regraded(path)) == 4 and found["C0001"] == (1, 2, 3)


def test_no_id_or_width_of_a_deleted_crack_is_used_again(path):
    for expected in ("C0005", "C0006"):
        delete(path, max(rows(path).index))
        draw(path, [(3, 0.5), (3, 1.5)])
        assert regraded(path)[expected] == (1, np.nan, np.nan)


def test_a_typed_severity_holds_however_often_it_is_typed(path):
    draw(path, [(3, 0.5), (3, 1.5)], severity=2)
    for severity in (4, 2, 1):
        mark(path, "C0001", severity=severity)
        found = regraded(path)
        assert (found["C0001"], found["C0005"]) == ((1, 2, severity), (1, np.nan, 2))
    mark(path, "C0001", severity_override=4)
    assert regraded(path)["C0001"] == (1, 2, 4)
    mark(path, "C0001", severity_override=None)
    assert regraded(path)["C0001"] == (1, 2, 3)


@pytest.mark.parametrize("values", [{"gauged_width_mm": 0.4}, {"gauged_width_mm": "0,4"}, {"width_max_mm": 0.4}])
def test_a_gauged_width_governs_the_grade(path, values):
    for name in ("C0001", "C0002"):
        mark(path, name, **values)
    found = regraded(path)
    assert (found["C0001"], found["C0002"]) == ((1, 2, 2), (0.5, 0.2, 2))
    assert rows(path).loc["C0001", ["gauged_width_mm", "width_graded_mm", "borderline"]].tolist() == [0.4, 0.4, False]


def test_an_override_is_not_read_on_another_scale_and_returns_with_its_own(path):
    mark(path, "C0002", severity_override=4)
    summary = crackgis.regrade(path, "mlit")
    assert rows(path).severity["C0002"] == 3 and any("another standard" in note for note in summary.warnings)
    crackgis.regrade(path, "aashto-prestressed")
    assert rows(path).severity["C0002"] == 4


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("gauged_width_mm = 'wide'", "C0001 has the gauged_width_mm 'wide'. Make it a number"),
        ("gauged_width_mm = -1", "in millimetres"),
        ("severity = 'CS3'", "severity 'CS3'. Make it a whole number"),
        ("severity_override = 400", "1: CS1 good"),
        ("review = 'maybe'", "C0001 has the review 'maybe'. Use one of"),
        ("as_saved = 'x'", "kept by crackgis"),
        ("geom = x'47500001000000000102'", "geometry cannot be used"),
    ],
)
def test_a_value_that_cannot_be_read_is_named_and_nothing_changes(path, statement, words):
    sql(path, f"UPDATE cracks SET {statement} WHERE crack_id = 'C0001'")
    before = path.read_bytes()
    with pytest.raises(crackgis.InputError, match=f"a.gpkg.*{words}"):
        crackgis.regrade(path)
    assert path.read_bytes() == before


def test_trimming_a_wall_crack_changes_its_elevation(path):
    trim(path, "C0004", 0.5)
    assert regraded(path)["C0004"] == (0.4, 2, 3) and layer(path, "elevations").length.item() == pytest.approx(0.4)


def test_a_row_without_a_line_is_kept_and_counts_no_length(path, tmp_path):
    sql(path, "UPDATE cracks SET geom = NULL WHERE crack_id = 'C0002'; INSERT INTO cracks (note) VALUES ('to do')")
    assert crackgis.regrade(path).length_m == pytest.approx(2.3) and "to do" in set(layer(path).note)
    for name in ("a.csv", "a.dxf", "a.geojson"):
        assert crackgis.export(path, tmp_path / name).exists()
    assert "to do" in crackgis.report(path, tmp_path / "a.html").read_text("utf-8")
