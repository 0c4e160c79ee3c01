"""Holds what the painters of training tiles share. Tiles are (S, S, 3) float32 in 0..1, changed in place."""

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.simulation.texture import concrete_albedo

Rng = np.random.Generator
STEP_PX = 0.5
_ANY_HEADING_ODDS = 0.65


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def plain_concrete(rng: Rng, size: int) -> Array:
    """Draws a tile of uncracked concrete, of a random roughness and tint."""
    albedo = concrete_albedo(rng, (size, size), log_uniform(rng, 0.2, 3.0))
    tint = rng.uniform(0.3, 0.8) * (1 + rng.normal(0, 0.04) * np.array([1, 0, -1.3]))
    return albedo[..., None] * tint.astype(np.float32)


def direction(heading_rad: float | Array) -> Array:
    return np.array([np.cos(heading_rad), np.sin(heading_rad)])


def built_heading(rng: Rng) -> float:
    """Draws a heading in radians, often along an edge of the frame, since built things tend to line up with it."""
    return (
        rng.uniform(0, np.pi) if rng.random() < _ANY_HEADING_ODDS else rng.integers(2) * np.pi / 2 + rng.normal(0, 0.03)
    )


def ink(rng: Rng) -> Array:
    """Draws a colour for a mark, which is mostly near black."""
    return np.full(3, rng.uniform(0, 0.25)) if rng.random() < 0.55 else rng.uniform(0, 0.9, 3)


def paint(rng: Rng, tile: Array, alpha: Array, colour: Array, blur_px: float | None = None) -> Array:
    """Lays a colour over the tile with soft edges, and returns the opacity that it used."""
    alpha = cv2.GaussianBlur(np.clip(alpha, 0, 1), (0, 0), blur_px or rng.uniform(0.4, 1.3))
    tile += alpha[..., None] * (colour.astype(np.float32) - tile)
    return alpha


def plotted(points_xy: Array, size: int) -> Array:
    """Returns an (S, S) uint8 picture that is 1 at those of the points that lie in the tile."""
    column, row = np.rint(points_xy[((points_xy > -0.5) & (points_xy < size - 0.5)).all(axis=1)]).astype(int).T
    picture = np.zeros((size, size), np.uint8)
    picture[row, column] = 1
    return picture


def distance_across(rng: Rng, size: int, heading_rad: float) -> Array:
    """Returns the signed distance of each pixel from a random straight line."""
    x, y = (np.arange(size) - rng.uniform(0.05, 0.95, (2, 1)) * size).astype(np.float32)
    return np.float32(np.cos(heading_rad)) * y[:, None] - np.float32(np.sin(heading_rad)) * x


def band(distance: Array, width_px: float) -> Array:
    """Returns how much of each pixel a line of this width covers, given the pixel's distance from its middle."""
    return np.clip(width_px / 2 + 0.5 - np.abs(distance), 0, min(width_px, 1))
