"""A crack whose opening is hidden has no grade until a reviewer gives it one."""

from dataclasses import replace

import numpy as np
import pytest

import crackgis
from crackgis.records.appearance import Appearance
from crackgis.reporting.summary import in_words
from tests.drawn_survey import crack, mapped
from tests.helpers import layer, sql


def hidden(line, appearance, open_share=0.0, width_mm=2.0):
    whole = crack(line, width_mm=width_mm)
    widths_mm = np.where(np.linspace(0, 1, len(whole.widths_mm)) < open_share, width_mm, np.nan)
    unknown = {} if open_share else dict.fromkeys(("width_mean_mm", "width_max_mm", "width_sigma_mm"), np.nan)
    return replace(whole, appearance=appearance, widths_mm=widths_mm, **unknown)


CRACKS = [
    crack([(1, 1), (1, 2)], width_mm=0.5),
    hidden([(3, 1), (3, 2)], Appearance.FILLED),
    hidden([(5, 1), (5, 2)], Appearance.SEALANT),
    hidden([(7, 1), (7, 2)], Appearance.FILLED, open_share=0.3),
]


def test_they_are_listed_but_not_graded_and_their_area_is_not_sound(tmp_path):
    summary = mapped(tmp_path / "a.gpkg", CRACKS)
    rows = layer(summary.output)
    assert list(rows.appearance) == ["open", "filled", "sealant", "filled"]
    assert list(rows.severity.fillna(0)) == [2, 0, 0, 0]
    assert list(rows.width_max_mm.fillna(0)) == [0.5, 0, 0, 2.0]
    assert list(rows.severity_label[1:3]) == ["Not graded (filled)", "Not graded (sealant)"]
    assert summary.covered == {"filled": (2, pytest.approx(2)), "sealant": (1, pytest.approx(1))}
    assert "Gauge each, or mark it sealed" in in_words(summary)
    (ungraded,) = layer(summary.output, "quantities").query("severity.isna() and cracks > 0").itertuples()
    assert ungraded.cracks == 3 and ungraded.quantity == pytest.approx(3 * 4 * 0.3048**2, rel=0.15)
    crackgis.report(summary.output, tmp_path / "a.html")
    assert "Under sealant" in (page := (tmp_path / "a.html").read_text("utf-8")) and ">nan" not in page.lower()


def test_a_gauge_or_a_seal_grades_them_and_outlasts_a_rerun(tmp_path):
    path = mapped(tmp_path / "a.gpkg", CRACKS).output
    sql(
        path,
        "UPDATE cracks SET gauged_width_mm = 1.5 WHERE crack_id = 'C0002';"
        "UPDATE cracks SET review = 'sealed' WHERE crack_id IN ('C0003', 'C0004')",
    )
    for again in (lambda: crackgis.regrade(path), lambda: mapped(path, CRACKS, overwrite=True)):
        assert not again().covered
        assert list(layer(path).severity) == [2, 3, 1, 3]  # the last is sealed, but 2 mm of it is open


def test_confirming_one_does_not_grade_it_and_deleting_one_is_remembered(tmp_path):
    path = mapped(tmp_path / "a.gpkg", CRACKS).output
    sql(path, "UPDATE cracks SET review = 'confirmed'; DELETE FROM cracks WHERE crack_id = 'C0003'")
    crackgis.regrade(path)
    assert mapped(path, CRACKS, overwrite=True).covered.keys() == {"filled"}
    assert list(layer(path).crack_id) == ["C0001", "C0002", "C0004"]


def test_a_crack_that_has_been_sealed_since_keeps_its_id_and_has_not_widened(tmp_path):
    before = mapped(tmp_path / "a.gpkg", [crack([(x, 1), (x, 2)]) for x in (1, 3, 5, 7)], 2025).output
    after = mapped(tmp_path / "b.gpkg", CRACKS[:3], 2026, previous=before).output
    changes = layer(after, "changes").set_index("crack_id")
    assert list(layer(after).crack_id) == ["C0001", "C0002", "C0003"]
    assert changes.width_change_mm[["C0002", "C0003"]].isna().all()
