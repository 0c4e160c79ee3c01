"""The drawing for CAD: its sheets and their scales, its plan, its labels, its schedule and its users' text."""

import io
import itertools
import re
from dataclasses import replace

import ezdxf
import numpy as np
import pyproj
import pytest
import shapely
from ezdxf import bbox
from PIL import Image

import crackgis
from crackgis.pipeline.loading import load
from crackgis.reporting.dxf.pen import fitted, text_width_mm, wrapped
from crackgis.reporting.dxf.writing import write_dxf
from crackgis.reporting.units import Units
from tests.drawn_survey import FRAME, UTM, bridge_file, crack, survey
from tests.helpers import layer
from tests.reviewer import mark, outline

FOOT_M = 0.3048
CODES = "%%d \\P %<\\AcVar Date>% ^J \\U+0041 Brücke 桥"
CRACKS = [crack([(1, 1), (1, 2.5)], width_mm=2), crack([(3, 1), (4, 1)]), crack([(2, 0.1), (2, 0.9)], face=1)]


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    """A deck and a girder with three cracks and a spall, private notes, a logo, and names full of CAD's codes."""
    folder = tmp_path_factory.mktemp("drawing")
    elements = {CODES: (0, 0, 10, 4, {"face": "deck"}), "Girder": (0, -0.1, 10, 0.1, {"face": "wall"})}
    path = survey(folder / "mill.gpkg", CRACKS)
    crackgis.regrade(path, bridge=bridge_file(folder / "bridge.geojson", **elements))
    mark(path, "C0001", note="Private remark", reviewer="Private person")
    outline(path, [(5, 1), (6, 1), (6, 1.5), (5, 1.5)], kind="spall", severity=4, note="Private remark")
    Image.new("RGB", (90, 30), "navy").save(folder / "logo.png")
    crackgis.describe(path, structure_name="Mill Lane", structure_number="B-7", client=CODES, logo=folder / "logo.png")
    return path


@pytest.fixture(scope="module", params=["metric", "us"])
def drawing(described, request):
    return ezdxf.readfile(crackgis.export(described, described.with_name(f"{request.param}.dxf"), units=request.param))


def metres_a_unit(drawing):
    return FOOT_M if drawing.units == ezdxf.units.FT else 1.0


def sheets(drawing):
    return [drawing.layout(name) for name in drawing.layout_names_in_taborder()[1:]]


def views(sheet):
    return [each for each in sheet.query("VIEWPORT") if each.dxf.id != 1]


def texts(space, layers=".*"):
    return space.query(f"TEXT[layer?'{layers}']")


def lines(drawing, layers):
    found = drawing.modelspace().query(f"LWPOLYLINE[layer?'{layers}']")
    return [shapely.LineString(each.get_points("xy")) for each in found]


def boxes(entities):
    return [shapely.box(*each.extmin.vec2, *each.extmax.vec2) for each in bbox.multi_flat(entities, fast=True)]


def assert_apart(entities):
    shapes = boxes(entities)
    first, second = shapely.STRtree(shapes).query(shapes, "intersects")
    assert len(shapes) > 1 and not [
        (entities[i].dxf.text, entities[j].dxf.text) for i, j in zip(first, second, strict=True) if i < j
    ]


def test_it_passes_its_audit_and_every_sheet_has_a_title_block(drawing):
    auditor = drawing.audit()
    assert not auditor.errors and not auditor.fixes
    for number, sheet in enumerate(sheets(drawing), 1):
        written = {text.plain_text() for text in texts(sheet)}
        assert {"Mill Lane", "B-7", "2026-05-01", f"{number} of {len(sheets(drawing))}", "CS4 severe"} <= written
        assert_apart(texts(sheet))
        paper = shapely.box(*itertools.chain(*sheet.get_paper_limits()))
        assert all(paper.contains(each) for each in boxes(sheet.query("TEXT LWPOLYLINE IMAGE")))


def test_each_viewport_is_at_the_scale_that_its_sheet_states_and_they_show_every_crack(drawing):
    paper_unit_m, shown = 0.0254 if drawing.units == ezdxf.units.FT else 0.001, []
    for sheet in sheets(drawing):
        for view in views(sheet):
            scale = view.dxf.view_height * metres_a_unit(drawing) / (view.dxf.height * paper_unit_m)
            assert scale == pytest.approx(round(scale)) and re.search(
                rf"\b1:{scale:.0f}\b", " ".join(t.dxf.text for t in texts(sheet))
            )
            shown.append(shapely.box(*view.get_modelspace_limits()))
    assert len(shown) == 3 and all(shapely.union_all(shown).contains(lines(drawing, ".*CRACK_.*")))


def test_the_deck_is_also_in_map_coordinates_and_counts_once(drawing, described):
    unit_m = metres_a_unit(drawing)
    assert sum(line.length for line in lines(drawing, "CRACK_.*")) * unit_m == pytest.approx(3.3)
    (poor,) = lines(drawing, "MAP_CRACK_CS3_POOR")
    assert (
        shapely.hausdorff_distance(shapely.transform(poor, lambda xy: xy * unit_m), layer(described).geometry[0]) < 1e-3
    )
    corners = shapely.get_coordinates(lines(drawing, "MAP_MEMBERS")) * unit_m
    assert np.abs(corners - FRAME.to_map(np.array([(10.0, 4)]), UTM)).max(axis=1).min() < 1e-3
    assert len(lines(drawing, "MAP_CRACK_.*")) == 2 and lines(drawing, "MAP_AXIS")


def test_stations_and_heights_are_where_their_figures_say(drawing):
    """The poor crack is at station 6 m, and the girder's starts at a height of 99.1 m."""
    unit_m, figures = metres_a_unit(drawing), texts(drawing.modelspace(), "FACE_TITLE")
    numbers = [(float(each.dxf.text), each) for each in figures if re.fullmatch(r"[\d.]+", each.dxf.text)]
    (poor,), on_girder = lines(drawing, "CRACK_CS3_POOR"), min(lines(drawing, "CRACK_.*"), key=lambda n: n.bounds[1])
    stations = [
        (n, each.dxf.insert.x) for n, each in numbers if each.dxf.halign == 1 and each.dxf.insert.y > poor.bounds[3]
    ]
    assert len(stations) > 3 and [(n - x + poor.bounds[0]) * unit_m for n, x in stations] == pytest.approx(
        [6] * len(stations), abs=0.01
    )
    heights = [n - each.dxf.insert.y - each.dxf.height / 2 for n, each in numbers if n * unit_m > 90]
    assert heights and [(n + on_girder.bounds[1]) * unit_m for n in heights] == pytest.approx(
        [99.1] * len(heights), abs=0.01
    )


def test_each_picture_is_beside_the_drawing_and_under_its_cracks(drawing, described):
    images = drawing.modelspace().query("IMAGE")
    assert [each.dxf.layer for each in images] == ["MAP_IMAGE", "IMAGE", "IMAGE"]
    for image, cracks in zip(images, ("MAP_CRACK_CS3_POOR", "CRACK_CS3_POOR"), strict=False):
        grey = np.array(Image.open(described.parent / image.image_def.dxf.filename).convert("L"), float)
        steps, (line,) = np.array([image.dxf.u_pixel.vec2, image.dxf.v_pixel.vec2]), lines(drawing, cracks)
        x, y = ((np.array(line.coords) - image.dxf.insert.vec2) @ np.linalg.inv(steps)).T
        across = [grey[(len(grey) - y).astype(int), x.astype(int) + shift].mean() for shift in range(-8, 9)]
        assert abs(np.argmin(across) - 8) <= 1 and min(across) < np.median(across) - 10
    assert Image.open(described.parent / sheets(drawing)[0].query("IMAGE")[0].image_def.dxf.filename).size == (90, 30)


def test_the_schedule_has_the_totals_and_the_quantities_of_the_spreadsheet(drawing, described):
    rows = {}
    for text in texts(sheets(drawing)[-1]):
        rows.setdefault(round(text.dxf.insert.y, 4), []).append(text.dxf.text)
    is_us = drawing.units == ezdxf.units.FT
    assert ["Total", "3", "10.83" if is_us else "3.30", "1", "5.38" if is_us else "0.50"] in rows.values()
    table = crackgis.export(
        described, described.with_suffix(".csv"), layer="elements", units="us" if is_us else None, overwrite=True
    )
    filed = table.read_text("utf-8").splitlines()[2].split(",")
    assert list(map(float, next(row for row in rows.values() if row[0] == "Girder")[2:])) == list(
        map(float, filed[3:9])
    )


def test_private_notes_stay_out_and_users_text_stays_text(drawing):
    drawing.write(whole := io.StringIO())
    assert "Private" not in whole.getvalue() and not drawing.query("MTEXT")
    theirs = [text for text in drawing.query("TEXT") if "AcVar" in text.dxf.text]
    assert len(theirs) > 4 and not [text for text in theirs if re.search(r"%%|%<|\\[A-Z]|\^J", text.dxf.text)]
    assert CODES.replace(" ", "") in {text.plain_text().replace(" ", "") for text in theirs}


@pytest.mark.slow
def test_a_long_crowded_deck_is_cut_into_parts_whose_labels_do_not_collide(tmp_path):
    chance = np.random.default_rng(0)
    starts = chance.uniform((1, 1), (59, 5), (300, 2))
    cracks = [crack([start, start + chance.uniform(-0.4, 0.4, 2)], width_mm=chance.uniform(0.2, 2)) for start in starts]
    path = survey(tmp_path / "a.gpkg", cracks, searched=((0, 60, 0.2),), sizes_m=((60, 6),))
    drawing = ezdxf.readfile(crackgis.export(path, tmp_path / "a.dxf"))
    labels = texts(drawing.modelspace(), "LABELS")
    windows = [shapely.box(*view.get_modelspace_limits()) for sheet in sheets(drawing)[1:] for view in views(sheet)]
    assert_apart(labels)
    assert len(windows) > 1 and all(shapely.contains(windows, each).any() for each in boxes(labels))
    assert {label.dxf.text.split()[0] for label in labels} == {each.crack_id for each in load(path).counted}


@pytest.mark.parametrize(
    ("crs", "units", "unit_m"),
    [("EPSG:4326", "metric", 1), ("EPSG:3857", "metric", 1), ("+proj=utm +zone=32 +units=us-ft", "us", 1200 / 3937)],
)
def test_the_plan_is_in_coordinates_in_which_lengths_are_true(tmp_path, crs, units, unit_m):
    inspection = replace(
        load(survey(tmp_path / "a.gpkg", CRACKS[:1], sizes_m=((3, 3),), searched=((0, 3, 0.2),))), crs=pyproj.CRS(crs)
    )
    write_dxf(tmp_path / "a.dxf", inspection, None, Units(units), tmp_path / "a_images")
    (line,) = lines(ezdxf.readfile(tmp_path / "a.dxf"), "MAP_CRACK_.*")
    assert line.coords[0] == pytest.approx(FRAME.to_map(np.array([(1.0, 1)]), UTM)[0] / unit_m, abs=0.01, rel=0)


def test_one_wall_alone_has_no_plan_and_only_its_own_damage(described, tmp_path):
    drawing = ezdxf.readfile(crackgis.export(described, tmp_path / "wall.dxf", face="F2"))
    assert [sheet.name for sheet in sheets(drawing)] == ["1 Faces", "2 Schedule"]
    assert not [text for text in drawing.query("TEXT") if re.match("C0001|D0001|Quantities", text.dxf.text)]
    assert {path.name for path in (tmp_path / "wall_images").iterdir()} == {"F2.jpg", "logo.png"}


def test_a_shallow_wall_has_a_height(tmp_path):
    path = survey(tmp_path / "a.gpkg", [], sizes_m=((10, 4), (10, 0.12)), shift_m=(0, 0, 0.22))
    figures = texts(ezdxf.readfile(crackgis.export(path, tmp_path / "a.dxf")).modelspace(), "FACE_TITLE")
    assert "99.3" in [each.dxf.text for each in figures]


def test_text_is_cut_and_wrapped_to_its_room():
    chance = np.random.default_rng(0)
    for _ in range(200):
        text, width_mm = "".join(chance.choice([*"il Wm0a桥%"], chance.integers(0, 90))), chance.uniform(5, 80)
        assert all(
            text_width_mm(line) <= width_mm + 1e-6 for line in (fitted(text, width_mm), *wrapped(text, width_mm, 3))
        )
    assert wrapped("Girder 2: side facing north", 25, 3) == ["Girder 2: side", "facing north"]
