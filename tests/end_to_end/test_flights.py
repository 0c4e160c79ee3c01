import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import crackgis
from crackgis.geometry.camera import gimbal_from_rotation
from crackgis.simulation.flight import Flight, write_flight
from crackgis.simulation.scene import Cracking
from tests.helpers import SMALL_FLIGHT, assert_accurate, layer


def mapped(tmp_path, options=None, **changes):
    truth = write_flight(tmp_path / "photos", replace(SMALL_FLIGHT, **changes))
    return crackgis.map_survey(tmp_path / "photos", tmp_path / "o.gpkg", **options or {}), truth


def turn_deg(a, b):
    return abs((a - b + 180) % 360 - 180)


def test_a_deck_with_reversed_yaw_tags(tmp_path):
    plan = Flight(photos_per_strip=6, cracking=Cracking(per_m2=3), reversed_yaw=tuple(range(6, 12)), seed=505)
    truth = write_flight(tmp_path / "photos", plan)
    summary = crackgis.map_survey(tmp_path / "photos", tmp_path / "o.gpkg")
    assert_accurate(summary.output, truth)
    assert summary.photos_used == 18 and summary.face == "deck"
    for photo in layer(summary.output, "photos").itertuples():
        assert photo.pose_source == "adjusted"
        assert turn_deg(photo.yaw, gimbal_from_rotation(truth.cameras[photo.photo].rotation)[0]) < 1
        assert photo.range_m == pytest.approx(2.4, abs=0.15)  # the height above take-off is 16.4 m


@pytest.mark.parametrize(
    ("face", "changes"),
    [
        ("wall", {"tilt_deg": 90}),
        ("soffit", {"tilt_deg": 178}),
        ("deck", {"tilt_deg": 30}),
        ("deck", {"oblique_deg": 25}),
        ("deck", {"strips": 1, "photos_per_strip": 14}),  # on a shorter one, RTK noise leaves the range 2 cm open
        ("deck", {"site": (-70.6, -33.4), "distortion": (-0.27, 0.11, 0, 0, -0.03)}),
    ],
    ids=str,
)
def test_one_face_at_any_tilt(tmp_path, face, changes):
    summary, truth = mapped(tmp_path, **{"strips": 4, "photos_per_strip": 5, "gimbal_error_deg": 0.5} | changes)
    assert_accurate(summary.output, truth)
    assert set(layer(summary.output).face) == {face}
    with rasterio.open(summary.image) as image:
        assert (image.crs is not None) == (face == "deck")


def test_an_uncalibrated_lens_does_not_dome_the_deck(tmp_path):
    summary, truth = mapped(tmp_path, calibrated=False, strips=3, photos_per_strip=7)
    assert summary.length_m == pytest.approx(truth.length_m, rel=0.02)
    assert layer(summary.output, "photos").range_m.mean() == pytest.approx(1.6, rel=0.025)
    assert any("no calibration" in warning for warning in summary.warnings)


@pytest.mark.parametrize(("laser", "options", "source"), [(True, {}, "laser"), (False, {"distance": 1.6}, "distance")])
def test_scale_from_a_range_where_there_is_no_rtk(tmp_path, laser, options, source):
    summary, truth = mapped(tmp_path, options, rtk=False, position_error_m=0.5, laser=laser)
    assert source in summary.scale_source
    assert summary.cracks == len(truth.cracks)
    assert summary.length_m == pytest.approx(truth.length_m, rel=0.03)


@pytest.mark.parametrize("changes", [{"rtk": False, "position_error_m": 0.5}, {"strips": 1, "photos_per_strip": 1}])
def test_no_scale_is_refused_with_its_remedy(tmp_path, run, changes):
    write_flight(tmp_path / "photos", replace(SMALL_FLIGHT, **changes))
    status, printed = run("map", tmp_path / "photos", "-o", tmp_path / "o.gpkg")
    assert status == 2 and "No source of scale" in printed and "--distance" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


def test_a_single_photo_with_a_distance(tmp_path):
    one = {"strips": 1, "photos_per_strip": 1, "cracking": Cracking(per_m2=7, length_m=(0.15, 0.3))}
    summary, truth = mapped(tmp_path, {"distance": 1.6}, **one)
    assert summary.cracks == len(truth.cracks)
    assert summary.length_m == pytest.approx(truth.length_m, rel=0.06)
    assert list(layer(summary.output, "photos").pose_source) == ["tags"]


def test_bad_files_are_named_and_the_rest_is_mapped(flight, photos, tmp_path, run):
    whole = (photos / "DJI_0003.JPG").read_bytes()
    (photos / "DJI_0003.JPG").write_bytes(whole[: len(whole) // 2])
    (photos / "empty.jpg").touch()
    (photos / "notes [red].txt").write_text("pier 3")
    (photos / "page.JPG").write_text("<html></html>")
    (photos / "again").mkdir()
    shutil.copy(photos / "DJI_0001.JPG", photos / "again")
    Image.new("RGB", (1400, 1050), "grey").save(photos / "untagged.jpg")
    write_flight(photos / "far", replace(SMALL_FLIGHT, strips=1, photos_per_strip=1, site=(12, 48)))
    reasons = {
        "DJI_0003.JPG": "truncated",
        "empty.jpg": "not a readable image",
        "notes [red].txt": "not a photo",
        "page.JPG": "not a readable image",
        "again/DJI_0001.JPG": "a copy",
        "untagged.jpg": "no position",
        "far/DJI_0001.JPG": "another site",
    }
    status, printed = run("map", photos, "-o", tmp_path / "o.gpkg")
    assert status == 0
    rows = layer(tmp_path / "o.gpkg", "photos").set_index("photo")
    assert set(rows.index[rows.status == "skipped"]) == set(reasons) and (rows.status == "used").sum() == 7
    for name, words in reasons.items():
        assert words in rows.reason[name] and f"{name}: {rows.reason[name]}" in printed
    assert layer(tmp_path / "o.gpkg").length_m.sum() == pytest.approx(flight.truth.length_m, rel=0.03)


def test_nothing_usable(tmp_path, run):
    Image.new("RGB", (800, 600), "grey").save(tmp_path / "untagged.jpg")
    status, printed = run("map", tmp_path, "-o", tmp_path / "o.gpkg")
    assert status == 2 and "untagged.jpg has lost its position" in printed and "geotagged" in printed


def test_the_orthomosaic_is_a_cog_with_the_cracks_where_they_are_drawn(flight):
    with rasterio.open(flight.summary.image) as image:
        assert image.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and image.overviews(1)
        assert image.crs == "EPSG:32632" and image.res[0] == pytest.approx(0.0016, rel=0.03)
        grey, covered = image.read(2), image.dataset_mask() > 0
        widest = layer(flight.summary.output).sort_values("width_mean_mm").geometry.iloc[-1]
        rows, columns = rasterio.transform.rowcol(image.transform, *shapely.get_coordinates(widest).T)
    assert np.median(grey[rows, columns]) < 0.7 * np.median(grey[covered])
    # The photos' exposures differ by up to 30%.
    inner = cv2.erode(covered.astype(np.uint8), np.ones((101, 101), np.uint8), borderValue=0) > 0
    level = cv2.blur(grey.astype(np.float32), (101, 101))[inner]
    assert level.std() < 0.05 * level.mean()


@pytest.mark.parametrize("gsd_mm", [0.9, 2.6, 3.1, 7])
def test_the_photos_patches_leave_no_holes(flight, tmp_path, gsd_mm):
    with rasterio.open(crackgis.map_survey(flight.source, tmp_path / "o.gpkg", ortho_gsd=gsd_mm).image) as image:
        shown = image.dataset_mask() > 0
    inner = ndimage.distance_transform_edt(np.pad(ndimage.binary_fill_holes(shown), 1))[1:-1, 1:-1] > 60 / gsd_mm
    assert inner.sum() * gsd_mm**2 > 1.5e6 and shown[inner].all()


def test_options_change_the_image_and_the_crs_but_no_measurement(flight, tmp_path):
    feet = "+proj=tmerc +lat_0=48 +lon_0=11 +datum=WGS84 +units=ft"
    summary = crackgis.map_survey(flight.source, tmp_path / "a.gpkg", crs=feet, ortho_gsd=4, workers=1)
    with rasterio.open(summary.image) as image:
        assert image.res[0] == pytest.approx(0.004 / 0.3048, rel=0.001)
    assert layer(summary.output).length.sum() * 0.3048 == pytest.approx(flight.summary.length_m, rel=0.005)
    bare = crackgis.map_survey(flight.source, tmp_path / "b.gpkg", no_ortho=True)
    backed = crackgis.map_survey([flight.source, flight.summary.image], tmp_path / "c.gpkg")
    assert (bare.image, backed.image) == (None, flight.summary.image)
    assert [path.name for path in tmp_path.glob("*.tif")] == ["a.ortho.tif"]
    assert summary.length_m == bare.length_m == backed.length_m == flight.summary.length_m


def independent_rotations(folder):
    if folder.name == "p3_brighton":
        shots = json.loads((folder / "odm_report/shots.geojson").read_text())["features"]
        return {shot["properties"]["filename"]: shot["properties"]["rotation"] for shot in shots}
    shots = json.loads((folder / "opensfm/reconstruction.json").read_text())[0]["shots"]
    return {f"{name}.tif": shot["rotation"] for name, shot in shots.items()}


@pytest.mark.parametrize(("name", "count"), [("p3_brighton", 12), ("p4rtk_road", 4)])
def test_real_flights_agree_with_the_independent_answer(data, tmp_path, run, name, count):
    folder = data / "uav/flights" / name
    status, printed = run("map", folder / "images", "-o", tmp_path / "o.gpkg")
    assert status == 0 and "Fine cracks cannot be seen at this resolution" in printed
    photos, answers = layer(tmp_path / "o.gpkg", "photos"), independent_rotations(folder)
    assert list(photos.pose_source) == ["adjusted"] * count
    for photo in photos.itertuples():
        _, down, forward = Rotation.from_rotvec(answers[photo.photo]).as_matrix()
        east, north, _ = forward if forward[2] > -0.95 else -down
        assert turn_deg(photo.yaw, np.degrees(np.arctan2(east, north))) < 2
    assert layer(tmp_path / "o.gpkg").empty
