import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import rasterio

import crackgis
from crackgis.geometry.grids import Pyramid
from crackgis.measurement.dropping.evidence import demote_doubtful
from crackgis.networks.model_file import load_model
from crackgis.segmentation import openvino_runtime
from crackgis.segmentation.openvino_runtime import OpenVinoRuntime
from crackgis.segmentation.structure_filter import built_blocks
from crackgis.segmentation.tiling import block_shape, overlapped_probability, tiled_probability
from crackgis.simulation.truth import score
from crackgis.training.data import each_labelled, read_rgb
from crackgis.training.metrics import count
from tests.helpers import resaved


@pytest.fixture(scope="module")
def rgb(mosaic):
    with rasterio.open(mosaic.source) as raster:
        return np.ascontiguousarray(raster.read().transpose(1, 2, 0)[:1792, :2176])


def everywhere(runtime, rgb, tiling=tiled_probability):
    return tiling(runtime, rgb, np.ones(block_shape(*rgb.shape[:2]), bool))


def overlap(a, b):
    a, b = a >= 128, b >= 128
    assert a.sum() > 5000
    return (a & b).sum() / (a | b).sum()


def test_tiles_leave_no_seams(rgb):
    runtime = OpenVinoRuntime(load_model(None), 0, "f32")
    whole, tiled = runtime(rgb).copy(), everywhere(runtime, rgb)
    assert overlap(whole, tiled) > 0.998
    assert np.abs(whole.astype(int) - tiled)[:-96, :-96].max() < 40  # the far edges are padded differently


def test_every_runtime_gives_the_same_cracks(rgb):
    pytest.importorskip("torch")
    from crackgis.segmentation.torch_runtime import on_device

    model = load_model(None)
    by_torch = everywhere(on_device(model, "cpu"), rgb)
    assert np.abs(by_torch.astype(int) - everywhere(OpenVinoRuntime(model, 0, "f32"), rgb)).max() <= 1
    assert overlap(by_torch, everywhere(OpenVinoRuntime(model, 0), rgb)) > 0.93


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (131, 77), (1100, 33)])
def test_any_size_and_layout(rgb, shape):
    view = rgb[::-1][: shape[0], : shape[1]]
    probability = crackgis.segment(view)
    assert probability.shape == shape and 0 <= probability.min() <= probability.max() <= 1
    assert np.array_equal(probability, crackgis.segment(view.copy()))


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_has_no_cracks(level):
    assert crackgis.segment(np.full((200, 300, 3), level, np.uint8)).max() < 0.5


def test_a_cpu_with_only_avx2_finds_the_same_cracks(rgb, tmp_path):
    """Sums of full 8-bit products would overflow there, and bf16 would crash."""
    np.save(path := tmp_path / "picture.npy", rgb)
    code = "import crackgis, numpy, sys; numpy.save(sys.argv[1], crackgis.segment(numpy.load(sys.argv[1])))"
    subprocess.run([sys.executable, "-c", code, path], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
    assert overlap(255 * crackgis.segment(rgb), 255 * np.load(path)) > 0.995


def test_runtimes_are_built_one_at_a_time(monkeypatch):
    """Built together, they deadlock about one run in twenty."""
    compiled, inside, most = openvino_runtime._compiled, set(), []

    def watched(*arguments):
        inside.add(threading.get_ident())
        time.sleep(0.05)
        most.append(len(inside))
        inside.remove(threading.get_ident())
        return compiled(*arguments)

    monkeypatch.setattr(openvino_runtime, "_compiled", watched)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(OpenVinoRuntime, [load_model(None)] * 3, [1] * 3))
    assert most == [1, 1, 1]


def test_the_papers_tiling_takes_the_maximum_of_half_overlapping_tiles():
    seen = []

    def numbered(tile):
        seen.append(tile.shape)
        return np.full((512, 512), [10, 40, 20, 5, 5, 50][len(seen) - 1], np.uint8)

    probability = everywhere(numbered, np.zeros((700, 1000, 3), np.uint8), overlapped_probability)
    assert seen == [(512, 512, 3)] * 6
    assert probability[100::256, 100::256].tolist() == [[10, 40, 40, 20], [10, 40, 50, 50], [5, 5, 50, 50]]


@pytest.mark.parametrize(
    ("left", "length_px", "level", "stays"),
    [(100, 120, 255, True), (100, 50, 255, False), (0, 50, 255, True), (100, 200, 150, False), (100, 300, 150, True)],
)
def test_a_trace_needs_length_or_certainty(left, length_px, level, stays):
    assert trace_stays(left, length_px, level) == stays


def test_a_dark_line_that_the_network_is_unsure_of_must_be_longer_than_a_faint_one():
    assert trace_stays(100, 300, 150, line_grey=140) and not trace_stays(100, 550, 150, line_grey=80)
    assert trace_stays(100, 650, 150, line_grey=80) and trace_stays(100, 120, 255, line_grey=80)


def test_the_rim_of_a_large_picture_excuses_less_than_that_of_a_small_one():
    assert trace_stays(0, 30, 255) and not trace_stays(0, 30, 255, side_px=2000)
    assert trace_stays(0, 60, 255, side_px=2000)


def trace_stays(left, length_px, level, line_grey=140, side_px=800):
    probability, rgb = np.zeros((side_px, side_px), np.uint8), np.full((side_px, side_px, 3), 150, np.uint8)
    probability[100:105, left : left + length_px], rgb[102:104, left : left + length_px] = level, line_grey
    demote_doubtful(probability, rgb, np.ones(block_shape(side_px, side_px), bool), 90)
    assert probability.max() == level or probability.max() < 77
    return probability.max() == level


@pytest.mark.parametrize("paint", [(1, 1, 1), (0.55, 0.8, 1.2), (0.6, 1, 0.6), (1.2, 1.1, 0.6), (0.25, 0.25, 0.3)])
def test_the_structure_filter_keeps_concrete_of_any_colour(rgb, paint):
    assert built_blocks(Pyramid((rgb * paint).clip(0, 255).astype(np.uint8))).all()


def test_the_structure_filter_keeps_real_cracks_and_drops_real_trees(data):
    kept = [
        built_blocks(Pyramid(example.rgb))[tuple(example.centreline_xy.T[::-1] // 32)]
        for name in ("uav75", "deck_vehicle", "pavement_uav", "deepcrack")
        for example in each_labelled(data / "cracks" / name, "val")
    ]
    assert np.concatenate(kept).mean() >= 0.995
    photo = read_rgb(data / "uav/flights/p3_brighton/images/DJI_0023.JPG")
    blocks = built_blocks(Pyramid(photo))
    _, green, blue = cv2.split(cv2.resize(photo, blocks.shape[::-1], interpolation=cv2.INTER_AREA))
    road = (blue > green) & (green > 150)
    assert blocks[:, :80].mean() < 0.3  # the wood
    assert road.sum() > 300 and blocks[road].mean() > 0.97


def test_what_the_filter_drops_is_not_called_searched(data, mosaic, tmp_path):
    trees = read_rgb(data / "uav/flights/p3_brighton/images/DJI_0020.JPG")

    def overgrown(bands):
        bands[:, :, :1000] = trees[: bands.shape[1], :1000].transpose(2, 0, 1)
        return bands

    path = resaved(mosaic.source, tmp_path / "o.tif", overgrown)
    filtered = crackgis.map_survey(path, tmp_path / "a.gpkg")
    whole = crackgis.map_survey(path, tmp_path / "b.gpkg", no_structure_filter=True)
    # The concrete is 58% of the picture, and the filter keeps a rim of the trees.
    assert 0.55 < filtered.searched_m2 / mosaic.summary.searched_m2 < 0.7
    # Even without the filter, much of the foliage is too busy to show a crack.
    assert 1.1 * filtered.searched_m2 < whole.searched_m2 <= mosaic.summary.searched_m2
    assert any("vegetation" in warning for warning in filtered.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "name", "split", "f1"),
    [
        ("default", "concrete", "test", 0.942),
        ("default", "deck_vehicle", "test", 0.890),
        ("default", "pavement_uav", "test", 0.912),
        ("default", "uav75", "test", 0.916),
        ("default", "masonry", "test", 0.772),
        ("default", "inspection", "val", 0.765),
        ("cfm-net", "concrete", "test", 0.91),
        ("bc-dunet", "concrete", "test", 0.91),
    ],
)
def test_real_cracks(data, model, name, split, f1):
    """The manual's figures hold, within what another CPU's arithmetic may change."""
    counts = count(lambda rgb: crackgis.segment(rgb, model), each_labelled(data / "cracks" / name, split))
    assert counts.scores()["centreline_f1"] >= f1 - 0.012


@pytest.mark.slow
@pytest.mark.parametrize("options", [("--model", "cfm-net"), ("--model", "bc-dunet"), ("--tiling", "cfm-net")], ids=str)
def test_other_models_and_the_papers_tiling_map(mosaic, tmp_path, run, options):
    assert run("map", mosaic.source, "-o", tmp_path / "o.gpkg", *options)[0] == 0
    found = score(tmp_path / "o.gpkg", mosaic.truth)
    assert found.found > 0.9 and found.width_error_mm < 0.15


def test_a_second_survey_loads_no_model(mosaic, tmp_path, monkeypatch):
    crackgis.map_survey(mosaic.source, tmp_path / "a.gpkg", workers=1)
    monkeypatch.setattr("crackgis.segmentation.runtimes.load_model", None)
    assert crackgis.map_survey(mosaic.source, tmp_path / "b.gpkg", workers=1).cracks == mosaic.summary.cracks
