import gzip
import shutil

from crackgis_qgis.store import loaded
from desktop import ROOT, choose, engine_python, press, settle
from qgis.core import QgsProject

BRIDGES = """
import sys
from pathlib import Path
from tests.portfolio import four_bridges
four_bridges(Path(sys.argv[1]))
"""
MILL = "=Mill <b>Brücke</b> 桥"


def cells(table):
    items = (table.topLevelItem(n) for n in range(table.topLevelItemCount()))
    return [[item.text(i) for i in range(table.columnCount())] for item in items if not item.isHidden()]


def test_a_folder_is_indexed_ranked_and_opened_through_to_a_survey(dock, tmp_path):
    engine_python(BRIDGES, jobs := tmp_path / "Мосты")
    page = dock.portfolio
    page.index_folder(jobs)
    assert settle(dock) == "" and page.isVisibleTo(dock)
    assert cells(page.table) == [
        ["1", MILL, "CS3 poor", "0.50"],
        ["2", "Ford", "CS3 poor", ""],
        ["3", "Weir", "CS2 fair", ""],
        ["", "Quay", "Not assessed", ""],
    ]
    assert "No. B-7" in page.about.text() and "1 grown" in page.about.text() and page.surveys.count() == 2
    legend = [rule.label() for rule in page.layer.renderer().rootRule().children()]
    assert legend == ["CS3 poor", "CS2 fair", "Not assessed"]
    page.us_units.setChecked(True)
    (deck,) = cells(page.elements)
    assert deck[0] == "Deck, ft2" and sum(map(int, deck[1:])) == 161
    page.us_units.setChecked(False)
    page.search.setText("b-7")
    assert len(cells(page.table)) == 1
    page.search.clear()

    page.layer.selectByExpression("name = 'Ford'")
    assert page.table.currentItem().text(1) == "Ford"
    press(dock, page.open_button)
    assert dock.review.store.path == jobs / "ford/2026.gpkg"
    settle(dock)
    dock.review.select("C0001")
    choose(dock.review.card.override, "CS4 severe")
    assert press(dock, page.refresh_button) == "" and cells(page.table)[0][:3] == ["1", "Ford", "CS4 severe"]
    assert page.layer.renderer().rootRule().children()[0].label() == "CS4 severe"
    page.write(tmp_path / "all.xlsx")
    assert "Wrote" in settle(dock) and (tmp_path / "all.xlsx").stat().st_size

    shutil.move(jobs / "weir.gpkg", tmp_path)
    page.index_folder(jobs)
    assert settle(dock) == "" and len(cells(page.table)) == 3 and len(loaded(page.store.path, "portfolio")) == 1
    QgsProject.instance().clear()
    assert page.store is None and not cells(page.table)


def test_an_index_of_the_last_release_opens_and_is_left_as_it_is(dock, tmp_path):
    content = gzip.decompress((ROOT / "tests/data/index3.gpkg.gz").read_bytes())
    (index := tmp_path / "index.gpkg").write_bytes(content)
    dock.open(str(index))
    assert settle(dock) == "" and cells(dock.portfolio.table) == [["1", "Mill", "CS4 severe", ""]]
    assert "not where the index expects" in press(dock, dock.portfolio.open_button) and index.read_bytes() == content
