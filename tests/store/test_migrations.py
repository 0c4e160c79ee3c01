"""Reviewed files of the released formats, as written by commits c672038 (1), b07bf1c (2) and ad9083a (3)."""

import gzip
from pathlib import Path

import pytest

import crackgis
from crackgis.pipeline.loading import load
from crackgis.store.database import query
from tests.helpers import layer, sql


def released(name, folder):
    path = folder / f"{name}.gpkg"
    path.write_bytes(gzip.decompress((Path(__file__).parents[1] / f"data/{name}.gpkg.gz").read_bytes()))
    return path


def assert_whole(path, before, regraded):
    assert layer(path, "survey").format_version.item() == 4 and query(path, "PRAGMA integrity_check")[0][0] == "ok"
    for name, rows in before.items():
        now, kept = layer(path, name), rows.columns.difference(["geometry", *regraded])
        assert now[kept].equals(rows[kept]), name
        assert now.geom_equals_exact(rows, 1e-6).all(), name


def test_a_format_1_file_opens_whole_and_is_upgraded(tmp_path):
    old = released("format1", tmp_path)
    layer(old).iloc[:1][["geometry"]].to_file(old, layer="changes")  # the user's own, from before the name was taken
    sql(old, "UPDATE cracks SET review = 'confirmed', severity = 1 WHERE crack_id = 'C0001'")
    before = {name: layer(old, name) for name in ("cracks", "widths", "coverage", "changes")}
    assert "C0001" in crackgis.report(old, tmp_path / "old.html").read_text("utf-8")
    crackgis.regrade(old)
    assert_whole(old, before, ["type", "angle_deg", "severity_label", "borderline"])
    assert layer(old).edited_in.isna().all()


def test_a_format_2_file_opens_whole_and_is_upgraded(tmp_path):
    old = released("format2", tmp_path)
    names = (
        "cracks",
        "widths",
        "faces",
        "coverage",
        "changes",
        "bridge_elements",
        "set_aside",
    )  # the last is the user's
    before, content = {name: layer(old, name) for name in names}, old.read_bytes()
    assert "Riß" in crackgis.export(old, tmp_path / "old.csv").read_text("utf-8") and old.read_bytes() == content
    for _ in range(2):
        crackgis.regrade(old)
        regraded = ["severity", "new_severity", "severity_label", "severity_override", "borderline", "survey_date"]
        assert_whole(old, before, [*regraded, "severity_name"])
    rows = layer(old).set_index("crack_id")
    assert rows.severity.dropna().to_dict() == {"C0001": 1, "C0002": 3, "C0003": 4, "C0004": 1, "C0005": 3}
    assert rows.severity_name_own.dropna().to_dict() == {"C0001": "mine"} and rows.severity_name["C0001"] == "CS1 good"
    assert rows.edited_in.dropna().to_dict() == {"C0006": "earlier survey"}
    assert [str(rows.survey_date[name].date()) for name in ("C0005", "C0006")] == ["2027-05-12", "2026-05-12"]
    assert str(load(old).previous_date) == "2026-05-12"


def test_a_format_3_file_opens_whole_and_is_upgraded(tmp_path):
    old = released("format3", tmp_path)
    names = (
        "cracks",
        "set_aside",
        "widths",
        "defects",
        "changes",
        "bridge_elements",
        "particulars",
    )  # the last is the user's
    before = {name: layer(old, name) for name in names}
    crackgis.regrade(old)
    assert_whole(old, before, [])
    assert layer(old).note.dropna().tolist() == ["Riß"] and layer(old, "defects").kind.tolist() == ["spall"]
    quantities = layer(old, "quantities")
    assert quantities.judged_severity.isna().all() and set(quantities.judged_severity_own) == {"mine"}


def test_a_layer_of_the_users_is_never_written_over(tmp_path):
    old = released("format2", tmp_path)
    sql(old, "DELETE FROM cracks WHERE crack_id = 'C0005'")
    with pytest.raises(crackgis.InputError, match="layer of yours called 'set_aside'"):
        crackgis.regrade(old)
