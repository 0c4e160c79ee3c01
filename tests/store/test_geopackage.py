import io
import shutil
from pathlib import Path
from xml.etree import ElementTree

import fiona
import numpy as np
import pytest
from PIL import Image

from crackgis.pipeline.loading import load
from crackgis.reporting.summary import summarise
from crackgis.store.database import query
from crackgis.store.schema import HISTORY_LAYERS, SURVEY_LAYERS
from tests.helpers import layer, sql


def test_it_is_a_geopackage_1_3_with_the_public_layers(flight):
    path = flight.summary.output
    assert query(path, "PRAGMA user_version")[0][0] == 10300
    declared = query(path, "SELECT table_name, geometry_type_name, z, srs_id FROM gpkg_geometry_columns")
    kinds = {
        "cracks": "MULTILINESTRING",
        "cracks_not_rejected": "MULTILINESTRING",
        "widths": "POINT",
        "photos": "POINT",
        "faces": "POLYGON",
        "coverage": "POLYGON",
        "defects": "POLYGON",
    }
    assert {row[0]: tuple(row[1:]) for row in declared} == {name: (kind, 1, 32632) for name, kind in kinds.items()}
    for row in query(path, "SELECT * FROM layer_styles WHERE useAsDefault"):
        assert ElementTree.fromstring(row["styleQML"]).find("renderer-v2/symbols/symbol") is not None
        del kinds[row["f_table_name"]]
    assert not kinds


def test_the_layers_agree_with_each_other(flight):
    cracks, widths, coverage = (layer(flight.summary.output, name) for name in ("cracks", "widths", "coverage"))
    assert cracks.crack_id.is_unique and set(widths.crack_id) == set(cracks.crack_id)
    assert cracks.is_valid.all() and coverage.is_valid.all()
    assert cracks.length.to_numpy() == pytest.approx(cracks.length_m.to_numpy(), rel=0.005)
    assert cracks.within(coverage[coverage.n_views > 0].buffer(0.01).union_all()).all()
    assert list(cracks.severity) == list(1 + (cracks.width_max_mm >= 0.3048) + (cracks.width_max_mm > 1.27))
    assert set(cracks.survey_date.astype(str)) == {"2026-05-12"} and set(cracks.review) == {"unreviewed"}
    for crack in cracks.itertuples():
        along = widths[widths.crack_id == crack.crack_id].width_mm
        assert np.percentile(along, 95) == pytest.approx(crack.width_max_mm, abs=0.002)
        assert Image.open(io.BytesIO(crack.chip)).format == "JPEG" and (flight.source / crack.photo).exists()


@pytest.mark.parametrize("name", ["cracks", "widths", "coverage"])
def test_gdal_finds_each_row_through_the_index_and_the_extent(flight, name):
    rows = layer(flight.summary.output, name)
    with fiona.open(flight.summary.output, layer=name) as stored:
        assert len(stored) == len(rows) and stored.bounds == pytest.approx(rows.total_bounds, abs=1e-6)
        for geometry in rows.geometry[:: len(rows) // 3 + 1]:
            box = geometry.buffer(0.05).envelope
            assert len(list(stored.filter(bbox=box.bounds))) == rows.intersects(box).sum()
    assert query(flight.summary.output, f"SELECT rtreecheck('rtree_{name}_geom')")[0][0] == "ok"


def test_the_summary_leaves_out_a_crack_rejected_in_any_letter_case(flight, tmp_path):
    path = Path(shutil.copy(flight.summary.output, tmp_path))
    sql(path, "UPDATE cracks SET review = ' Rejected' WHERE crack_id = 'C0001'")
    assert summarise(load(path)).cracks == flight.summary.cracks - 1


def test_the_manual_names_every_layer_and_field():
    manual = (Path(__file__).parents[2] / "docs/geopackage.md").read_text("utf-8")
    for each in {*SURVEY_LAYERS, *HISTORY_LAYERS}:
        assert [field for field in (each.name, *each.fields) if f"`{field}`" not in manual] == []
