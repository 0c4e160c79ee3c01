"""Cracks and look-alikes drawn onto training tiles.

Tiles are (S, S, 3) float32 in 0..1, changed in place.
"""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from crackgis.arrays import Array, resample, smooth_line
from crackgis.simulation.shapes import Ribbon, add_coverage, crack_ribbon, wobble
from crackgis.simulation.texture import clouds, concrete_albedo

Rng = np.random.Generator
STEP_PX = 0.5


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def plain_concrete(rng: Rng, size: int) -> Array:
    albedo = concrete_albedo(rng, (size, size), log_uniform(rng, 0.2, 3.0))
    tint = rng.uniform(0.3, 0.8) * (1 + rng.normal(0, 0.04) * np.array([1, 0, -1.3]))
    return albedo[..., None] * tint.astype(np.float32)


def draw_cracks(rng: Rng, tile: Array) -> Array:
    """Draws one to three cracks, some with branches, and returns the (N, 2) points of their centrelines."""
    size = len(tile)
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY)
    busy = float(np.abs(grey - cv2.blur(grey, (7, 7))).mean() / (grey.mean() + 0.02))
    # A label on a crack that the texture hides would teach the network to guess.
    finest_px = float(np.clip(12 * busy, 0.25, 2.5))
    ribbons: list[Ribbon] = []
    for _ in range(rng.choice([1, 1, 2, 3])):
        width = log_uniform(rng, finest_px, 3.5) if rng.random() < 0.7 else log_uniform(rng, 2.5, 16)
        kink_rad = log_uniform(rng, 0.04, 0.5)
        style = {
            "step": STEP_PX,
            "grain": log_uniform(rng, 5, 40) + 1.2 * width,
            "kink_rad": kink_rad,
            # A crack that hardly kinks is told from a pen stroke by its edges.
            "raggedness": log_uniform(rng, 0.05 if kink_rad > 0.12 else 0.1, 0.6),
            "width_variation": rng.uniform(0.04 if kink_rad > 0.12 else 0.1, 0.3),
        }
        heading, length = rng.uniform(0, 2 * np.pi), rng.uniform(0.5, 2) * size
        start = rng.uniform(0.1, 0.9, 2) * size - rng.random() * length * _direction(heading)
        trunk = crack_ribbon(rng, start, heading, length, width, **style)
        if rng.random() < 0.5:
            taper = np.interp(np.linspace(0, 1, len(trunk.width)), [0, 0.25, 0.75, 1], [0.3, 1, 1, 0.3])
            trunk = replace(trunk, width=np.maximum(trunk.width * taper, 0.8 * finest_px))
        ribbons.append(trunk)
        while rng.random() < 0.3:
            root = trunk.centre[rng.integers(len(trunk.centre))]
            turn = rng.choice([-1, 1]) * rng.uniform(0.5, 1.5)
            narrower = max(finest_px, width * rng.uniform(0.3, 1))
            ribbons.append(crack_ribbon(rng, root, heading + turn, rng.uniform(30, size), narrower, **style))
    coverage = np.zeros((size, size), np.float32)
    for ribbon in ribbons:
        add_coverage(coverage, ribbon, 1.0)
    narrowest_px = min(ribbon.width.mean() for ribbon in ribbons)
    palest = float(np.clip(1.5 * finest_px / narrowest_px, 0.3, 0.9))  # only a wide crack can be pale and still show
    darkness = rng.uniform(0.9, 1) if rng.random() < 0.6 else rng.uniform(palest, 0.9)
    blurred = cv2.GaussianBlur(np.minimum(coverage, 1), (0, 0), rng.uniform(0.3, 1.1 + 0.1 * narrowest_px))
    if rng.random() < 0.25:  # damp or dirt along the lips
        tile *= (1 - rng.uniform(0.1, 0.6) * cv2.GaussianBlur(blurred, (0, 0), rng.uniform(2, 6)))[..., None]
    tile *= (np.maximum(1 - darkness * blurred, 0) ** (1 / rng.uniform(1, 1.8)))[..., None]
    return np.concatenate([ribbon.centre for ribbon in ribbons])


def draw_look_alike(rng: Rng, tile: Array) -> Array:
    """Draws one thing that is not a crack, and returns the opacity with which it hides what lies beneath."""
    painters, odds = zip(*_LOOK_ALIKES, strict=True)
    return painters[rng.choice(len(odds), p=np.array(odds) / sum(odds))](rng, tile)


def _direction(heading_rad: float | Array) -> Array:
    return np.array([np.cos(heading_rad), np.sin(heading_rad)])


def _heading(rng: Rng) -> float:
    """Built things tend to line up with the frame."""
    return rng.uniform(0, np.pi) if rng.random() < 0.65 else rng.integers(2) * np.pi / 2 + rng.normal(0, 0.03)


def _ink(rng: Rng) -> Array:
    return np.full(3, rng.uniform(0, 0.25)) if rng.random() < 0.55 else rng.uniform(0, 0.9, 3)


def _paint(rng: Rng, tile: Array, alpha: Array, colour: Array, blur_px: float | None = None) -> Array:
    alpha = cv2.GaussianBlur(np.clip(alpha, 0, 1), (0, 0), blur_px or rng.uniform(0.4, 1.3))
    tile += alpha[..., None] * (colour.astype(np.float32) - tile)
    return alpha


def _distance_across(rng: Rng, size: int, heading_rad: float) -> Array:
    """Signed distance of each pixel from a random straight line."""
    x, y = (np.arange(size) - rng.uniform(0.05, 0.95, (2, 1)) * size).astype(np.float32)
    return np.float32(np.cos(heading_rad)) * y[:, None] - np.float32(np.sin(heading_rad)) * x


def _band(distance: Array, width_px: float) -> Array:
    return np.clip(width_px / 2 + 0.5 - np.abs(distance), 0, min(width_px, 1))


def _joints(rng: Rng, tile: Array) -> Array:
    """Formwork lines, saw cuts, grooves and joints: straight, but dirty and chipped."""
    size = len(tile)
    distance = _distance_across(rng, size, _heading(rng))
    width = log_uniform(rng, 0.4, 14)
    if rng.random() < 0.3:
        period = width + log_uniform(rng, 6, 120)
        distance = (distance + period / 2) % period - period / 2
    if rng.random() < 0.5:
        distance = distance + rng.uniform(0, 0.1 + 0.06 * width) * clouds(rng, (size, size), rng.uniform(2, 8))
    elif rng.random() < 0.3:  # bowed by the lens
        distance = distance + rng.uniform(0, 0.8) * clouds(rng, (size, size), 200)
    patchy = 1 + rng.uniform(0, 0.8) * clouds(rng, (size, size), rng.uniform(4, 40))
    if rng.random() < 0.35:  # the lit lip of a ridge
        _paint(rng, tile, _band(distance - width, width) * patchy * rng.uniform(0.1, 0.4), np.ones(3))
    strength = log_uniform(rng, 0.07, 1)
    _paint(rng, tile, _band(distance, width) * patchy * strength, np.full(3, rng.uniform(0, 0.12)))
    return np.zeros_like(distance)


def _strokes(rng: Rng, tile: Array) -> Array:
    """Cables, pen and spray paint: smooth curves of even width."""
    size = len(tile)
    coverage = np.zeros((size, size), np.float32)
    width = log_uniform(rng, 0.7, 16)
    for _ in range(rng.integers(1, 3)):
        count = int(rng.uniform(0.3, 1.6) * size)
        bend = log_uniform(rng, 0.001, 0.05) * (wobble(rng, count, 30) + rng.normal())
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(bend)
        path = np.cumsum(_direction(heading).T, axis=0)
        centre = smooth_line(resample(path - path[count // 2] + rng.uniform(0, size, 2), STEP_PX), 3)
        add_coverage(coverage, Ribbon(centre, np.full(len(centre), width), np.zeros(len(centre))), 1.0)
    spray = width > 5 and rng.random() < 0.5
    alpha = np.minimum(coverage, 1) * rng.uniform(0.25, 0.95)
    if spray:
        alpha *= 1 + 0.3 * clouds(rng, (size, size), 2.5)
    return _paint(rng, tile, alpha, _ink(rng), 0.2 * width if spray else None)


def _scuffs(rng: Rng, tile: Array) -> Array:
    """Trowel marks, chips and drawn-out pores: short, and often lit along one side."""
    size = len(tile)
    relief = np.zeros((size, size), np.uint8)
    heading, scatter, longest = _heading(rng), rng.choice([0.1, 3]), log_uniform(rng, 8, 45)
    for _ in range(int(log_uniform(rng, 1, 400 / longest))):
        moves = (
            _direction(heading + rng.normal(0, scatter) + rng.normal(0, 0.25, 3)).T * rng.uniform(0.1, 0.33) * longest
        )
        path = rng.uniform(0, size, 2) + np.vstack([(0, 0), np.cumsum(moves, axis=0)])
        cv2.polylines(
            relief, [np.rint(path).astype(np.int32)], False, int(rng.integers(80, 256)), int(rng.integers(1, 4))
        )
    alpha = relief.astype(np.float32) * (log_uniform(rng, 0.1, 0.9) / 255)
    _paint(rng, tile, np.roll(alpha, rng.integers(-3, 4, 2), (0, 1)) * rng.uniform(0, 0.5), np.ones(3))
    _paint(rng, tile, alpha, np.zeros(3))
    return np.zeros_like(alpha)


def _seam(rng: Rng, tile: Array) -> Array:
    """A join between two pours of concrete, or between two photos of a mosaic."""
    size = len(tile)
    distance = _distance_across(rng, size, _heading(rng))
    if rng.random() < 0.4:
        distance = distance + rng.uniform(0.5, 10) * clouds(rng, (size, size), rng.uniform(8, 50))
    side = np.clip(distance, 0, 1)
    other = plain_concrete(rng, size)
    other *= tile.mean(axis=(0, 1)) / other.mean(axis=(0, 1)) * rng.uniform(0.85, 1.15)
    tile += side[..., None] * (other - tile)
    return side


def _writing(rng: Rng, tile: Array) -> Array:
    size = len(tile)
    page = np.zeros((size, size), np.uint8)
    scale = log_uniform(rng, 0.5, 4)
    for row in range(rng.integers(1, 4)):
        text = "".join(rng.choice(list("0123456789.-/ABCKMNRSWXZaemsxy "), 10))
        origin = (int(rng.uniform(-0.2, 0.4) * size), int(0.35 * size + 32 * scale * row))
        cv2.putText(page, text, origin, int(rng.integers(8)), scale, 255, int(rng.integers(1, 4)), cv2.LINE_AA)
    turn = cv2.getRotationMatrix2D((size / 2, size / 2), rng.uniform(0, 360), 1)
    alpha = cv2.warpAffine(page, turn, (size, size)).astype(np.float32) * (rng.uniform(0.5, 1) / 255)
    return _paint(rng, tile, alpha, _ink(rng))


def _edge(rng: Rng, tile: Array) -> Array:
    """The end of the structure, a painted line, or an orthomosaic's collar."""
    size = len(tile)
    distance = _distance_across(rng, size, _heading(rng))
    if rng.random() < 0.4:
        distance = distance + rng.uniform(0.5, 8) * clouds(rng, (size, size), rng.uniform(10, 50))
    alpha = np.clip(distance, 0, 1) if rng.random() < 0.7 else _band(distance, rng.uniform(15, 80))
    colour = (np.zeros(3), np.ones(3), rng.uniform(0, 1, 3), np.full(3, rng.random()))[rng.integers(4)]
    return _paint(rng, tile, alpha, colour)


def _shadow(rng: Rng, tile: Array) -> Array:
    size = len(tile)
    field = 20 * clouds(rng, (size, size), rng.uniform(25, 120))
    for size_px in (4, 11):
        field += rng.uniform(0, 0.25) * size_px * clouds(rng, (size, size), size_px)
    if rng.random() < 0.5:
        field = _distance_across(rng, size, _heading(rng)) + rng.uniform(0, 0.15) * field
    shade = cv2.GaussianBlur(np.clip(field, 0, 1), (0, 0), log_uniform(rng, 0.5, 5))
    tile *= 1 - shade[..., None] * (rng.uniform(0.15, 0.65) * rng.uniform(0.85, 1.1, 3)).astype(np.float32)
    return np.zeros_like(shade)


def _stains(rng: Rng, tile: Array) -> Array:
    """Blotches of lichen and bug holes, or streaks of rust and water."""
    size = len(tile)
    if rng.random() < 0.5:
        field = clouds(rng, (size, size), log_uniform(rng, 4, 25)) + 0.4 * clouds(rng, (size, size), 2.5)
        alpha, blur_px = np.clip(4 * (field - rng.uniform(1.2, 2.2)), 0, 1) * rng.uniform(0.4, 1), 0.7
    else:
        stripes = cv2.resize(clouds(rng, (12, size), rng.uniform(4, 14)), (size, size), interpolation=cv2.INTER_CUBIC)
        turn = cv2.getRotationMatrix2D((size / 2, size / 2), np.degrees(_heading(rng)), 1.42)
        alpha = np.clip(cv2.warpAffine(stripes, turn, (size, size)) - rng.uniform(0, 1), 0, 1) * rng.uniform(0.2, 0.7)
        blur_px = 1.5
    colour = np.array([0.45, 0.25, 0.1]) if rng.random() < 0.3 else np.full(3, rng.uniform(0.02, 0.25))
    return _paint(rng, tile, alpha, colour, blur_px)


_LOOK_ALIKES: tuple[tuple[Callable[[Rng, Array], Array], int], ...] = (
    (_joints, 8),
    (_scuffs, 3),
    (_seam, 2),
    (_strokes, 3),
    (_writing, 2),
    (_edge, 2),
    (_shadow, 2),
    (_stains, 3),
)
