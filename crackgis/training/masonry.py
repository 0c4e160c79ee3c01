"""Paints brick and stone walls, and the cracks that step along their joints."""

import cv2
import numpy as np
from skimage.morphology import skeletonize

from crackgis.geometry.arrays import Array
from crackgis.simulation.texture import clouds
from crackgis.training.brushes import Rng, band, distance_across, log_uniform, paint
from crackgis.training.clutter import lattice, nearest_line


def stonework(rng: Rng, tile: Array) -> Array:
    """Paints courses of brick or rough-hewn stone in relief, with mortar that is pale, or sunk and in shadow.

    It returns each pixel's stone, as a number.
    """
    size, course = len(tile), log_uniform(rng, 22, 150)
    shape, hewn = (size, size), rng.random()
    along, across = (
        axis
        + hewn * 0.05 * course * clouds(rng, shape, course * rng.uniform(0.5, 1))
        + (0.3 + 1.2 * hewn) * clouds(rng, shape, rng.uniform(5, 16))
        for axis in lattice(rng, size)
    )
    row, length = np.floor(across / course).astype(int), course * rng.uniform(1.2, 3.2)
    along += (length * rng.random(16)).astype(np.float32)[row % 16]
    column = np.floor(along / length).astype(int)
    stone = (7 * row + column) % 64
    joint_px, corner_px = course * rng.uniform(0.02, 0.1), 1 + hewn * 0.15 * course
    to_bed, to_end = np.abs(nearest_line(across, course)), np.abs(nearest_line(along, length))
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
    return (row - row.min()) * (np.ptp(column) + 1) + column - column.min()


def draw_stepped_crack(rng: Rng, tile: Array, stones: Array) -> Array:
    """Opens the joints that run nearest to a straight line, and returns the (N, 2) points of the gap's middle."""
    size = len(tile)
    shape = size, size
    across = distance_across(rng, size, rng.uniform(0, np.pi))
    moved = (np.bincount(stones.ravel(), across.ravel()) > 0)[stones].astype(np.float32)
    # The gap keeps to one side of the mortar and then to the other, and cuts the corners.
    moved = cv2.GaussianBlur(moved, (0, 0), 4) + 0.1 * clouds(rng, shape, rng.uniform(8, 30))
    parted = (moved > 0.5).astype(np.uint8)
    middle = skeletonize(cv2.morphologyEx(parted, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    away = np.minimum(cv2.distanceTransform((~middle).astype(np.uint8), cv2.DIST_L2, 3), size)
    width = log_uniform(rng, 1.5, 18)
    chipped = np.exp(rng.uniform(0.1, 0.35) * clouds(rng, shape, rng.uniform(6, 30)))
    paint(rng, tile, band(away / chipped, width) * rng.uniform(0.75, 0.97), np.full(3, 0.02))
    return np.argwhere(middle)[:, ::-1]
