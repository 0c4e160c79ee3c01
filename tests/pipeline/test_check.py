import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageFilter

import crackgis
from crackgis.simulation.flight import write_flight
from tests.helpers import SMALL_FLIGHT, retag


def test_a_good_flight_gets_what_map_finds_and_nothing_is_written(flight, photos, run):
    status, printed = run("check", photos, "--progress", "json")
    result = json.loads(printed.splitlines()[-1])
    assert (
        status == 0
        and result["positions"] == {"fixed": 8}
        and [path.name for path in photos.parent.iterdir()] == ["photos"]
    )
    assert not any(result[key] for key in ("blurred", "too_dark", "too_bright", "gaps", "skipped", "problem"))
    (face,) = result["faces"]
    assert (face["area_m2"], face["min_width_mm"]) == pytest.approx(
        (flight.summary.searched_m2, flight.summary.min_width_mm), rel=0.1
    )


@pytest.mark.slow
def test_each_fault_names_its_photo(photos, run):
    retag([photos / "DJI_0002.JPG"], change=lambda image: image.filter(ImageFilter.GaussianBlur(3)))
    retag([photos / "DJI_0004.JPG"], change=lambda image: image.point(lambda level: level // 7), RtkFlag=34)
    retag([photos / "DJI_0006.JPG"], change=lambda image: image.point(lambda level: level * 2), gps=False)
    status, printed = run("check", photos)
    assert status == 0 and "RTK fixed: 6, RTK float: 1, no fix: 1" in printed
    assert all(
        words in printed
        for words in ("Blurred: DJI_0002.JPG (", "Too dark: DJI_0004.JPG.", "Too bright: DJI_0006.JPG.")
    )


def test_a_hole_between_the_photos_is_found(tmp_path):
    truth = write_flight(
        tmp_path,
        replace(
            SMALL_FLIGHT,
            strips=5,
            photos_per_strip=7,
            overlap=(0.6, 0.6),
            size_px=(800, 600),
            gsd_mm=1.4,
            focal_px=1100,
        ),
    )
    for number in (10, 11, 12, 17, 18, 19, 24, 25, 26):
        (tmp_path / f"DJI_{number:04}.JPG").unlink()
    (gap,) = crackgis.check(tmp_path).gaps
    assert gap.area_m2 == pytest.approx((1.6 - 1) ** 2 * 0.84 * 1.12, rel=0.3)
    place = truth.frame.from_map(np.array([[gap.longitude, gap.latitude]]), crackgis.geometry.frames.WGS84)[0]
    assert place == pytest.approx(truth.cameras["DJI_0018.JPG"].centre[:2], abs=0.2)


def test_a_flight_that_cannot_be_mapped_is_still_judged(flight, run):
    status, printed = run("check", flight.source / "DJI_0001.JPG")
    assert (
        status == 2
        and "RTK fixed: 1" in printed
        and "No photo is blurred" in printed
        and "No source of scale" in printed
    )


def test_an_orthomosaic_has_its_smallest_crack(mosaic):
    assert crackgis.check(mosaic.source).faces[0].min_width_mm == pytest.approx(0.29, rel=0.1)
