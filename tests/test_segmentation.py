import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import torch

import crackgis
from crackgis.networks.model_file import load_model
from crackgis.networks.torch_models import to_network
from crackgis.segmentation import openvino_runtime
from crackgis.segmentation.openvino_runtime import OpenVinoRuntime
from crackgis.segmentation.tiling import crack_levels
from crackgis.segmentation.torch_runtime import TorchRuntime
from crackgis.training.data import read_split
from crackgis.training.metrics import centreline_score


@pytest.fixture(scope="module")
def rgb(mosaic):
    with rasterio.open(mosaic.source) as raster:
        return np.ascontiguousarray(raster.read().transpose(1, 2, 0)[:1792, :2176])


def overlap(a, b):
    a, b = a >= 128, b >= 128
    assert a.sum() > 5000
    return (a & b).sum() / (a | b).sum()


def test_tiles_leave_no_seams(rgb):
    runtime = OpenVinoRuntime(load_model(None), 0, "f32")
    whole, tiled = runtime(rgb).copy(), crack_levels(runtime, rgb)
    assert overlap(whole, tiled) > 0.998
    assert np.abs(whole.astype(int) - tiled)[:-96, :-96].max() < 40  # the far edges are padded differently


def test_every_runtime_gives_the_same_cracks(rgb):
    model = load_model(None)
    by_torch = crack_levels(TorchRuntime(to_network(model), torch.device("cpu")), rgb)
    assert np.abs(by_torch.astype(int) - crack_levels(OpenVinoRuntime(model, 0, "f32"), rgb)).max() <= 1
    assert overlap(by_torch, crack_levels(OpenVinoRuntime(model, 0), rgb)) > 0.93


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (131, 77), (1100, 33)])
def test_any_size_and_layout(rgb, shape):
    view = rgb[::-1][: shape[0], : shape[1]]
    probability = crackgis.segment(view)
    assert probability.shape == shape and 0 <= probability.min() <= probability.max() <= 1
    assert np.array_equal(probability, crackgis.segment(view.copy()))


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_has_no_cracks(level):
    assert crackgis.segment(np.full((200, 300, 3), level, np.uint8)).max() < 0.5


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


@pytest.mark.parametrize(("name", "least_f1"), [("concrete", 0.88), ("uav75", 0.72)])
def test_real_cracks(data, name, least_f1):
    assert centreline_score(crackgis.segment, read_split(data / "cracks" / name, "test")).f1 >= least_f1
