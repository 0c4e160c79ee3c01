from dataclasses import replace

import cv2
import numpy as np
import pytest
import rasterio
import safetensors.numpy

import crackgis
from crackgis.measurement import width
from crackgis.measurement.cracks import find_cracks
from crackgis.records.observation import Observation
from crackgis.simulation.texture import concrete_albedo
from tests.helpers import drawn, layer
from tests.real_widths import CARD_WIDTHS_MM, CHANGES, changed, read_card, read_gauged

WIDTHS_PX = np.geomspace(0.8, 8, 6)
STRIP = (160, 64)


def cracked(widths_px, seed=0, **camera):
    """Returns a grey picture with an upright, crooked crack of each width on rough concrete, and its mask."""
    rng = np.random.default_rng(seed)
    lines = [np.column_stack([rng.uniform(27, 37, 5), np.linspace(-5, 165, 5)]) for _ in widths_px]
    parts = [drawn([line], width_px, STRIP, **camera) for line, width_px in zip(lines, widths_px, strict=True)]
    rgb, mask = (np.hstack(column) for column in zip(*parts, strict=True))
    texture = cv2.GaussianBlur(concrete_albedo(rng, mask.shape), (0, 0), camera.get("blur_px", 0.7))
    return (rgb[..., 0] * texture + rng.normal(0, 1.5, mask.shape)).clip(0, 255).astype(np.uint8), mask


def measured(grey, mask, gsd_mm=1.0):
    """Returns the cracks of the picture as a JPEG keeps it, from left to right."""
    grey = cv2.imdecode(cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], cv2.IMREAD_GRAYSCALE)
    cracks = crackgis.measure(grey, mask, gsd_mm)
    return cracks.iloc[np.argsort(cracks.centroid.x)]


@pytest.fixture(scope="module")
def picture():
    return cracked(WIDTHS_PX)


@pytest.mark.parametrize("change", CHANGES)
def test_widths_survive_a_change_of_tone_or_blur(picture, change):
    grey, mask = picture
    cracks = measured(changed(grey, change), mask, 0.5)
    errors_mm = (cracks.width_mean_mm - 0.5 * WIDTHS_PX).abs()
    assert errors_mm.mean() <= 0.2
    assert (errors_mm <= 2 * cracks.width_sigma_mm).mean() >= 5 / 6


def test_the_sigma_covers_the_error_of_any_camera():
    rng, errors_px, sigmas_px = np.random.default_rng(1), [], []
    for seed in range(8):
        camera = {"gamma": rng.uniform(1, 2.2), "darkness": rng.uniform(0.85, 1), "blur_px": rng.uniform(0.5, 1.2)}
        grey, mask = cracked(WIDTHS_PX[::2], seed, grey=rng.uniform(100, 200), **camera)
        sharpening = rng.uniform(0, 0.8)
        grey = cv2.addWeighted(grey, 1 + sharpening, cv2.GaussianBlur(grey, (0, 0), 1), -sharpening, 0)
        cracks = measured(grey, mask)
        errors_px += list((cracks.width_mean_mm - WIDTHS_PX[::2]).abs())
        sigmas_px += list(cracks.width_sigma_mm)
    assert np.mean(errors_px) <= 0.3 and np.mean(sigmas_px) <= 0.45
    assert np.mean(np.array(errors_px) <= 2 * np.array(sigmas_px)) >= 0.85


@pytest.mark.parametrize("width_px", [8, 14, 30])
@pytest.mark.parametrize("darkness", [0.55, 1.0])
def test_a_wide_crack_is_taken_from_its_edges_however_pale(width_px, darkness):
    rgb, mask = drawn([[(70, -20), (80, 140)]], width_px, (120, 150), darkness=darkness)
    assert crackgis.measure(rgb, mask, 1).width_mean_mm.item() == pytest.approx(width_px, abs=0.6)


def test_something_black_nearby_does_not_narrow_a_crack():
    grey, mask = cracked([2.0])
    beside_black = grey.copy()
    beside_black[60:100, :10] = 0
    plain_px, other_px = (measured(each, mask).width_mean_mm.item() for each in (grey, beside_black))
    assert other_px == pytest.approx(plain_px, rel=0.15)


def test_a_wide_crack_calibrates_a_hairline_in_haze_and_narrows_its_sigma():
    grey, mask = cracked([1.2, 7])
    hazy, own = changed(grey, "haze"), np.s_[:, : STRIP[1]]
    together, alone = measured(hazy, mask).iloc[0], measured(hazy[own], mask[own]).iloc[0]
    assert together.width_mean_mm == pytest.approx(1.2, abs=0.25)
    assert alone.width_sigma_mm / alone.width_mean_mm > 1.2 * together.width_sigma_mm / together.width_mean_mm


def test_motion_counts_only_across_a_crack():
    grey, mask = cracked([1.1, 3])
    across = measured(changed(grey, "8 px of motion"), mask)
    along = measured(changed(grey.T, "8 px of motion").T, mask)
    assert list(across.width_resolved) == [False, True] and along.width_resolved.all()
    assert (across.width_sigma_mm.values > 1.3 * along.width_sigma_mm.values).all()


def test_turning_a_picture_over_changes_no_width(picture):
    grey, mask = picture
    upright = measured(grey, mask).width_mean_mm.values
    assert measured(grey[::-1, ::-1], mask[::-1, ::-1]).width_mean_mm.values[::-1] == pytest.approx(upright, abs=0.12)


@pytest.mark.parametrize("level", [0, 128, 255, "noise"])
def test_a_mask_over_no_crack_gives_finite_numbers(level):
    grey = np.random.default_rng(0).integers(0, 256, (60, 90)) if level == "noise" else np.full((60, 90), level)
    mask = np.zeros(grey.shape, bool)
    mask[30] = True
    (crack,) = crackgis.measure(grey.astype(np.uint8), mask, 1).itertuples()
    assert 0 < crack.width_mean_mm < 12 and 0 < crack.width_sigma_mm < 12
    assert level == "noise" or not crack.width_resolved


def observation(name, from_m, to_m, offset_m, width_mm, gsd_mm, sigma_mm=0.2):
    """Returns one image's view of a straight crack up a slope of 45 degrees."""
    u = np.arange(from_m, to_m, 0.002)
    ones, zeros = np.ones(len(u)), np.zeros(len(u), int)
    return Observation(
        source=name,
        points=np.column_stack([u, offset_m * ones, u]),
        face=zeros,
        edges=np.column_stack([np.arange(len(u) - 1), np.arange(1, len(u))]),
        width_mm=width_mm * ones,
        width_sigma_mm=sigma_mm * gsd_mm * ones,
        normal_blur_px=ones,
        weight=ones,
        gsd_mm=gsd_mm * ones,
        probability=ones,
        chip_index=zeros,
        chips=[b""],
        tip=zeros > 0,
        appearance=zeros,
    )


def test_overlapping_views_are_one_crack_with_the_finest_views_width():
    views = [
        observation("far", 0, 1, 0.002, 2.0, 3),
        observation("a", 0, 0.6, 0, 1.0, 1),
        observation("b", 0.4, 1, 0.001, 1.0, 1),
    ]
    (crack,) = find_cracks(views)
    assert crack.length_m == pytest.approx(np.sqrt(2), rel=0.01)
    assert crack.width_mean_mm == pytest.approx(1.0, abs=0.02) and crack.n_views == 3


def test_a_sure_view_corrects_an_unsure_one_beyond_their_overlap():
    sure, unsure = observation("sure", 0, 0.5, 0, 1.0, 1, 0.08), observation("hazy", 0.3, 1, 0, 0.6, 1, 0.35)
    (crack,) = find_cracks([sure, unsure])
    assert crack.widths_mm == pytest.approx(1.0, abs=0.07)
    apart = find_cracks([sure, replace(unsure, points=unsure.points + (0, 1, 0))])
    assert sorted(crack.width_mean_mm for crack in apart) == pytest.approx([0.6, 1.0])


def test_real_gauged_widths(data):
    gauged = read_gauged(data)
    errors_px = gauged.width_px - gauged.true_px
    assert np.abs(errors_px).mean() <= 0.238
    for structure, limit_px in {"BridgeS": 0.25, "Indoors": 0.32}.items():
        own = gauged.structure == structure
        assert np.abs(errors_px[own]).mean() < limit_px and abs(errors_px[own].mean()) < 0.15
        assert np.mean(np.abs(errors_px[own]) <= 2 * gauged.sigma_px[own]) >= 0.85


@pytest.mark.parametrize(("reduction", "limit_mm"), [(1, 0.065), (2, 0.12)])
def test_a_real_gauge_card(data, reduction, limit_mm):
    assert np.abs(read_card(data, reduction)[0] - CARD_WIDTHS_MM).mean() <= limit_mm


def test_a_real_beam_reads_the_same_through_two_cameras(data):
    widest_mm = []
    for name in ("before_dark", "before_bright"):
        with rasterio.open(data / f"close_ups/beam/{name}.tif") as raster:
            rgb = np.ascontiguousarray(raster.read((1, 2, 3)).transpose(1, 2, 0))
        widest_mm.append(crackgis.measure(rgb, crackgis.segment(rgb), 0.2).width_max_mm.max())
    assert max(widest_mm) / min(widest_mm) <= 1.15


@pytest.mark.slow
def test_haze_and_motion_change_no_orthomosaics_widest_crack(data, tmp_path):
    for name in ("haze", "motion"):
        crackgis.map_survey(data / f"faults/pictures/{name}.tif", tmp_path / f"{name}.gpkg")
        assert layer(tmp_path / f"{name}.gpkg").width_max_mm.max() == pytest.approx(2.24, rel=0.15)


@pytest.mark.slow
def test_the_recipe_makes_weights_like_the_shipped_ones(tmp_path, picture, monkeypatch):
    from crackgis.training.widths import main

    grey, mask = picture
    concrete = 150 * concrete_albedo(np.random.default_rng(0), (128, 128))
    for name, levels in {"set/images": grey, "set/masks": 255 * mask, "plain": concrete}.items():
        (tmp_path / name).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / name / "a.png"), levels.clip(0, 255).astype(np.uint8))
    output = tmp_path / "width.safetensors"
    folders = ["--data", tmp_path / "set", "--backgrounds", tmp_path / "plain", "-o", output]
    main([*map(str, folders), "--pictures", "200", "--steps", "40"])
    trained = safetensors.numpy.load_file(output)
    assert {name: each.shape for name, each in trained.items()} == {k: v.shape for k, v in width._weights().items()}
    monkeypatch.setattr(width, "_weights", lambda: trained)
    assert measured(grey, mask).width_mean_mm.values == pytest.approx(WIDTHS_PX, rel=0.35)
