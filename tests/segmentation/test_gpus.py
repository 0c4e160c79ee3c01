"""What runs on a GPU, with the CPU standing in for one."""

import numpy as np
import pytest
import torch

import crackgis
from crackgis.networks import torch_models
from crackgis.networks.model_file import SHIPPED, load_model, save_model
from crackgis.segmentation import devices, torch_runtime
from crackgis.segmentation.devices import choose_device, difference, trial_tile
from crackgis.segmentation.openvino_runtime import exact_logits
from crackgis.segmentation.torch_runtime import TorchRuntime, on_device


@pytest.fixture
def card(monkeypatch):
    """A CUDA card that works as the CPU does, after `card.fault` has had its way with each answer."""

    class Card:
        fault = staticmethod(lambda answer: answer)

    def on_card(model, device):
        runtime = TorchRuntime(torch_models.to_network(model), torch.device("cpu"))
        return lambda rgb: Card.fault(runtime(rgb))

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch_runtime, "on_device", on_card)
    devices._tried.cache_clear()
    yield Card
    devices._tried.cache_clear()


def too_old(answer):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nCompile with...")


def test_a_card_that_gives_the_cpus_answer_is_used(card):
    assert choose_device("auto") == choose_device("cuda") == ("cuda", ())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(too_old, "no kernel image"), (np.zeros_like, "differs"), (lambda answer: np.roll(answer, 2, 0), "differs")],
)
def test_a_faulty_card_gives_way_to_the_cpu_unless_it_was_asked_for(card, fault, cause):
    card.fault = fault
    name, (note,) = choose_device("auto")
    assert name == "cpu" and cause in note
    with pytest.raises(crackgis.InputError, match=f"{cause}.*--device cpu"):
        choose_device("cuda")


def test_a_survey_on_a_faulty_card_has_the_cpus_cracks_and_a_note(mosaic, card, tmp_path):
    card.fault = too_old
    summary = crackgis.map_survey(mosaic.source, tmp_path / "o.gpkg")
    assert summary.cracks == mosaic.summary.cracks and any("CPU was used" in note for note in summary.warnings)


@pytest.mark.parametrize("name", [*SHIPPED, "structure-filter"])
def test_every_shipped_network_runs_in_half_precision(name):
    model = load_model(name)
    runtime = on_device(model, "cpu")
    runtime.in_half = True
    for tile in (trial_tile(128), np.full((64, 64, 3), 255, np.uint8)):
        assert difference(runtime(tile), exact_logits(model, tile)) < devices.MOST_DIFFERENCE / 5 and runtime.in_half


@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_network_finds_the_crack_of_the_trial_tile(name):
    assert (exact_logits(load_model(name), trial_tile()) > 0).any(axis=0).mean() > 0.8


def test_a_model_that_overflows_in_any_precision_is_refused_on_the_cpu(tmp_path):
    network = torch_models.to_network(load_model(None))
    with torch.no_grad():
        for weights in network.parameters():
            weights *= 1e6
    save_model(torch_models.to_model(network, "default", "centreline", {}), tmp_path / "m.safetensors")
    with pytest.raises(crackgis.InputError, match="m.safetensors: the model gives no numbers"):
        crackgis.segment(trial_tile(), tmp_path / "m.safetensors", device="cpu")


def test_a_network_that_overflows_in_half_precision_is_run_in_full():
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 1, 1, bias=False), torch.nn.Conv2d(1, 1, 1, bias=False))
    torch.nn.init.constant_(network[0].weight, 1000)
    torch.nn.init.constant_(network[1].weight, 0)
    runtime, rgb = TorchRuntime(network, torch.device("cpu")), np.full((32, 32, 3), 200, np.uint8)
    runtime.in_half = True
    assert (runtime(rgb) == 128).all() and not runtime.in_half
    torch.nn.init.constant_(network[1].weight, np.nan)
    with pytest.raises(crackgis.InputError, match="gives no numbers"):
        runtime(rgb)


def test_batches_shrink_when_memory_runs_out_and_give_each_tiles_own_result():
    sizes = []

    class Cramped(torch.nn.Module):
        room = 3

        def forward(self, batch):
            sizes.append(len(batch))
            if len(batch) > self.room:
                raise torch.OutOfMemoryError
            return batch[:, :1] / 40 - 3

    runtime = TorchRuntime(Cramped(), torch.device("cpu"))
    tiles = np.random.default_rng(0).integers(0, 256, (11, 64, 64, 3), np.uint8)
    expected = 255 / (1 + np.exp(3 - tiles[..., 0] / 40))
    assert np.abs(np.array([*runtime.each(tiles)]) - expected).max() < 0.51 and sizes == [11, 5, 2, 2, 2, 2, 2, 1]
    Cramped.room = 0
    with pytest.raises(crackgis.InputError, match="too little free memory"):
        runtime(tiles[0])
