"""Deposits and bands are painted here with plain OpenCV, and not by the painters that the model learns from."""

import cv2
import numpy as np
import pytest

import crackgis
from crackgis.simulation.orthomosaic import write_picture
from crackgis.simulation.shapes import add_coverage, crack_ribbon, wobble
from crackgis.simulation.texture import concrete_albedo
from tests.helpers import layer

SHAPE, GSD_MM = (360, 760), 0.5
LIME, RUST, TAR, DIRT = (235, 233, 225), (135, 70, 30), (35, 35, 35), (112, 110, 104)
FRESH_TAR = (8, 8, 8)


def cracked(seed, width_px=2.0):
    """Returns a picture of an open crack, its mask and its centreline."""
    rng = np.random.default_rng(seed)
    ribbon = crack_ribbon(rng, np.zeros(2), 0, 640, width_px, step=0.5, grain=25 + width_px)
    run = ribbon.centre[-1] / np.linalg.norm(ribbon.centre[-1])
    ribbon.centre[:] = ribbon.centre @ np.array([[run[0], -run[1]], [run[1], run[0]]]) + (60, 180)
    gap = np.zeros(SHAPE, np.float32)
    add_coverage(gap, ribbon, 1.0)
    light = cv2.GaussianBlur(concrete_albedo(rng, SHAPE) * (1 - 0.97 * gap.clip(0, 1)), (0, 0), 0.7)
    rgb = (light[..., None] ** (1 / 1.3) * (160, 158, 150)).clip(0, 255).astype(np.uint8)
    return rgb, band(ribbon.centre, max(5, round(width_px))) > 0.5, ribbon.centre


def band(line, width_px):
    points = np.rint(16 * line[::4]).astype(np.int32)
    return cv2.polylines(np.zeros(SHAPE, np.uint8), [points], False, 255, width_px, cv2.LINE_AA, 4) / 255


def covered(rgb, line, colour, width_px, blur_px=0.8):
    opacity = cv2.GaussianBlur(band(line, width_px), (0, 0), blur_px)[..., None]
    return (rgb + opacity * (np.array(colour) - rgb)).astype(np.uint8)


def measured(rgb, mask, gsd_mm=GSD_MM):
    (crack,) = crackgis.measure(rgb, mask, gsd_mm).itertuples()
    return crack


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("colour", "width_px", "blur_px", "appearance"),
    [
        (LIME, 6, 0.8, "filled"),
        (LIME, 40, 3, "filled"),
        (RUST, 14, 2.5, "filled"),
        (DIRT, 16, 5, "filled"),
        (TAR, 12, 0.8, "sealant"),
        (TAR, 24, 0.8, "sealant"),
    ],
)
def test_a_covered_crack_is_named_and_has_a_length_but_no_width(seed, colour, width_px, blur_px, appearance):
    rgb, mask, line = cracked(seed)
    crack = measured(covered(rgb, line, colour, width_px, blur_px), mask)
    assert crack.appearance == appearance
    assert np.isnan([crack.width_mean_mm, crack.width_max_mm, crack.width_sigma_mm]).all()
    assert crack.length_m == pytest.approx(measured(rgb, mask).length_m, rel=0.03)


@pytest.mark.parametrize("seed", range(6))
def test_tar_that_was_spread_unevenly_is_sealant(seed):
    rgb, mask, line = cracked(seed)
    width_px, poured = 16 + 4 * seed, np.zeros(SHAPE, np.uint8)
    swell = np.exp(0.2 * wobble(np.random.default_rng(seed), len(line[::4]), width_px))
    for centre, radius in zip(16 * line[::4], 8 * width_px * swell, strict=True):
        cv2.circle(poured, centre.astype(int).tolist(), int(radius), 255, cv2.FILLED, cv2.LINE_AA, 4)
    opacity = cv2.GaussianBlur(poured / 255, (0, 0), 0.8)[..., None]
    crack = measured((rgb + opacity * (np.array((TAR, FRESH_TAR)[seed % 2]) - rgb)).astype(np.uint8), mask)
    assert crack.appearance == "sealant" and np.isnan(crack.width_max_mm)


@pytest.mark.parametrize("seed", range(12))
def test_an_open_crack_of_any_width_stays_open(seed):
    width_px = 0.7 * 1.4**seed
    crack = measured(*cracked(seed, width_px)[:2])
    assert crack.appearance == "open"
    assert crack.width_mean_mm == pytest.approx(GSD_MM * width_px, rel=0.2, abs=2 * crack.width_sigma_mm)


@pytest.mark.parametrize(
    ("colour", "share", "appearance"), [(LIME, 0.3, "open"), (LIME, 0.65, "filled"), (TAR, 0.35, "sealant")]
)
def test_a_partly_covered_crack_has_the_width_of_its_open_part(colour, share, appearance):
    rgb, mask, line = cracked(0)
    crack = measured(covered(rgb, line[: int(share * len(line))], colour, 16), mask)
    assert crack.appearance == appearance
    mask[:, : int(line[int(share * len(line)), 0])] = False
    uncovered = measured(rgb, mask)
    assert crack.width_mean_mm == pytest.approx(uncovered.width_mean_mm, abs=2 * uncovered.width_sigma_mm)
    assert crack.width_max_mm < 2  # the band is 8 mm wide


@pytest.mark.parametrize(("colour", "appearance"), [(LIME, "filled"), (TAR, "sealant")])
def test_the_default_model_finds_covered_cracks_and_none_is_graded(tmp_path, colour, appearance):
    pictures = [covered(rgb, line, colour, 14, 1.2) for rgb, _, line in map(cracked, range(3))]
    write_picture(tmp_path / "a.tif", np.vstack(pictures), GSD_MM)
    cracks = layer(crackgis.map_survey(tmp_path / "a.tif", tmp_path / "a.gpkg", workers=1).output)
    assert cracks.length_m.sum() == pytest.approx(3 * 0.64 * GSD_MM, rel=0.25)
    assert set(cracks.appearance) == {appearance} and cracks.severity.isna().all() and cracks.width_max_mm.isna().all()


def test_a_short_piece_of_a_band_is_sealant_too():
    rgb, mask, line = cracked(0)
    mask[:, 590:630] = False
    cracks = crackgis.measure(covered(rgb, line, TAR, 24), mask, GSD_MM)
    assert set(cracks.appearance) == {"sealant"} and cracks.width_max_mm.isna().all()


def test_a_gap_that_shows_through_its_lime_is_measured():
    rgb, mask, line = cracked(1)
    crack = measured(covered(covered(rgb, line, LIME, 20), line, (10, 10, 10), 1), mask)
    assert crack.appearance == "open" and crack.width_max_mm < 1.5


@pytest.mark.parametrize("colour", [TAR, DIRT])
def test_from_close_by_a_fine_crack_is_no_band(colour):
    rgb, mask, line = cracked(2)
    assert measured(covered(rgb, line, colour, 16), mask, gsd_mm=0.04).appearance == "open"
