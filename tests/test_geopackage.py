import io
import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import fiona
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image

import crackgis
from crackgis.geometry.face import Face
from crackgis.geometry.frames import LocalFrame
from crackgis.outputs.geopackage import query, read_layer
from crackgis.outputs.schema import LAYERS
from crackgis.simulation.flight import write_flight
from tests.helpers import SMALL_FLIGHT, layer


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


def test_a_walls_stored_frame_puts_its_cracks_on_its_image(tmp_path):
    write_flight(tmp_path / "photos", replace(SMALL_FLIGHT, tilt_deg=90))
    summary = crackgis.map_survey(tmp_path / "photos", tmp_path / "o.gpkg")
    (row,) = query(summary.output, "SELECT * FROM faces")
    stored = json.loads(row["frame"])
    frame = LocalFrame(pyproj.CRS(stored.pop("crs")))
    face = Face(**{name: np.array(value) for name, value in stored.items()})
    widest = max(read_layer(summary.output, "cracks", frame)[0], key=lambda crack: crack["width_mean_mm"])
    uv = face.to_face(shapely.get_coordinates(widest["geometry"], include_z=True))[:, :2]
    with rasterio.open(tmp_path / row["image"]) as image:
        pictures = {"image": image.read(2), "thumbnail": np.asarray(Image.open(io.BytesIO(row["thumbnail"])))[..., 1]}
    for name, grey in pictures.items():
        x, y = ~Affine(*json.loads(row[f"{name}_transform"])) @ tuple(uv.T)
        assert np.median(grey[y.astype(int), x.astype(int)]) < 0.7 * np.median(grey)


def test_the_manual_names_every_field(flight):
    manual = (Path(__file__).parents[1] / "docs/geopackage.md").read_text()
    for name in LAYERS.keys() - {"layer_styles"}:
        with fiona.open(flight.summary.output, layer=name) as stored:
            assert [field for field in stored.schema["properties"] if f"`{field}`" not in manual] == []
