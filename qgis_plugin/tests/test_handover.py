import sqlite3
from contextlib import closing

from desktop import settle
from qgis.PyQt.QtTest import QTest

HOSTILE = "--client <b>Łódź 桥</b>\n\n=1+1"


def test_the_particulars_and_a_judged_state_are_kept_and_reported(dock, folder):
    page, fields = dock.handover, dock.handover.particulars.fields
    dock.open(str(folder / "deck.gpkg"))
    dock.editor.edit("propose")
    settle(dock)
    dock.turn_to(page)
    QTest.keyClicks(fields["client"], "County highways\r")
    QTest.keyClicks(fields["temperature"], "warm\r")
    assert "18C or 64F" in settle(dock)
    fields["temperature"].setText("50 F")
    fields["findings"].setText(HOSTILE)  # still being typed when the report is asked for
    page.unassessed.severity.setCurrentIndex(2)
    page.unassessed.severity.activated.emit(2)
    settle(dock)
    page.open_report.setChecked(False)
    page.write(folder / "a.html")
    assert "Wrote" in settle(dock)
    words = (folder / "a.html").read_text("utf-8")
    assert all(each in words for each in ("County highways", "10 °C", "&lt;b&gt;Łódź 桥", "The inspector gave a state"))

    dock.open(str(folder / "wall.gpkg"))
    settle(dock)
    assert not fields["client"].text() and not fields["findings"].text()
    dock.open(str(folder / "deck.gpkg"))
    settle(dock)
    assert (fields["findings"].text(), page.unassessed.severity.currentText()) == (HOSTILE, "CS2 fair")
    with closing(sqlite3.connect(folder / "wall.gpkg")) as database:
        assert not database.execute("SELECT * FROM gpkg_contents WHERE table_name = 'particulars'").fetchall()
