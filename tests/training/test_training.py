import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import crackgis
from crackgis.networks.model_file import load_model, save_model
from crackgis.training import loop, setup
from crackgis.training.augmentation import free_crop
from crackgis.training.brushes import plain_concrete
from crackgis.training.cracks import draw_cracks
from crackgis.training.data import Labelled, each_labelled
from crackgis.training.distillation import distilled
from crackgis.training.metrics import count
from crackgis.training.recipes import RECIPES
from crackgis.training.setup import Settings
from crackgis.training.teacher import FEATURES


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("set"), np.random.default_rng(0)
    for split in ("train", "val"):
        for kind in ("images", "masks"):
            (root / split / kind).mkdir(parents=True)
        for number in range(6):
            tile, mask = plain_concrete(rng, 224), np.zeros((224, 224), np.uint8)
            points = draw_cracks(rng, tile)
            column, row = points[((points >= 0) & (points < 223)).all(axis=1)].round().astype(int).T
            mask[row, column] = 255
            cv2.imwrite(root / split / f"images/{number}.PNG", cv2.convertScaleAbs(tile, alpha=255))
            cv2.imwrite(root / split / f"masks/{number}.png", cv2.dilate(mask, None))
    return root


@pytest.mark.slow
def test_a_fine_tuned_model_is_scored_and_maps(labelled, mosaic, tmp_path, run):
    model = tmp_path / "own.safetensors"
    command = "train", "--data", labelled, "--from", "default", "--steps", 3, "-o", model
    assert run(*command)[0] == 0
    assert load_model(model).version != load_model(None).version
    assert run(*command)[0] == 2  # it would replace the model
    status, printed = run("evaluate", "--data", labelled, "--model", model, "--json", "--sheet", tmp_path / "sheet.png")
    assert status == 0 and json.loads(printed)["centreline_f1"] > 0.7
    for name in ("own.curves.png", "own.worst.jpg", "sheet.png"):
        assert np.asarray(Image.open(tmp_path / name)).std() > 10
    summary = crackgis.map_survey(mosaic.source, tmp_path / "o.gpkg", model=model)
    assert summary.length_m == pytest.approx(mosaic.truth.length_m, rel=0.1)


@pytest.mark.slow
def test_a_distilled_model_learns_a_new_set_and_keeps_the_old(labelled, tmp_path):
    """The new set's cracks are straight green stripes. A random projection stands in for the pretrained network."""
    rng, new = np.random.default_rng(1), tmp_path / "new"
    for kind in ("images", "masks"):
        (new / kind).mkdir(parents=True)
    for number in range(6):
        rgb, mask = cv2.convertScaleAbs(plain_concrete(rng, 96), alpha=255), np.zeros((96, 96), np.uint8)
        mask[:, 20 + 10 * number :][:, :5] = 255
        rgb[mask > 0] = 0, 200, 0
        cv2.imwrite(new / f"images/{number}.png", rgb)
        cv2.imwrite(new / f"masks/{number}.png", mask)
    torch.manual_seed(0)
    settings = Settings([labelled, new], start_from="default", steps=300, tile=64)
    model = distilled(settings, torch.nn.Conv2d(3, FEATURES, 16, 16), torch.device("cpu"))
    save_model(model, path := tmp_path / "both.safetensors")

    def f1(model, folder):
        return count(lambda rgb: crackgis.segment(rgb, model=model), each_labelled(folder, "train")).scores()[
            "centreline_f1"
        ]

    assert f1(None, new) < 0.1 and f1(path, new) > 0.7
    assert f1(path, labelled) > f1(None, labelled) - 0.05
    assert model.limits == load_model(None).limits


@pytest.mark.slow
def test_a_new_network_learns(labelled, tmp_path):
    settings = Settings([labelled], width=12, recipe="masks", steps=400, batch=8, tile=64)
    first, *_, last = loop.train(settings, tmp_path / "model", device="cpu")
    assert last["loss"] < first["loss"] and max(last["val"].values()) > 0.3


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"precision": "bf16"}, {"network": "cfm-net", "recipe": "cfm-net"}, {"network": "bc-dunet", "recipe": "bc-dunet"}],
    ids=str,
)
def test_a_resumed_run_gives_the_unbroken_runs_weights(labelled, tmp_path, monkeypatch, options):
    def stop(step, steps):
        if step == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "run_length", lambda *_: (4, 2))
    settings, steps = Settings([labelled], width=4, batch=2, tile=64, **options), []
    whole = loop.train(settings, tmp_path / "whole", device="cpu")
    with pytest.raises(KeyboardInterrupt):
        loop.train(settings, tmp_path / "broken", device="cpu", on_step=stop)
    with pytest.raises(crackgis.InputError, match="other options"):
        loop.train(replace(settings, seed=1), tmp_path / "broken", device="cpu")
    resumed = loop.train(settings, tmp_path / "broken", device="cpu", on_step=lambda step, _: steps.append(step))
    assert steps == [3, 4] and resumed == whole
    assert load_model(tmp_path / "whole").version == load_model(tmp_path / "broken").version


@pytest.mark.slow
def test_early_stopping_keeps_the_best(labelled, tmp_path, monkeypatch):
    scores, validate = iter([0, 0, 0, 0.3, 0.6, 0.5, 0.55, 0.9]), loop._validate
    monkeypatch.setattr(loop, "_validate", lambda *given: ("F1", {"set": next(scores)}, validate(*given)[2]))
    monkeypatch.setitem(RECIPES, "cfm-net", replace(RECIPES["cfm-net"], patience=2))
    history = loop.train(Settings([labelled], width=4, recipe="cfm-net", tile=224), tmp_path / "model", device="cpu")
    assert [entry["step"] for entry in history] == [1, 2, 3, 4, 5, 6, 7]  # six images are one batch, so one epoch
    assert load_model(tmp_path / "model").training["history"][-1]["step"] == 5


def test_the_papers_losses_and_schedules():
    cfm, bc = RECIPES["cfm-net"], RECIPES["bc-dunet"]
    logits, labels = torch.zeros(10_000), (torch.arange(10_000) < 1000).float()
    assert cfm.loss(logits, labels).item() == pytest.approx(0.7 * (1 - 1000 / 6000) + 0.3 * np.log(2), abs=1e-3)
    assert [cfm.learning_rate(step, 100) for step in (1, 51, 101)] == pytest.approx([1e-4, 5.05e-5, 1e-6])
    assert [bc.learning_rate(step, 300) for step in (1, 220, 221)] == [1e-4, 1e-4, 1e-5]


@pytest.mark.parametrize("seed", range(10))
def test_labels_follow_the_pixels_through_a_crop(seed):
    mask = cv2.line(np.zeros((90, 140), np.uint8), (10, 20), (130, 70), 1, 5) > 0
    cut = free_crop(
        np.random.default_rng(seed), Labelled("", np.dstack([mask * np.uint8(255)] * 3), mask), 128, (0.6, 2)
    )
    points = cut.centreline_xy()
    column, row = points[((points >= 0) & (points <= 127)).all(axis=1)].round().astype(int).T
    assert np.abs(cut.tile()[..., 0] - cut.mask()).max() < 0.01
    assert len(row) and cut.mask()[row, column].min() > 0.5


def test_scores_against_a_count_by_rule():
    label, prediction = np.zeros((2, 100, 100), bool)
    label[20] = prediction[24, :46] = prediction[15, 50:96] = True
    scores = count(lambda rgb: prediction, [Labelled("", label, label)]).scores()
    assert (scores["centreline_precision"], scores["centreline_recall"]) == (0.5, 0.46)
    assert scores["false_length_px_per_mp"] == 4600
    label, prediction = np.zeros((2, 10, 10), bool)
    label[:2] = prediction[1:4] = True  # 10 true, 20 false, 10 missed, 60 background
    expected = {"pixel_precision": 1 / 3, "pixel_recall": 0.5, "pixel_f1": 0.4, "iou": 0.25, "pixel_accuracy": 0.7}
    expected |= {"mean_iou": (0.25 + 60 / 90) / 2, "mean_pixel_accuracy": 0.625}
    scores = count(lambda rgb: prediction, [Labelled("", label, label)]).scores()
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_without_a_val_split_images_are_held_out(labelled, monkeypatch):
    monkeypatch.setattr(setup, "_HOLD_OUT_EVERY", 3)
    examples = setup.read_examples(Settings([labelled / "train"]))
    trained, held = ({example.name for example in part} for part in (examples.sets[0], examples.held_out["train"]))
    assert (len(trained), len(held), trained & held) == (4, 2, set())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--network", "resnet"], "Choose from"),
        (["--network", "unet", "--without", "cbam"], "no module 'cbam'"),
        (["--from", "default", "--width", "8"], "fixes the network"),
        (["--recipe", "structure"], "Choose from"),
        (["--tile", "100"], "multiple of 16"),
        (["--steps", "0"], "above zero"),
        (["--network", "structure-filter"], "needs --backgrounds"),
    ],
)
def test_mistaken_options(labelled, tmp_path, run, arguments, words):
    status, printed = run("train", "--data", labelled, "-o", tmp_path / "model", *arguments)
    assert status == 2 and words in printed
