import cv2
import numpy as np
import pytest

import crackgis
from crackgis.networks.model_file import load_model
from crackgis.training import loop
from crackgis.training.data import Labelled
from crackgis.training.metrics import centreline_score
from crackgis.training.rendering import draw_cracks, plain_concrete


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


def test_a_fine_tuned_model_is_scored_and_maps(labelled, mosaic, tmp_path, run):
    model = tmp_path / "own.safetensors"
    command = "train", "--data", labelled, "--from", "default", "--steps", 3, "-o", model
    assert run(*command)[0] == 0
    assert load_model(model).version != load_model(None).version
    assert run(*command)[0] == 2  # it would replace the model
    status, printed = run("evaluate", "--data", labelled, "--model", model)
    assert status == 0 and float(printed.split("F1 ")[1][:5]) > 0.7
    summary = crackgis.map_survey(mosaic.source, tmp_path / "o.gpkg", model=model)
    assert summary.length_m == pytest.approx(mosaic.truth.length_m, rel=0.1)


def test_a_resumed_run_gives_the_unbroken_runs_weights(labelled, tmp_path, monkeypatch):
    def stop(step):
        if step == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_EVERY_STEPS", 2)
    loop.train([labelled], tmp_path / "whole", steps=4, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        loop.train([labelled], tmp_path / "broken", steps=4, device="cpu", on_step=stop)
    halfway, steps = load_model(tmp_path / "broken"), []
    loop.train([labelled], tmp_path / "broken", steps=4, device="cpu", on_step=steps.append)
    assert steps == [3, 4]
    assert load_model(tmp_path / "whole").version == load_model(tmp_path / "broken").version != halfway.version


def test_centreline_f1_counts_within_four_pixels():
    label = np.column_stack([np.arange(100), np.full(100, 20)])
    prediction = np.zeros((60, 100))
    prediction[24, :46], prediction[15, 50:96] = 1, 1
    score = centreline_score(lambda rgb: prediction, [Labelled(np.zeros((60, 100, 3), np.uint8), label)])
    assert (score.precision, score.recall) == (0.5, 0.46)


def test_a_missing_mask_is_named(tmp_path, run):
    for name in ("images/a.png", "images/b.png", "masks/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(tmp_path / name, np.zeros((8, 8), np.uint8))
    status, printed = run("evaluate", "--data", tmp_path)
    assert status == 2 and "b.png: no mask" in printed
