import io
from pathlib import Path
from xml.etree import ElementTree

import fiona
import numpy as np
import pytest
from PIL import Image

from crackgis.outputs.geopackage import query
from crackgis.outputs.schema import LAYERS
from tests.helpers import layer


def test_it_is_a_geopackage_1_3_with_the_public_layers(flight):
    path = flight.summary.output
    assert query(path, "PRAGMA user_version")[0][0] == 10300
    declared = query(path, "SELECT table_name, geometry_type_name, z, srs_id FROM gpkg_geometry_columns")
    kinds = {
        "cracks": "MULTILINESTRING",
        "widths": "POINT",
        "photos": "POINT",
        "faces": "POLYGON",
        "coverage": "POLYGON",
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


def test_the_manual_names_every_field(flight):
    manual = (Path(__file__).parents[1] / "docs/geopackage.md").read_text()
    for name in LAYERS.keys() - {"layer_styles"}:
        with fiona.open(flight.summary.output, layer=name) as stored:
            assert [field for field in stored.schema["properties"] if f"`{field}`" not in manual] == []
