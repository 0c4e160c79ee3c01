"""Edits by mouse, on a drawn survey: a deck of 10 m by 4, with a wall 1 m deep under its southern edge."""

import os
import signal
from pathlib import Path

import pytest
from crackgis_qgis.layers import zoom_to
from crackgis_qgis.store import loaded
from desktop import (
    along_crack,
    choose,
    click,
    click_in_3d,
    draw,
    iface,
    open_survey,
    press,
    rows_of,
    settle,
    type_in,
)
from qgis.core import QgsPointXY
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest


@pytest.fixture
def store(dock, folder):
    return open_survey(dock, folder / "drawn.gpkg")


def lengths_m(dock):
    """As the list shows them, which must be as the file and the map's layer have them."""
    listed = {name: float(cells[3]) for name, cells in rows_of(dock.review.table).items()}
    on_map = {each["crack_id"]: each["length_m"] for each in dock.review.cracks.getFeatures()}
    assert listed == pytest.approx(dict(dock.review.store.select("crack_id, length_m", "cracks")), abs=0.006)
    assert listed == pytest.approx(on_map, abs=0.006) and dock.review.cracks.featureCount() == len(listed)
    return listed


def on_deck(dock, *places):
    """Shows the whole deck, and returns the map's points that are so many metres east and north of its corner."""
    faces = dock.review.store.layer("faces", styled=False)
    corners = next(faces.getFeatures()).geometry().asPolygon()[0][:4]
    origin = min(corners, key=lambda corner: corner.x() + corner.y())
    _, north, east, _ = sorted((each - origin for each in corners), key=lambda side: side.length())
    zoom_to(iface.mapCanvas(), faces, faces.extent(), 0.1)
    return [origin + east * (x / 10) + north * (y / 4) for x, y in places]


@pytest.mark.parametrize(("name", "whole_m"), [("C0001", 2), ("C0003", 0.8)], ids=["deck", "wall"])
def test_a_crack_is_split_trimmed_merged_and_deleted_and_all_is_undone(dock, store, name, whole_m):
    page, before = dock.review, lengths_m(dock)

    def expect(**shares):
        others = {each: length_m for each, length_m in before.items() if each != name}
        own = {name if each == "kept" else each: share * whole_m for each, share in shares.items()}
        assert lengths_m(dock) == pytest.approx({**others, **own}, abs=0.02)

    canvas, (tip, short, cut, far) = along_crack(dock, name, 0.05, 0.2, 0.7, 0.9)
    page.tools["split"].click()
    click(canvas, [cut])
    assert settle(dock) == f"Split C0004 off {name}." and not page.tools["split"].isChecked()
    expect(kept=0.7, C0004=0.3)
    page.tools["trim"].click()
    click(canvas, [short, tip])
    assert "Trimmed" in settle(dock)
    expect(kept=0.5, C0004=0.3)
    page.tools["merge"].click()
    click(canvas, [far])
    assert settle(dock) == f"Merged C0004 into {name}."
    expect(kept=0.8)
    if name == "C0003":
        assert sum(each.geometry().length() for each in dock.views.elevation.cracks.getFeatures()) == pytest.approx(
            0.64, abs=0.02
        )
    QTest.keyClick(page.table, Qt.Key.Key_Delete)
    settle(dock)
    expect()
    assert dock.undo_button.toolTip() == f"Undo: Deleted {name}"
    for _ in range(4):
        QTest.keyClick(page.table, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    settle(dock)
    assert lengths_m(dock) == before and not dock.undo_button.isEnabled() and page.table.key() == name
    press(dock, dock.redo_button)
    expect(kept=0.7, C0004=0.3)


def test_a_miss_is_explained_and_a_tool_can_be_put_down(dock, store):
    canvas, tool, usual = iface.mapCanvas(), dock.review.tools["split"], iface.mapCanvas().mapTool()
    bare = on_deck(dock, (7, 3))
    tool.click()
    click(canvas, bare)
    assert "No crack is within" in settle(dock) and canvas.mapTool() is usual
    tool.click()
    QTest.keyClick(canvas, Qt.Key.Key_Escape)
    assert not tool.isChecked() and canvas.mapTool() is usual and settle(dock) == ""
    tool.click()
    iface.actionZoomIn().trigger()
    assert not tool.isChecked() and iface.actionZoomIn().isChecked()
    iface.actionPan().trigger()


def test_the_grade_and_the_quantities_follow_an_override_and_an_edit_with_qgis_s_own_tools(dock, store):
    page = dock.review
    page.select("C0002")
    choose(page.card.override, "CS4 severe")
    settle(dock)
    assert rows_of(page.table)["C0002"][1] == "CS4 severe" and "CS4 severe" in page.card.quantities.text()
    assert "CS4" in [dock.bridge.table.headerItem().text(i) for i in range(dock.bridge.table.columnCount())]
    page.cracks.startEditing()
    page.cracks.changeAttributeValue(3, page.cracks.fields().indexOf("gauged_width_mm"), 3.0)
    assert page.cracks.commitChanges(False) and settle(dock) == ""
    assert rows_of(page.table)["C0003"][1:3] == ["CS3 poor", "3.00"]
    page.cracks.changeAttributeValue(1, page.cracks.fields().indexOf("note"), "not yet saved")
    page.mark("confirmed")
    settle(dock)
    page.cracks.rollBack()
    assert store.select("note, review", "cracks", "fid < 3") == [["not yet saved", "unreviewed"], [None, "confirmed"]]


def test_defects_are_drawn_on_a_deck_and_a_wall_with_their_true_areas(dock, store):
    page = dock.defects
    dock.turn_to(page)
    choose(page.new_severity, "CS3 poor")
    corners = on_deck(dock, (6, 1), (8, 1), (8, 3), (6, 3))
    page.draw_button.click()
    draw(iface.mapCanvas(), corners)
    settle(dock)
    choose(page.new_kind, "Exposed rebar")
    page.draw_button.click()
    dock.walls_button.click()
    elevation = dock.views.elevation
    QTest.qWait(100)
    zoom_to(elevation.canvas, elevation.defects, elevation.cracks.extent(), 1)
    draw(elevation.canvas, [QgsPointXY(u, v) for u, v in ((5.2, 0.2), (5.7, 0.2), (5.7, 0.6), (5.2, 0.6))])
    assert "Drew D0002" in settle(dock)
    rows = list(rows_of(page.table).values())
    assert [(kind, grade, face) for _, kind, grade, _, face in rows] == [
        ("Spall", "CS3 poor", "F1"),
        ("Exposed rebar", "CS3 poor", "F2"),
    ]
    assert [float(cells[3]) for cells in rows] == pytest.approx([4, 0.2], rel=0.04)
    assert [each["defect_id"] for each in elevation.defects.getFeatures()] == ["D0002"]
    type_in(page.note, "two bars")
    settle(dock)
    page.table.select("D0001")
    press(dock, page.delete_button)
    assert [each["note"] for each in loaded(store.path, "defects")[0].getFeatures()] == ["two bars"]


def test_the_bridge_is_proposed_and_corrected_by_clicks(dock, store):
    page = dock.bridge
    dock.turn_to(page)
    assert press(dock, page.propose_button) == "Proposed an axis and 2 elements."
    assert [cells[:3] for cells in rows_of(page.table).values()] == [
        ["Deck", "12", "40.3 m²"],
        ["Girder", "110", "10.1 m"],
    ]
    assert [
        layer.featureCount() for name in ("axis", "elements") for layer in loaded(store.path, f"bridge_{name}")
    ] == [1, 2]
    press(dock, dock.undo_button)
    assert list(rows_of(page.table)) == ["F1", "F2"] and not loaded(store.path, "bridge_elements")

    corners = on_deck(dock, (0, 0), (10, 0), (10, 4), (0, 4), (10, 2), (0, 2))
    page.new_button.click()
    type_in(page.fields["name"], "Slab")
    choose(page.fields["faces"], "deck")
    page.outline_button.click()
    draw(iface.mapCanvas(), corners[:4])
    assert settle(dock) == "Drew Slab." and "count nowhere: 1" in page.remarks.text() and len(lengths_m(dock)) == 2
    page.axis_button.click()
    draw(iface.mapCanvas(), corners[4:])
    page.new_button.click()
    type_in(page.fields["name"], "Edge beam")
    press(dock, page.assign_button)
    click_in_3d(dock, "F2")
    assert settle(dock) == "Put F2 in Edge beam." and page.assign_button.isChecked() and not page.remarks.text()
    page.assign_button.click()
    type_in(page.fields["element_number"], "109")
    settle(dock)
    assert page.fields["material"].currentText() == "prestressed" and dock.views.solid.model.tinted == ["F2"]
    ((element, station_m, label),) = store.select("element, station_m, severity_label", "cracks", "face = 'wall'")
    assert (element, station_m) == ("Edge beam", pytest.approx(5, abs=0.05)) and "prestressed" in label
    assert loaded(store.path, "bridge_elements")[0].featureCount() == 2


def test_the_3d_view_shows_pictures_and_graded_cracks_and_a_click_selects_one(dock, store):
    press(dock, dock.solid_button)
    model = dock.views.solid.model

    def colours():
        image = model.grab().toImage()
        return [image.pixelColor(x, y) for x in range(150, image.width()) for y in range(0, image.height(), 2)]

    def reds():
        return sum(each.red() > 180 and each.green() < 60 for each in colours())

    assert len({each.rgb() for each in colours()}) > 30 and reds() > 50
    facet, move, _ = next(each for each in model.on_screen() if any(line[0] == "C0003" for line in each[0].lines))
    QTest.mouseClick(model, Qt.MouseButton.LeftButton, pos=move.map(facet.lines[0][2].pointAtPercent(0.5)).toPoint())
    assert dock.review.table.key() == "C0003"
    dock.review.select("C0001")
    dock.review.mark("rejected")
    settle(dock)
    assert reds() == 0


def test_the_engine_holds_no_file_between_edits_and_is_started_again_if_it_stops(dock, store):
    pid = dock.editor.channel.process.processId()
    assert not [link for link in Path(f"/proc/{pid}/fd").iterdir() if ".gpkg" in os.readlink(link)]
    dock.review.select("C0001")
    settle(dock)
    os.kill(pid, signal.SIGKILL)
    dock.review.mark("sealed")
    assert "last edit was not saved" in settle(dock) and rows_of(dock.review.table)["C0001"][4] == "unreviewed"
    dock.review.select("C0001")
    dock.review.mark("sealed")
    assert settle(dock) == "" and store.select("crack_id", "cracks", "review = 'sealed'") == [["C0001"]]
