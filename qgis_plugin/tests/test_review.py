import gzip

import pytest
from crackgis_qgis.print_layout import print_layout
from crackgis_qgis.store import Store
from desktop import ROOT, along_crack, draw, open_survey, press, rows_of, settle
from qgis.core import QgsFeatureRequest, QgsGeometry, QgsLayoutExporter, QgsPointXY, QgsVectorLayer
from qgis.PyQt.QtCore import QDate, Qt
from qgis.PyQt.QtTest import QTest


def test_a_file_dragged_in_is_styled_and_signs_its_edits(folder):
    for name in ("cracks_not_rejected", "coverage", "photos", "cracks"):
        layer = QgsVectorLayer(f"{folder / 'deck.gpkg'}|layername={name}")
        assert layer.isValid() and layer.featureCount() and layer.renderer().type() == "RuleRenderer"
    assert (
        "CS3 poor" in [rule.label() for rule in layer.renderer().rootRule().children()]
        and "chip" in layer.mapTipTemplate()
    )
    layer.startEditing()
    layer.changeAttributeValue(1, layer.fields().indexOf("review"), "confirmed")
    assert (
        layer.commitChanges()
        and layer.getFeature(1)["review_date"] == QDate.currentDate()
        and layer.getFeature(1)["reviewer"]
    )


def test_review_from_the_keyboard_is_worst_first_and_saved_at_once(dock, folder):
    dock.open(str(folder / "deck.gpkg"))
    page, store = dock.review, Store(folder / "deck.gpkg")
    worst = [name for (name,) in store.sql("SELECT crack_id FROM cracks ORDER BY severity DESC, width_max_mm DESC")]
    settle(dock)
    page.table.setCurrentItem(page.table.topLevelItem(0))
    settle(dock)
    card, photos = page.card, []
    assert len(card.views) >= max(card.crack["n_views"], 2) and len(card.plot.widths_mm) > 5
    for _ in card.views:  # in every photo, the outline runs over something dark
        picture, line = card.picture, max(card.picture.lines, key=len)
        x, y = map(round, line[len(line) // 2])
        assert min(picture.image.pixelColor(x + i, y + j).value() for i in range(-3, 4) for j in range(-3, 4)) < 80
        photos.append(picture.caption)
        QTest.keyClick(page.table, Qt.Key.Key_Right)
    assert len(set(photos)) == len(photos) and photos[0] == picture.caption == card.crack["photo"]
    assert not picture.grab().isNull() and not card.plot.grab().isNull()
    QTest.keyClicks(page.table, "crs")
    card.note.setText("l'été <b>")
    card.gauged.setValue(0.6)
    QTest.keyClick(page.table, Qt.Key.Key_Down)
    assert settle(dock) == ""
    saved = {
        name: rest
        for name, *rest in store.sql("SELECT crack_id, review, note, gauged_width_mm, review_date NOTNULL FROM cracks")
    }
    assert [saved[name][0] for name in worst[:4]] == ["confirmed", "rejected", "sealed", "unreviewed"]
    assert saved[worst[3]][1:] == ["l'été <b>", 0.6, 1] and not page.cracks.isEditable()
    assert page.tally.text() == f"3 of {len(worst)} reviewed"

    page.filters["width"].setCurrentText("2 mm or wider")
    wide = store.sql("SELECT count(*) FROM cracks WHERE width_graded_mm >= 2")[0][0]
    assert 0 < page.table.topLevelItemCount() == page.cracks.featureCount() == wide < len(worst)
    page.cracks.selectByExpression(f"crack_id = '{worst[1]}'")
    assert page.table.currentItem().text(0) == worst[1]


@pytest.mark.parametrize("face", ["deck", "wall"])
def test_a_missed_crack_is_drawn_and_measured(dock, folder, face):
    store, page = open_survey(dock, folder / f"{face}.gpkg"), dock.review
    simple = QgsFeatureRequest().setFilterExpression("num_geometries($geometry) = 1").addOrderBy("width_max_mm", False)
    known = next(page.cracks.getFeatures(simple))
    canvas, points = along_crack(dock, known["crack_id"], 0, 0.33, 0.66, 0.999)
    rough = [QgsPointXY(point.x() + 0.004, point.y() + 0.004) for point in points]
    page.tools["draw_crack"].click()
    draw(canvas, rough)
    assert f"part of {known['crack_id']}" in settle(dock)
    assert "Deleted" in press(dock, page.tools["delete"])
    canvas.setExtent(QgsGeometry.fromPolylineXY(rough).boundingBox().scaled(1.5))
    page.tools["draw_crack"].click()
    draw(canvas, rough)
    assert "Drew" in settle(dock)
    ((name, length_m, width_mm, review),) = store.sql(
        "SELECT crack_id, length_m, width_mean_mm, review FROM cracks WHERE origin = 'manual'"
    )
    assert (length_m, width_mm) == pytest.approx(
        (known["length_m"], known["width_mean_mm"]), rel=0.15
    ) and review == "confirmed"
    assert (
        page.table.currentItem().text(0) == name
        and page.card.plot.widths_mm
        and page.card.views
        and not page.card.picture.image.isNull()
    )
    page.mark("rejected")
    settle(dock)
    assert face == "deck" or store.sql(f"SELECT review FROM elevations WHERE crack_id = '{name}'") == [["rejected"]]


def test_growth_with_its_pictures_and_history(dock, folder):
    dock.growth.paths.clear()
    for year in (2028, 2026, 2027):
        dock.growth.add(str(folder / f"{year}.gpkg"))
    assert not press(dock, dock.growth.compare_button)
    page = dock.growth
    assert [page.table.currentItem().text(i) for i in range(4)] == ["C0001", "grown", "0.50", ""]
    assert not page.before.image.isNull() and (page.before.caption, page.after.caption) == ("2027-05-01", "2028-05-01")
    assert [page.history.topLevelItem(i).text(1) for i in range(3)] == ["1.00", "1.40", "1.90"]
    QTest.keyClicks(page.table, "da")
    assert settle(dock) == "" and page.changes.featureCount() == 1
    page.kind.setCurrentText("Grown")
    assert rows_of(page.table) == {"C0001": ["C0001", "grown", "0.50", "", "dismissed"]}
    press(dock, page.marks["unreviewed"])
    page.kind.setCurrentText("Stable")
    assert page.changes.featureCount() == 1 and rows_of(page.table)["C0002"][4] == "accepted"
    assert page.store.select("count(*)", "new_stretches") == [[2]]


def test_report_export_and_print_layout(dock, folder):
    dock.open(str(folder / "deck.gpkg"))
    dock.handover.open_report.setChecked(False)
    for name in ("a.html", "a.dxf", "a.csv", "a.geojson"):
        dock.handover.write(folder / name)
        assert "Wrote" in settle(dock) and "C0001" in (folder / name).read_text()
    dock.handover.us_units.setChecked(True)
    for name, words in (("b.csv", b"length_ft"), ("b.xlsx", b"xl/workbook.xml"), ("b.glb", b"F1 deck")):
        dock.handover.write(folder / name)
        assert "Wrote" in settle(dock) and words in (folder / name).read_bytes()
    layout = print_layout(dock.handover.store, dock.handover.layer, "A [% 1 + 1 %] bridge")
    image = QgsLayoutExporter(layout).renderPageToImage(0, dpi=60)
    colours = [image.pixelColor(x, y) for x in range(30, 750, 2) for y in range(30, 620, 2)]
    assert sum(colour.red() > 1.5 * colour.blue() for colour in colours) > 50


def test_a_survey_of_the_first_release_is_opened_as_a_copy(dock, tmp_path):
    content = gzip.decompress((ROOT / "tests/data/format1.gpkg.gz").read_bytes())
    (tmp_path / "old.gpkg").write_bytes(content)
    dock.open(str(tmp_path / "old.gpkg"))
    assert (
        not settle(dock)
        and dock.review.store.path.name == "old (2).gpkg"
        and dock.review.table.topLevelItemCount() == 2
    )
    (tmp_path / "other.gpkg").write_text("not a database")
    dock.open(str(tmp_path / "other.gpkg"))
    assert "cannot be read" in settle(dock)
