"""Fine-tunes a network on a review's lessons, while the starting network keeps it from forgetting the rest."""

import copy
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.segmentation.confirmation import BAND_PX
from crackgis.training.augmentation import Crop, photograph, recoloured, to_bytes
from crackgis.training.brushes import Rng, log_uniform
from crackgis.training.cracks import draw_cracks
from crackgis.training.lessons import NEAR_PX, Lesson, marked
from crackgis.training.loop import descend
from crackgis.training.recipes import RECIPES
from crackgis.training.reviews import Verdict
from crackgis.training.setup import Examples
from crackgis.training.tiles import centreline_tile

_PEAK_RATE = 3e-4
_WARM_UP_SHARE, _FALLING_SHARE = 0.04, 0.7  # of the run
_RENDERED_SHARE = 0.3  # of the tiles, which stand for all other concrete
_LABELLED_SHARE = 0.3  # of the tiles, where labelled folders are given
_VERDICT_ODDS = {Verdict.FALSE: 4, Verdict.CONFIRMED: 3, Verdict.DRAWN: 2}
_PAINTED_ODDS = 0.35  # that cracks are painted on a survey's tile, so that its concrete is no sign of a false line
_COPIED_ODDS = 0.5  # that another reviewed line is copied onto it, so that each is seen on more than its own ground
_GROUND_PX = 21  # the window whose median is the ground under a line
_OTHER_CAMERA_ODDS = 0.4
_EXACT_ODDS = 0.4  # that a tile keeps the original pixels
_SCALES = (0.45, 1.3)  # down to that of the second look
_UNSURE = 0.1  # above this, the starting network's opinion of unreviewed ground may be the very mistake to unlearn
# Against a pixel of plain ground. Cracks that count for less are forgotten; with more, look-alikes are kept.
_CRACK_WEIGHT, _SOUND_WEIGHT = 4.0, 2.0
_DRAWN_SURE = 0.9  # the probability taught along a true crack


class Tile(NamedTuple):
    """Holds a picture, and flags what is known of its pixels."""

    rgb: Array
    crack: Array
    sound: Array
    trusted: Array  # where the starting network's answer is the right one, even if it is "crack"


@dataclass(frozen=True)
class Run:
    """Says how long and how a network is fine-tuned. It ends at whichever limit comes first."""

    steps: int
    seconds: float
    batch: int
    tile_px: int
    seed: int
    device: torch.device
    in_bf16: bool


def fine_tuned(
    start: nn.Module, lessons: Sequence[Lesson], labelled: Examples, run: Run, progress: Callable[[int, int], None]
) -> tuple[nn.Module, int]:
    """Returns the fine-tuned copy of a network, and the steps that it took."""
    # Both stay in inference mode: one survey's tiles would skew the statistics of batch normalisation.
    teacher, net = (copy.deepcopy(start).eval().to(run.device, memory_format=torch.channels_last) for _ in range(2))  # type: ignore[call-overload]
    optimisers = RECIPES["centrelines"].optimisers(net)
    by_verdict = {verdict: own for verdict in Verdict if (own := [x for x in lessons if x.of.verdict is verdict])}

    def batch(step: int) -> list[Array]:
        rng = np.random.default_rng([run.seed, step])
        tiles = [_tile(rng, by_verdict, labelled, run.tile_px) for _ in range(run.batch)]
        return [np.stack(column) for column in zip(*tiles, strict=True)]

    began, step, done = time.monotonic(), 0, 0.0
    with ThreadPoolExecutor(1) as pool:
        ahead = pool.submit(batch, 0)
        while done < 1:
            step += 1
            rgb, *known = (torch.from_numpy(each).to(run.device) for each in ahead.result())
            ahead = pool.submit(batch, step)
            with torch.autocast(run.device.type, torch.bfloat16, enabled=run.in_bf16):
                pixels = rgb.float().permute(0, 3, 1, 2)
                with torch.no_grad():
                    before = teacher(pixels)
                logits = net(pixels)
            loss = _loss(logits.float()[:, 0], before.float()[:, 0].sigmoid(), *known)
            if not loss.isfinite():
                raise InputError(f"Training diverged at step {step}. Try --precision fp32, or another --seed.")
            rate = _PEAK_RATE * min((done + 1 / run.steps) / _WARM_UP_SHARE, 1, (1 - done) / _FALLING_SHARE)
            descend(loss, net, optimisers, rate)
            done = min(max(step / run.steps, (time.monotonic() - began) / run.seconds), 1)
            progress(int(done * run.steps), run.steps)
    return net.cpu(), step


def _loss(logits: Tensor, before: Tensor, crack: Tensor, sound: Tensor, trusted: Tensor) -> Tensor:
    """Returns the cross-entropy against the review where there is one, and against the starting network elsewhere.

    An unreviewed trace counts for nothing, since it may be either a crack or one more of the lines that were rejected.
    """
    target = torch.where(crack, before.clamp(min=_DRAWN_SURE), before * ~sound)
    weight = (crack | trusted | (before < _UNSURE)) * (1 + (_CRACK_WEIGHT - 1) * target)
    weight = torch.where(sound, _SOUND_WEIGHT, weight)
    return functional.binary_cross_entropy_with_logits(logits, target, weight)


def _tile(rng: Rng, by_verdict: dict[Verdict, list[Lesson]], labelled: Examples, size: int) -> Tile:
    """Draws a tile of rendered concrete, of the labelled folders, or of a lesson."""
    draw, nowhere = rng.random(), np.zeros((size, size), bool)
    if draw < _RENDERED_SHARE:
        rgb, label = centreline_tile(rng, [], [], size)
        if not label.any():  # it is cracks that a run of rejections makes a network forget, so they get a second chance
            rgb, label = centreline_tile(rng, [], [], size)
        return Tile(rgb, nowhere, nowhere, ~nowhere)
    if draw < _RENDERED_SHARE + _LABELLED_SHARE and (labelled.sets or labelled.backgrounds):
        rgb, label = centreline_tile(rng, labelled.sets, labelled.backgrounds, size)
        near = marked(np.argwhere(label)[:, ::-1], label.shape, BAND_PX // 2)  # since labels wander
        return Tile(rgb, label > 0, ~near, nowhere)
    return _lesson_tile(rng, by_verdict, size)


def _lesson_tile(rng: Rng, by_verdict: dict[Verdict, list[Lesson]], size: int) -> Tile:
    """Cuts a tile across a reviewed line, and may add another such line and painted cracks."""
    tile, line, is_false = _across_a_line(rng, by_verdict, size)
    beside, nowhere = marked(line, tile.shape, NEAR_PX), np.zeros((size, size), bool)
    crack = nowhere if is_false else marked(line, tile.shape, BAND_PX // 2)
    sound, trusted = (beside, nowhere) if is_false else (nowhere, beside)
    if rng.random() < _COPIED_ODDS:
        other, line, is_false = _across_a_line(rng, by_verdict, size)
        beside = marked(line, tile.shape, NEAR_PX)
        shade = (255 * other + 1) / (cv2.medianBlur(to_bytes(255 * other), _GROUND_PX) + np.float32(1))
        tile *= 1 + cv2.GaussianBlur(beside.astype(np.float32), (0, 0), 1.5)[..., None] * (shade - 1)
        # A wide crack does not survive copying, so the starting network says what is left of a true one.
        sound, trusted = (sound | beside, trusted) if is_false else (sound, trusted | beside)
    if rng.random() < _PAINTED_ODDS:
        trusted = trusted | marked(draw_cracks(rng, tile), tile.shape, NEAR_PX)
    if rng.random() < _OTHER_CAMERA_ODDS:
        rgb = photograph(rng, tile, shade_odds=0)
    else:
        rgb = to_bytes(recoloured(tile, np.full(3, rng.uniform(0.85, 1.15)), rng.uniform(0.85, 1.15), 1))
    return Tile(rgb, crack, sound & ~trusted, trusted)


def _across_a_line(rng: Rng, by_verdict: dict[Verdict, list[Lesson]], size: int) -> tuple[Array, Array, bool]:
    """Returns a crop of any lesson at any angle, the points of its line there, and whether that line is false."""
    odds = np.array([_VERDICT_ODDS[verdict] for verdict in by_verdict])
    lessons = list(by_verdict.values())[rng.choice(len(odds), p=odds / odds.sum())]
    lesson, exact = lessons[int(rng.integers(len(lessons)))], rng.random() < _EXACT_ODDS
    angle_rad = rng.integers(4) * np.pi / 2 if exact else rng.uniform(0, 2 * np.pi)
    cos, sin = (1 if exact else log_uniform(rng, *_SCALES)) * np.array([np.cos(angle_rad), np.sin(angle_rad)])
    linear = np.array([[cos, -sin], [sin, cos]]) * [[rng.choice([-1, 1])], [1]]
    shift = rng.integers(size // 5, size - size // 5, 2) - linear @ np.rint(rng.choice(lesson.stretch_xy))
    tile = Crop(lesson.picture, np.column_stack([linear, shift]), size).tile()
    return tile, lesson.line_xy @ linear.T + shift, lesson.of.verdict is Verdict.FALSE
