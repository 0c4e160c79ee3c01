"""Paints what stands on and around a bridge. Each painter returns the opacity with which it hides the tile."""

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.simulation.texture import clouds
from crackgis.training.brushes import Rng, band, built_heading, distance_across, ink, log_uniform, paint


def fittings(rng: Rng, tile: Array) -> Array:
    """Paints pipes, girders, plates, gauges and holes: clean outlines, with contact shadows, seams and highlights."""
    size = len(tile)
    hidden, heading = np.zeros((size, size), np.float32), built_heading(rng)
    for _ in range(rng.integers(1, 5)):
        heading += rng.choice([0, np.pi / 2, rng.random()]) + rng.normal(0, 0.05)
        inside = _outline(rng, size, heading)
        dirt = 1 + rng.uniform(0, 0.5) * clouds(rng, (size, size), log_uniform(rng, 3, 30))
        if rng.random() < 0.7:
            paint(rng, tile, band(inside, 2 * log_uniform(rng, 0.7, 7)) * dirt * rng.uniform(0.2, 0.9), np.zeros(3))
        # Brightness depends on the distance from the outline alone, as on anything rolled, turned or extruded.
        knots = np.cumsum(np.exp(rng.uniform(0, 3.3, 9)))
        shading = np.interp(inside, knots, np.exp(rng.normal(0, rng.uniform(0.03, 0.45), 9))).astype(np.float32)
        shading *= 1 + log_uniform(rng, 0.01, 0.3) * (dirt - 1)
        colour = rng.uniform(0.06, 1) * np.exp(rng.normal(0, rng.uniform(0, 0.3), 3))
        alpha = paint(rng, tile, inside, shading[..., None] * colour.astype(np.float32), log_uniform(rng, 0.5, 2))
        hidden = np.maximum(hidden, alpha)
    return hidden


def mesh(rng: Rng, tile: Array) -> Array:
    """Paints fences, gratings and printed scales."""
    size = len(tile)
    width = log_uniform(rng, 0.8, 10)
    first, second = _lattice(rng, size)
    periods = [width + log_uniform(rng, 8, 130) for _ in range(2)]
    wires = np.maximum(band(_nearest_line(first, periods[0]), width), band(_nearest_line(second, periods[1]), width))
    wires *= 1 + rng.uniform(0, 0.3) * clouds(rng, (size, size), rng.uniform(3, 20))
    if rng.random() < 0.4:  # bright wire, and its shadow
        paint(rng, tile, np.roll(wires, rng.integers(-4, 5, 2), (0, 1)) * rng.uniform(0.2, 0.7), np.zeros(3))
        return paint(rng, tile, wires, rng.uniform(0.5, 0.9) + rng.normal(0, 0.06, 3))
    return paint(rng, tile, wires * rng.uniform(0.15, 1), ink(rng), log_uniform(rng, 0.5, 2))


def rods(rng: Rng, tile: Array) -> Array:
    """Paints railings, wires and the highlights on pipes: straight, pale and round, before something darker."""
    size, width = len(tile), log_uniform(rng, 3, 28)
    hidden, heading = np.zeros((size, size), np.float32), built_heading(rng)
    if rng.random() < 0.6:
        tile *= (rng.uniform(0.25, 0.8) * np.exp(rng.normal(0, 0.2, 3))).astype(np.float32)
    colour = rng.uniform(0.45, 0.95) * np.exp(rng.normal(0, 0.1, 3))
    for _ in range(rng.choice([1, 1, 2, 3])):
        distance = distance_across(rng, size, heading + rng.choice([0, 0, np.pi / 2]))
        distance += rng.uniform(0, 0.03) * width * clouds(rng, (size, size), rng.uniform(4, 20))
        lit = 1 - rng.uniform(0, 0.6) * np.square(2 * distance / width - np.float32(rng.uniform(-0.5, 0.5))).clip(0, 1)
        alpha = paint(rng, tile, band(distance, width), lit[..., None] * colour, rng.uniform(0.5, 1 + 0.15 * width))
        hidden = np.maximum(hidden, alpha)
    return hidden


def paving(rng: Rng, tile: Array) -> Array:
    """Paints bricks and setts, whose worn joints are as ragged as cracks but regular."""
    size = len(tile)
    course = log_uniform(rng, 14, 65)
    along, across = (
        axis + rng.uniform(0.1, 1.4) * clouds(rng, (size, size), rng.uniform(4, 15)) for axis in _lattice(rng, size)
    )
    row, length = np.rint(across / course), course * rng.uniform(1, 3.5)
    along += row * np.float32(length * rng.uniform(0.3, 0.5))
    tones = np.exp(rng.normal(0, rng.uniform(0.02, 0.15), 64)).astype(np.float32)
    tile *= tones[(7 * row + np.rint(along / length)).astype(int) % 64][..., None]
    joints = np.maximum(
        band(_nearest_line(across, course), log_uniform(rng, 1, 7)),
        band(_nearest_line(along, length), log_uniform(rng, 1, 11)),
    )
    joints *= rng.uniform(0.25, 0.8) * (1 + 0.4 * clouds(rng, (size, size), rng.uniform(4, 25)))
    return paint(rng, tile, joints, np.full(3, 0.05))


def stonework(rng: Rng, tile: Array) -> Array:
    """Paints courses of brick or rough-hewn stone in relief, with mortar that is pale, or sunk and in shadow."""
    size, course = len(tile), log_uniform(rng, 22, 150)
    shape, hewn = (size, size), rng.random()
    along, across = (
        axis
        + hewn * 0.05 * course * clouds(rng, shape, course * rng.uniform(0.5, 1))
        + (0.3 + 1.2 * hewn) * clouds(rng, shape, rng.uniform(5, 16))
        for axis in _lattice(rng, size)
    )
    row, length = np.floor(across / course).astype(int), course * rng.uniform(1.2, 3.2)
    along += (length * rng.random(16)).astype(np.float32)[row % 16]
    stone = (7 * row + np.floor(along / length).astype(int)) % 64
    joint_px, corner_px = course * rng.uniform(0.02, 0.1), 1 + hewn * 0.15 * course
    to_bed, to_end = np.abs(_nearest_line(across, course)), np.abs(_nearest_line(along, length))
    inside = corner_px - np.hypot(*(np.maximum(corner_px + joint_px - to, 0) for to in (to_bed, to_end)))
    colours = np.exp(rng.normal(0, rng.uniform(0.03, 0.18), (64, 1)) + rng.normal(0, 0.025, (64, 3)))
    mortar = tile * np.float32(log_uniform(rng, 0.55, 1.6))
    tile *= (colours * np.exp(rng.uniform(-0.05, 0.35) * np.array([0.6, -0.4, -1]))).astype(np.float32)[stone]
    paint(rng, tile, 0.5 - inside, mortar)
    height = np.clip(inside / corner_px, 0, 1) * corner_px * rng.uniform(0, 1)
    height += hewn * rng.uniform(0, 2) * np.abs(clouds(rng, shape, rng.uniform(10, 40)))
    height = cv2.GaussianBlur(height.astype(np.float32), (0, 0), rng.uniform(0.7, 2))
    slope = np.tensordot(rng.normal(0, 0.6, 2), np.gradient(height), 1)
    slope *= 1 + 0.5 * clouds(rng, shape, rng.uniform(10, 50))
    tile *= np.clip(1 + slope, 0.3, 1.35).astype(np.float32)[..., None]
    return np.ones(shape, np.float32)


def _outline(rng: Rng, size: int, heading_rad: float) -> Array:
    """Returns the distance inside a half-plane, bar, ellipse or rounded plate, which is negative outside it."""
    x, y = distance_across(rng, size, heading_rad), distance_across(rng, size, heading_rad + np.pi / 2)
    a, b = log_uniform(rng, 6, 60), log_uniform(rng, 20, 300)
    match rng.integers(4):
        case 0:
            return x
        case 1:
            return a - np.abs(x)
        case 2:
            return b - np.hypot(x + max(b - 60, 0), y * rng.uniform(0.6, 1))
    return 8 - np.hypot(np.maximum(np.abs(x) - a, 0), np.maximum(np.abs(y) - b, 0))


def _lattice(rng: Rng, size: int) -> tuple[Array, Array]:
    """Returns at each pixel the two coordinates of a plane that is seen in perspective."""
    heading = built_heading(rng)
    first = distance_across(rng, size, heading)
    second = distance_across(rng, size, heading + np.pi / 2 + rng.normal(0, 0.3))
    depth = 1 + first * rng.uniform(-1e-3, 1e-3)
    return first / depth, second / depth


def _nearest_line(distance: Array, period_px: float) -> Array:
    return distance - period_px * np.rint(distance / period_px)
