"""Improves a trained default model: a teacher is made from it, and it then learns to answer as that teacher does.

Usage: python -m crackgis.training.distillation --from MODEL --data SET... --backgrounds FOLDER... -o MODEL
It needs the package `transformers`, and about 9 GB of memory.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from crackgis.geometry.arrays import Array
from crackgis.networks.model_file import Model, load_model, save_model
from crackgis.networks.torch_models import to_model, torch_device
from crackgis.segmentation.openvino_runtime import calibrated
from crackgis.training.loop import CALIBRATION_TILES, as_input, descend, draw_batch, fastest_precision
from crackgis.training.recipes import Recipe
from crackgis.training.replay import turned_alike
from crackgis.training.setup import Examples, Settings, network_and_recipe, read_examples
from crackgis.training.teacher import Backbone, Teacher, dino_features, train_teacher

_STEPS, _BATCH = 11_000, 24
_TEACHER_STEPS_SHARE = 0.4  # of the student's
_TILES_A_STEP, _MOST_TILES = 3.5, 40_000  # that the teacher answers for; each is shown several times
_ANSWERED_AT_ONCE = 8
_RATE_SHARE = 0.2  # of the recipe's learning rate
_TEACHER_WEIGHT = 12  # of its cross-entropy, beside the recipe's loss on the labels
# A tile's odds of being shown are the pixels by which the student last differed from the teacher, within these.
_LEAST_ODDS, _MOST_ODDS, _UNSEEN_ODDS = 15, 150, 300


@dataclass(frozen=True)
class _Answered:
    """Holds tiles with their labels, and the teacher's probability of a crack."""

    rgb: list[Array]
    labels: list[Array]
    probability: list[Array]


def distilled(settings: Settings, backbone: Backbone, where: torch.device) -> Model:
    """Returns the model that `settings` starts from, after it has learnt from a teacher with this backbone."""
    start, steps = load_model(settings.start_from), settings.steps or _STEPS
    name, net, recipe = network_and_recipe(settings)
    examples, teacher = read_examples(settings), Teacher(net)
    for each in (net, teacher):
        each.to(where, memory_format=torch.channels_last)  # type: ignore[call-overload]
    train_teacher(teacher, backbone, recipe, examples, round(_TEACHER_STEPS_SHARE * steps))
    answered = _answered(teacher, backbone, recipe, examples, int(min(_TILES_A_STEP * steps, _MOST_TILES)))
    _imitate(net, answered, recipe, steps)
    record = start.training | {"distilled": {"start_from": start.version, "steps": steps}}
    model = replace(to_model(net, name, recipe.target, record), limits=start.limits)
    return calibrated(model, np.stack(answered.rgb[:CALIBRATION_TILES]))


@torch.no_grad()
def _answered(teacher: Teacher, backbone: Backbone, recipe: Recipe, examples: Examples, count: int) -> _Answered:
    """Draws tiles that the teacher has not been trained on, and asks it about each."""
    answered, where = _Answered([], [], []), next(teacher.parameters()).device
    for number in range(count // _ANSWERED_AT_ONCE + 1):
        rgb, labels = draw_batch(replace(recipe, batch=_ANSWERED_AT_ONCE), examples, 1, number)
        with fastest_precision(where):
            logits = teacher(tiles := as_input(rgb, where), backbone(tiles))
        answered.rgb.extend(rgb)
        answered.labels.extend(labels)
        answered.probability.extend(logits.sigmoid().half().cpu().numpy())
    return answered


def _imitate(net: nn.Module, answered: _Answered, recipe: Recipe, steps: int) -> None:
    """Trains the network on both the labels and the teacher's answers, and most on the tiles where it differs."""
    where, optimisers, rng = next(net.parameters()).device, recipe.optimisers(net), np.random.default_rng(0)
    odds = np.full(len(answered.rgb), float(_UNSEEN_ODDS))
    net.train()
    for step in range(1, steps + 1):
        chosen = rng.choice(len(odds), _BATCH, p=odds / odds.sum())
        shown = (turned_alike(rng, answered.rgb[n], answered.labels[n], answered.probability[n]) for n in chosen)
        rgb, *targets = map(np.stack, zip(*shown, strict=True))
        labels, taught = (torch.from_numpy(each).to(where).float() for each in targets)
        with fastest_precision(where):
            logits = net(as_input(rgb, where))[:, 0].float()
        drift = functional.binary_cross_entropy_with_logits(logits, taught)
        rate = _RATE_SHARE * recipe.learning_rate(step, steps)
        descend(recipe.loss(logits, labels) + _TEACHER_WEIGHT * drift, net, optimisers, rate)
        apart_px = (logits.detach().sigmoid() - taught).square().sum((1, 2))
        odds[chosen] = apart_px.clamp(_LEAST_ODDS, _MOST_ODDS).cpu().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--from", dest="start_from", required=True)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--backgrounds", type=Path, nargs="+", default=())
    parser.add_argument("--steps", type=int)
    parser.add_argument("-o", "--output", type=Path, required=True)
    given, where = vars(parser.parse_args()), torch_device("auto")
    output = given.pop("output")
    save_model(distilled(Settings(**given), dino_features(where), where), output)


if __name__ == "__main__":
    main()
