"""Draws cracks that show as something other than an open gap: lime, rust, damp or sealant."""

from dataclasses import replace

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.simulation.shapes import Ribbon, add_coverage, crack_ribbon
from crackgis.simulation.texture import clouds
from crackgis.training.brushes import STEP_PX, Rng, log_uniform, paint, plotted

_ODDS = (0.7, 0.12, 0.08, 0.1)  # of lime, rust, damp and sealant; no labelled set shows lime
_BRIGHTEST_UNDER_LIME = 0.62  # paler concrete is darkened, or the lime would not show on it
_DARKEST_UNDER_TAR = 0.3


def draw_filled_crack(rng: Rng, tile: Array) -> Array:
    """Draws one crack under a deposit or a band of sealant, and returns the (N, 2) points of its centreline."""
    return (lime, rust, damp, sealant)[rng.choice(4, p=_ODDS)](rng, tile)


def lime(rng: Rng, tile: Array) -> Array:
    """Draws a white crust along a crack, which may still show as a dark line inside it."""
    size, width = len(tile), log_uniform(rng, 3, 30)
    tile *= min(1, rng.uniform(0.45, _BRIGHTEST_UNDER_LIME) / (tile.mean() + 0.01))
    course = _course(rng, size, width, width_variation=rng.uniform(0.02, 0.35))
    away = _distance_from(course.centre, size)
    white = rng.uniform(0.78, 0.98) * (1 + rng.uniform(-0.01, 0.07) * np.array([0, -0.3, -1]))
    if rng.random() < 0.35:
        paint(rng, tile, _seepage(rng, away, width * rng.uniform(0.8, 2.5)) * rng.uniform(0.1, 0.5), white)
    if rng.random() < 0.25:
        tile *= (1 - rng.uniform(0.1, 0.4) * _seepage(rng, away, width * rng.uniform(1, 3)))[..., None]
    crust = _coverage(course, size)
    if rng.random() < 0.65:  # crumbled at its rim
        crust = cv2.GaussianBlur(crust, (0, 0), 0.2 * width)
        crust = 0.5 + 3 * (crust - 0.5 + 0.2 * np.sqrt(crust) * clouds(rng, (size, size), rng.uniform(2, 4 + width)))
    mottle = 1 + rng.uniform(0, 0.07) * clouds(rng, (size, size), log_uniform(rng, 2, 12))
    opacity = crust.clip(0, 1) * rng.uniform(0.55, 1)
    paint(rng, tile, opacity, mottle[..., None] * white, rng.uniform(0.5, 1.2 + 0.08 * width))
    if width > 6 and rng.random() < 0.35:
        _open_in_parts(rng, tile, course)
    return course.centre


def rust(rng: Rng, tile: Array) -> Array:
    """Draws a soft brown line in a broad and blotchy orange stain."""
    size, width = len(tile), log_uniform(rng, 3, 18)
    course = _course(rng, size, width, width_variation=rng.uniform(0.1, 0.35))
    orange = rng.uniform(0.5, 0.8) * np.array([1, rng.uniform(0.4, 0.65), rng.uniform(0.1, 0.35)])
    mottle = 1 + rng.uniform(0.02, 0.15) * clouds(rng, (size, size), log_uniform(rng, 2, 14))
    stain = _seepage(rng, _distance_from(course.centre, size), width + log_uniform(rng, 3, 60))
    paint(rng, tile, stain * rng.uniform(0.3, 1), mottle[..., None] * orange)
    core = _coverage(course, size) * (1 + 0.25 * clouds(rng, (size, size), rng.uniform(3, 15)))
    paint(rng, tile, core * rng.uniform(0.5, 0.95), orange * rng.uniform(0.3, 0.6), rng.uniform(0.15, 0.4) * width)
    if rng.random() < 0.4:
        _open_in_parts(rng, tile, course)
    return course.centre


def damp(rng: Rng, tile: Array) -> Array:
    """Draws the soft dark line of a crack that is wet or full of dirt."""
    size, width = len(tile), log_uniform(rng, 3, 16)
    course = _course(rng, size, width, width_variation=rng.uniform(0.15, 0.4))
    if rng.random() < 0.5:
        wet = _seepage(rng, _distance_from(course.centre, size), width + log_uniform(rng, 3, 40))
        tile *= 1 - rng.uniform(0.1, 0.45) * wet[..., None] * np.array([rng.uniform(0.7, 1), 0.95, 1], np.float32)
    line = cv2.GaussianBlur(_coverage(course, size), (0, 0), rng.uniform(0.15, 0.35) * width)
    line *= 1 + rng.uniform(0.1, 0.4) * clouds(rng, (size, size), rng.uniform(3, 15))
    tile *= (1 - rng.uniform(0.3, 0.65) * line.clip(0, 1.3))[..., None]
    if rng.random() < 0.4:
        _open_in_parts(rng, tile, course)
    return course.centre


def sealant(rng: Rng, tile: Array) -> Array:
    """Draws an even band of tar or pale resin, which follows a crack's turns but not its jags."""
    size, width = len(tile), log_uniform(rng, 8, 28)
    course = _course(rng, size, width, width_variation=rng.uniform(0, 0.1))
    course = replace(course, ragged=0 * course.ragged)
    level = float(tile.mean())
    is_tar = level > _DARKEST_UNDER_TAR and (level > _BRIGHTEST_UNDER_LIME or rng.random() < 0.85)
    tone = level * rng.uniform(0.08, 0.55) if is_tar else min(level + rng.uniform(0.2, 0.4), 0.95)
    sheen = 1 + rng.uniform(0, 0.1) * clouds(rng, (size, size), log_uniform(rng, 3, 30))
    paint(rng, tile, _coverage(course, size), sheen[..., None] * tone * np.exp(rng.normal(0, 0.04, 3)))
    return course.centre


def stain_round(rng: Rng, tile: Array, centreline_xy: Array) -> None:
    """Lets rust, damp or lime seep from a photographed crack, which still shows through it."""
    size = len(tile)
    stain = _seepage(rng, _distance_from(centreline_xy, size), log_uniform(rng, 4, 50))[..., None]
    stain *= np.clip(0.8 + 0.4 * clouds(rng, (size, size), log_uniform(rng, 6, 60)), 0, 1)[..., None]
    match rng.integers(3):
        case 0:
            tile *= 1 - stain * rng.uniform(0.4, 1) * np.array([0.2, rng.uniform(0.4, 0.6), 0.85], np.float32)
        case 1:
            tile *= 1 - stain * rng.uniform(0.2, 0.55) * np.array([0.85, 0.92, 1], np.float32)
        case _:
            tile += stain * rng.uniform(0.2, 0.6) * (1 - tile)


def _course(rng: Rng, size: int, width_px: float, width_variation: float) -> Ribbon:
    """Returns a band that crosses the tile's middle part, and turns often enough to be told from a painted line."""
    heading, length = rng.uniform(0, 2 * np.pi), rng.uniform(1, 2.2) * size
    style = {"grain": log_uniform(rng, 8, 35) + 0.6 * width_px, "kink_rad": rng.uniform(0.22, 0.55)}
    band = crack_ribbon(
        rng, np.zeros(2), heading, length, width_px, step=STEP_PX, width_variation=width_variation, **style
    )
    crossing = band.centre[int(rng.uniform(0.2, 0.8) * len(band.centre))]
    return replace(band, centre=band.centre - crossing + rng.uniform(0.2, 0.8, 2) * size)


def _coverage(course: Ribbon, size: int) -> Array:
    coverage = np.zeros((size, size), np.float32)
    add_coverage(coverage, course, 1.0)
    return np.minimum(coverage, 1)


def _distance_from(points_xy: Array, size: int) -> Array:
    return np.minimum(cv2.distanceTransform(1 - plotted(points_xy, size), cv2.DIST_L2, 3), size)


def _seepage(rng: Rng, away_px: Array, reach_px: float) -> Array:
    """Returns the opacity of a stain that has spread unevenly from a crack, and further on one side."""
    shape = away_px.shape[0], away_px.shape[1]
    downhill = np.column_stack([np.eye(2), rng.normal(0, 0.35 * reach_px, 2)])
    away_px = np.minimum(away_px, cv2.warpAffine(away_px, downhill, shape, borderMode=cv2.BORDER_REPLICATE))
    uneven = np.exp(0.4 * clouds(rng, shape, rng.uniform(20, 70)) + 0.12 * clouds(rng, shape, rng.uniform(3, 9)))
    return np.clip(log_uniform(rng, 1, 4) * (1 - away_px / (reach_px * uneven)), 0, 1)


def _open_in_parts(rng: Rng, tile: Array, course: Ribbon) -> None:
    size = len(tile)
    gap = _coverage(replace(course, width=course.width * log_uniform(rng, 0.5, 2.5) / course.width.mean()), size)
    paint(rng, tile, gap * np.clip(rng.uniform(0, 1.5) + clouds(rng, (size, size), 30), 0, 0.9), np.full(3, 0.05))
