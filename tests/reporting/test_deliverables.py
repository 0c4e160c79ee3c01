"""Defects, the quantities to file and US units, which every deliverable must give alike."""

import csv
import json
import re

import ezdxf
import numpy as np
import openpyxl
import pytest
import shapely
import trimesh

import crackgis
from crackgis.reporting.elements import _apportioned
from tests.drawn_survey import bridge_file, crack, mapped
from tests.helpers import layer, sql
from tests.reviewer import outline

FOOT_M = 0.3048
HOSTILE = "=1+1 <b>Brücke 桥</b>"
CRACKS = [crack([(1.05, 0.2), (1.05, 0.2 + 4 * FOOT_M)], width_mm=0.508)]
STATES = ("cs1", "cs2", "cs3", "cs4", "not_assessed")


@pytest.fixture
def spalled(tmp_path):
    """A deck with a spall of 0.5 m2 and a crack of 4 ft, and a girder with 0.2 m2 of rust."""
    elements = {"Deck": (0, 0, 10, 4, {"face": "deck", "element_number": "12"})}
    elements["Girder"] = (0, -0.1, 10, 0.1, {"face": "wall", "element_number": "110"})
    path = mapped(tmp_path / "a.gpkg", CRACKS, bridge=bridge_file(tmp_path / "b.geojson", **elements)).output
    outline(path, [(5, 1), (6, 1), (6, 1.5), (5, 1.5)], kind="spall", severity=3, note=HOSTILE)
    outline(path, [(2, 0, 99.2), (2.5, 0, 99.2), (2.5, 0, 99.6), (2, 0, 99.6)], kind="Rust ", severity=2)
    return path


def table(path, **options):
    written = crackgis.export(path, path.with_suffix(".csv"), overwrite=True, **options)
    with written.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_defect_gets_its_true_area_face_and_element(spalled):
    summary = crackgis.regrade(spalled)
    rows = layer(spalled, "defects")
    assert rows[["defect_id", "kind", "face_id", "element"]].values.tolist() == [
        ["D0001", "spall", "F1", "Deck"],
        ["D0002", "rust", "F2", "Girder"],
    ]
    assert rows.area_m2.tolist() == pytest.approx([0.5, 0.2], abs=1e-3)
    assert (summary.defects, summary.defects_m2) == (2, pytest.approx(0.7, abs=1e-3))
    assert shapely.get_coordinates(rows.geometry[0], include_z=True)[:, 2] == pytest.approx(100, abs=1e-3)


def test_a_defect_on_no_face_is_kept_and_named_but_not_counted(spalled):
    outline(spalled, [(50, 1), (51, 1), (51, 2)], kind="spall", severity=4)
    summary = crackgis.regrade(spalled)
    assert summary.defects == 2 and len(layer(spalled, "defects")) == 3
    assert "On no face of this survey, and so not counted: 1 defect." in summary.warnings


def test_elements_are_filed_in_whole_feet_that_add_up(spalled):
    deck, girder = table(spalled, layer="elements", units="us")
    assert [deck[key] for key in ("element_number", "unit", "total", "defect_codes")] == [
        "12",
        "ft2",
        "431",
        "1080 1130",
    ]
    assert [girder[key] for key in ("element_number", "unit", "total", "defect_codes")] == ["110", "ft", "33", "1120"]
    # The crack enters five square feet, the spall of 3.3 by 1.6 ft four by two, and the rust three running feet.
    assert [int(deck[state]) for state in STATES] == [418, 5, 8, 0, 0]
    assert [int(girder[state]) for state in STATES] == [30, 3, 0, 0, 0]


def test_rounded_states_add_up_and_lose_no_damage():
    random = np.random.default_rng(0)
    for _ in range(500):
        amounts = random.exponential(1, 5) * random.choice([0, 0.2, 3, 100], 5) + (4, 0, 0, 0, 0)
        whole = _apportioned(amounts.tolist())
        assert sum(whole) == round(amounts.sum()) and min(whole) >= 0 and np.abs(whole - amounts).max() < 4
        assert all(whole[state] for state in (1, 2, 3) if amounts[state])


def test_every_deliverable_gives_the_same_figures_in_us_units(spalled):
    (row,) = table(spalled, units="us")
    assert (float(row["length_ft"]), float(row["width_max_in"])) == pytest.approx((4, 0.02), rel=1e-3)

    book = openpyxl.load_workbook(crackgis.export(spalled, spalled.with_suffix(".xlsx"), units="us"))
    assert book.sheetnames == ["cracks", "defects", "quantities", "elements", "photos"]
    cells = {title.value: cell for title, cell, _ in book["defects"].columns}
    assert cells["area_ft2"].value == pytest.approx(5.382, abs=0.01)
    assert (cells["note"].value, cells["note"].data_type) == (HOSTILE, "s")
    assert [cell.value for cell in book["elements"][2]][3:9] == [431, 418, 5, 8, 0, 0]

    drawing = ezdxf.readfile(crackgis.export(spalled, spalled.with_suffix(".dxf"), units="us"))
    shapes = [
        shapely.Polygon(each.get_points("xy")) for each in drawing.modelspace().query("LWPOLYLINE[layer=='DEFECTS']")
    ]
    assert drawing.units == ezdxf.units.FT and not drawing.audit().has_errors
    assert [shape.area for shape in shapes] == pytest.approx([5.382, 2.153], abs=0.01)

    page = crackgis.report(spalled, spalled.with_suffix(".html"), units="us").read_text("utf-8")
    assert all(words in page for words in ("4.00 ft in all", "<b>0.020 in</b>", ">5.38<", ">418<", "0.012 in or wider"))
    assert "<b>Brücke" not in page and not re.search(r"[\d,] (mm|m|m²)[<.,; ]", page.partition("</style>")[2])

    features = json.loads(crackgis.export(spalled, spalled.with_suffix(".geojson"), layer="defects").read_bytes())
    assert [each["geometry"]["type"] for each in features["features"]] == ["Polygon"] * 2


def test_the_3d_model_has_the_faces_at_true_size_with_their_marks(spalled):
    meshes = trimesh.load_scene(crackgis.export(spalled, spalled.with_suffix(".glb"))).geometry
    areas_m2 = {name: mesh.area for name, mesh in meshes.items()}
    assert areas_m2 == pytest.approx(
        {
            "F1 deck": 40,
            "F2 wall": 10,
            "Cracks CS2 fair": 0.008 * 4 * FOOT_M,
            "Defects CS3 poor": 0.5,
            "Defects CS2 fair": 0.2,
        },
        rel=0.01,
    )
    assert meshes["F1 deck"].face_normals[0] == pytest.approx([0, 1, 0], abs=1e-3)  # glTF's y is up
    assert meshes["F1 deck"].visual.material.baseColorTexture.size == (1250, 500)


def test_defects_survive_a_rerun_and_carry_into_the_next_survey(spalled):
    mapped(spalled, CRACKS, overwrite=True)
    later = mapped(spalled.with_name("b.gpkg"), CRACKS, 2027, {"shift_m": (0.3, 0.2, 0)}, previous=spalled).output
    for path in (spalled, later):
        rows = layer(path, "defects")
        assert rows[["defect_id", "face_id", "severity"]].values.tolist() == [["D0001", "F1", 3], ["D0002", "F2", 2]]
        assert rows.note[0] == HOSTILE and rows.area_m2.tolist() == pytest.approx([0.5, 0.2], abs=0.005)
    sql(later, "DELETE FROM defects WHERE defect_id = 'D0002'; UPDATE defects SET severity = 4")
    mapped(later, CRACKS, 2027, {"shift_m": (0.3, 0.2, 0)}, previous=spalled, overwrite=True)
    assert layer(later, "defects")[["defect_id", "severity"]].values.tolist() == [["D0001", 4]]
