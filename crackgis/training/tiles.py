"""The stream of augmented tiles that a network learns from."""

from collections.abc import Sequence

import cv2
import numpy as np

from crackgis.arrays import Array
from crackgis.training.data import Labelled
from crackgis.training.rendering import Rng, draw_cracks, draw_look_alike, log_uniform, plain_concrete

TILE_PX = 192
# Every centreline is redrawn this thick, so that a hairline weighs as much in the loss as a wide crack.
_PEN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def training_tile(
    rng: Rng, sets: Sequence[Sequence[Labelled]], backgrounds: Sequence[Sequence[Labelled]]
) -> tuple[Array, Array]:
    """An (S, S, 3) uint8 tile and its (S, S) label. Each labelled set is drawn equally often, whatever its size."""
    draw = rng.random()
    if draw < 0.52:
        tile, points = _crop(rng, _pick(rng, sets))
        crack_odds, look_alike_odds = 0.2, 0.35
    elif draw < 0.8 and backgrounds:
        tile, points = _crop(rng, _pick(rng, backgrounds, np.sqrt([len(images) for images in backgrounds])))
        crack_odds, look_alike_odds = 0.4, 0.5
    else:
        tile, points = plain_concrete(rng, TILE_PX), np.empty((0, 2))
        crack_odds, look_alike_odds = 0.75, 0.55
    if rng.random() < crack_odds:
        points = np.concatenate([points, draw_cracks(rng, tile)])
    column, row = np.rint(points[((points > -0.5) & (points < TILE_PX - 0.5)).all(axis=1)]).astype(int).T
    label = np.zeros((TILE_PX, TILE_PX), np.uint8)
    label[row, column] = 1
    label = cv2.dilate(label, _PEN)
    for _ in range(3):
        if rng.random() >= look_alike_odds:
            break
        label[draw_look_alike(rng, tile) > 0.7] = 0
    return _photograph(rng, tile), label


def _pick(rng: Rng, sets: Sequence[Sequence[Labelled]], odds: Array | None = None) -> Labelled:
    examples = sets[rng.choice(len(sets), p=None if odds is None else odds / odds.sum())]
    return examples[int(rng.integers(len(examples)))]


def _crop(rng: Rng, example: Labelled) -> tuple[Array, Array]:
    """A turned, mirrored and rescaled crop with its centreline points."""
    size_xy = np.array(example.rgb.shape[1::-1])
    points = example.centreline_xy
    # Resampling softens hairlines, so some crops keep the original pixels.
    exact = rng.random() < 0.4
    angle = rng.integers(4) * np.pi / 2 if exact else rng.uniform(0, 2 * np.pi)
    scale = 1.0 if exact else log_uniform(rng, 0.7, 1.7)
    linear = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear[0] *= rng.choice([-1, 1])
    centre = rng.uniform(0, size_xy)
    if len(points) and rng.random() < 0.6:
        centre = points[rng.integers(len(points))] + rng.normal(0, TILE_PX / 4, 2)
    margin = np.minimum(TILE_PX / 2 / scale, size_xy / 2)
    shift = TILE_PX / 2 - linear @ np.rint(np.clip(centre, margin, size_xy - margin))
    tile = cv2.warpAffine(
        example.rgb,
        np.column_stack([linear, shift]),
        (TILE_PX, TILE_PX),
        flags=cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REFLECT_101,
    )
    # The border shows mirror images of the cracks, which need their labels too.
    mirrored = [
        points * [sign_x, sign_y] + [shift_x, shift_y]
        for sign_x, shift_x in ((1, 0), (-1, 0), (-1, 2 * size_xy[0] - 2))
        for sign_y, shift_y in ((1, 0), (-1, 0), (-1, 2 * size_xy[1] - 2))
    ]
    return tile.astype(np.float32) / 255, np.concatenate(mirrored) @ linear.T + shift


def _photograph(rng: Rng, tile: Array) -> Array:
    """Another camera on another day: focus, exposure, colour, noise, sharpening and compression."""
    if rng.random() < 0.2:
        tile = cv2.GaussianBlur(tile, (0, 0), rng.uniform(0.4, 1.1))
    mean = float(tile.mean())
    contrast = log_uniform(rng, 0.7, 1.3)
    gain = min(log_uniform(rng, 0.45, 1.5), 0.92 / (mean + 0.01)) * (1 + rng.normal(0, 0.04, 3))
    saturation = 0.0 if rng.random() < 0.15 else rng.uniform(0.6, 1.4)
    mix = gain[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
    tile = cv2.transform(tile, 255 * np.column_stack([contrast * mix, (1 - contrast) * mean * gain]))
    if rng.random() < 0.6:
        tile += log_uniform(rng, 0.7, 5) * rng.standard_normal((*tile.shape[:2], 1), dtype=np.float32)
    if rng.random() < 0.15:
        tile += rng.uniform(0.3, 1.2) * (tile - cv2.GaussianBlur(tile, (0, 0), 1.2))
    rgb = np.clip(tile + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < 0.4:
        _, jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])
        rgb = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return rgb
