"""The simulated bridge, from its photos to the second year's deliverables, through the panel alone."""

import json

import pytest
from desktop import (
    along_crack,
    choose,
    click,
    click_in_3d,
    draw,
    engine_python,
    press,
    rows_of,
    settle,
    type_in,
)
from qgis.core import QgsPointXY
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest

SIMULATE = """
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from crackgis.simulation.bridge import write_bridge
from tests.helpers import SMALL_BRIDGE
first = replace(SMALL_BRIDGE, car=False)
later = replace(first, date=datetime(2027, 5, 20, 11), datum_shift_m=(0.4, -0.3, 0.2), exposure=0.85)
for bridge in (first, later):
    write_bridge(Path(sys.argv[1], str(bridge.date.year)), bridge)
"""
# QGIS's Python has none of these readers.
READ = """
import json, struct, sys
from pathlib import Path
import ezdxf, openpyxl, pypdfium2
folder = Path(sys.argv[1])
with pypdfium2.PdfDocument(folder / "job.pdf") as pdf:
    pages = [" ".join(page.get_textpage().get_text_bounded().split()) for page in pdf]
drawing = ezdxf.readfile(folder / "job.dxf")
lettering = [each.plain_text() for sheet in drawing.layouts for each in sheet.query("TEXT")]
sheets = {
    sheet.title: [dict(zip(next(sheet.values), row)) for row in list(sheet.values)[1:]]
    for sheet in openpyxl.load_workbook(folder / "job.xlsx")
}
model = (folder / "job.glb").read_bytes()
extras = json.loads(model[20 : 20 + struct.unpack_from("<I", model, 12)[0]])["scenes"][0]["extras"]
read = {"pdf": " ".join(pages), "dxf": " ".join(lettering), "xlsx": sheets, "glb": extras}
(folder / "read.json").write_text(json.dumps(read, default=str))
"""
FILED = ("cs1", "cs2", "cs3", "cs4", "not_assessed")


def analyse(dock, photos, previous=""):
    dock.turn_to(dock.analyse)
    dock.analyse.photos.setFilePath(str(photos))
    dock.analyse.options["previous"][1].setFilePath(str(previous))
    assert "Saved as" in press(dock, dock.analyse.analyse_button)
    return dock.review.store


def longest_plain_crack(dock, face, but=()):
    """Returns the ID of the longest crack of one line that lies on one face of a kind."""
    found = [
        (each["length_m"], each["crack_id"])
        for each in dock.review.cracks.getFeatures(f"face = '{face}' AND other_face_ids IS NULL")
        if len(each.geometry().asGeometryCollection()) == 1 and each["crack_id"] not in but
    ]
    return max(found)[1]


def test_two_years_of_a_bridge_give_deliverables_that_agree(dock, tmp_path):
    engine_python(SIMULATE, tmp_path)
    first, review, bridge = analyse(dock, tmp_path / "2026"), dock.review, dock.bridge

    dock.turn_to(bridge)
    assert press(dock, bridge.propose_button) == "Proposed an axis and 3 elements."
    assert list(rows_of(bridge.table)) == ["Deck", "Girder", "Column"]
    ((web,),) = first.select("face_id", "faces", "face = 'wall' AND shape = 'plane'")
    bridge.new_button.click()
    type_in(bridge.fields["name"], "South girder")
    type_in(bridge.fields["element_number"], "109")
    press(dock, bridge.assign_button)
    click_in_3d(dock, web)
    assert settle(dock) == f"Put {web} in South girder."

    dock.turn_to(review)
    halved, trimmed = longest_plain_crack(dock, "deck"), longest_plain_crack(dock, "wall")
    overridden = longest_plain_crack(dock, "deck", but=[halved])
    before = dict(first.select("crack_id, length_m", "cracks"))
    canvas, points = along_crack(dock, halved, 0.6)
    review.tools["split"].click()
    click(canvas, points)
    other_half = settle(dock).split()[1]
    canvas, points = along_crack(dock, trimmed, 0.6, 0.95)
    review.tools["trim"].click()
    click(canvas, points)
    assert "Trimmed" in settle(dock)
    review.select(overridden)
    choose(review.card.override, "CS4 severe")
    edited = {halved: 0.6 * before[halved], other_half: 0.4 * before[halved], trimmed: 0.6 * before[trimmed]}

    dock.turn_to(dock.defects)
    settle(dock)
    elevation = dock.views.open_elevation(web)
    elevation.load()
    u, v = elevation.canvas.extent().center()
    choose(dock.defects.new_severity, "CS3 poor")
    dock.defects.draw_button.click()
    draw(elevation.canvas, [QgsPointXY(u + du, v + dv) for du, dv in ((0, 0), (0.4, 0), (0.4, 0.25), (0, 0.25))])
    assert "Drew D0001" in settle(dock)

    second = analyse(dock, tmp_path / "2027", first.path)
    for store, within_m in ((first, 0.01), (second, 0.04)):
        lengths_m = dict(store.select("crack_id, length_m", "cracks"))
        assert {name: lengths_m[name] for name in edited} == pytest.approx(edited, abs=within_m)
        assert store.select("crack_id", "cracks", "severity = 4") == [[overridden]]
        assert store.select("element, area_m2", "defects") == [["South girder", pytest.approx(0.1, rel=0.05)]]
    dock.turn_to(dock.growth)
    assert {rows_of(dock.growth.table)[name][1] for name in edited} == {"stable"}
    dock.growth.table.select(halved)
    QTest.keyClick(dock.growth.table, Qt.Key.Key_D)
    dock.growth.table.select(trimmed)
    QTest.keyClick(dock.growth.table, Qt.Key.Key_A)

    dock.turn_to(dock.handover)
    dock.handover.open_report.setChecked(False)
    dock.handover.us_units.setChecked(False)
    for ending in ("pdf", "dxf", "xlsx", "glb"):
        dock.handover.write(tmp_path / f"job.{ending}")
        assert "Wrote" in settle(dock)
    engine_python(READ, tmp_path)
    read = json.loads((tmp_path / "read.json").read_text())

    ((count, length_m),), ((area_m2,),) = (
        second.select("count(*), total(length_m)", "cracks"),
        second.select("area_m2", "defects"),
    )
    assert count == len(rows_of(review.table)) == len(read["xlsx"]["cracks"])
    assert sum(row["length_m"] for row in read["xlsx"]["cracks"]) == pytest.approx(length_m, abs=0.005)
    assert [row["area_m2"] for row in read["xlsx"]["defects"]] == [area_m2]
    totals = {"cracks": count, "length_m": length_m, "defects": 1, "defects_m2": area_m2}
    assert read["glb"]["totals"] == pytest.approx(totals, abs=0.005)
    printed_m = f"{read['glb']['totals']['length_m']:.2f}"
    assert f"{count} cracks {printed_m} m in all" in read["pdf"] and f"{area_m2:.2f} m²" in read["pdf"]
    assert f"Total {count} {printed_m} 1 {area_m2:.2f}" in read["dxf"]
    reviews = {row["crack_id"]: row["change_review"] for row in read["xlsx"]["changes"]}
    assert halved not in reviews and reviews[trimmed] == "accepted"

    in_panel, in_model = rows_of(bridge.table), {row["element"]: row for row in read["glb"]["elements"]}
    assert [row["element"] for row in read["xlsx"]["elements"]] == list(in_model) == list(in_panel)
    assert [cells[1] for cells in in_panel.values()] == ["12", "205", "109"]
    for row in read["xlsx"]["elements"]:
        name, amounts = row["element"], [row[state] for state in FILED]
        assert sum(amounts) == pytest.approx(row["total"]) == in_model[name]["total"]
        assert list(in_model[name]["states"].values()) == pytest.approx(amounts)
        assert float(in_panel[name][2].split()[0]) == pytest.approx(row["total"], abs=0.06)
        worst = second.select("severity, quantity", "quantities", f"element = '{name}' AND severity > 1")
        assert [amounts[severity - 1] for severity, _ in worst] == pytest.approx([each for _, each in worst], abs=0.011)
        for text in (read["pdf"], read["dxf"]):
            figures = text.partition(f"{name} {row['element_number']} ")[2].split()[1:7]
            assert [float(each) for each in figures] == pytest.approx([row["total"], *amounts])
