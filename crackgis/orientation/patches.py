"""Follows each tie point into every photo that shows it, by aligning the patch round it.

A feature's place shifts with the slant at which it is seen, and in a steep view it is not found at all. Once the
poses are nearly known the patch can be warped to suit, which gives longer tracks and places them more exactly.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.camera import to_full_px, to_reduced_px
from crackgis.geometry.grids import remap
from crackgis.orientation.block import Block

SIDE_PX = 1400  # the long side at which photos are aligned

_RADIUS = 6  # samples
GRID = (np.indices((2 * _RADIUS + 1,) * 2)[::-1].reshape(2, -1).T - _RADIUS).astype(np.float32)
_WEIGHT = np.exp(-(norm(GRID) ** 2) / _RADIUS**2).astype(np.float32)
_SPACINGS_PX = (2.5, 1.0)  # of the samples, coarse and then fine
_STEPS = 4  # at each spacing
_NEIGHBOURS = 16  # points that give the surface's normal
_LEAST_CORRELATION = 0.85
_FURTHEST_PX = 6.0  # from where the poses put it
_MOST_ELONGATED = 15.0  # along an edge a patch has no place
_MOST_STRETCHED = 2.5
_SIGMA_PX = 0.25
_MOST_POINTS = 4000  # sought in one photo
_LEAST_FACING = 0.3  # the cosine of the steepest slant at which a normal is believed
_BLUR_SPACINGS = 0.7  # the sigma of the blur before sampling


@dataclass(frozen=True)
class Patches:
    """Holds, for each of a block's points, the observation that defines it and the surface there."""

    row: Array  # (P,) of the block's observations
    defined_by: list[Array]  # the points of each photo
    normal: Array  # (P, 3)
    levels: Array  # (P, 2, samples) grey levels at each spacing, once `with_cut` has filled them
    pixel: Array  # (P,) the size of a pixel at which they were cut, in the full-size photo's


def choose_patches(block: Block) -> Patches:
    """Defines each point by the photo that sees it most squarely."""
    near = block.points[KDTree(block.points).query(block.points, min(_NEIGHBOURS, len(block.points)))[1]]
    near = near - near.mean(axis=1, keepdims=True)
    normal = np.linalg.eigh(near.transpose(0, 2, 1) @ near)[1][:, :, 0]
    towards = unit(block.centres[block.photo] - block.points[block.point])
    facing = (towards * normal[block.point]).sum(axis=1)
    order = np.lexsort((-np.abs(facing), block.point))
    row = order[np.searchsorted(block.point[order], np.arange(len(block.points)))]
    # A surface that seems edge-on even then is a poor guess, from points at several depths.
    normal = np.where(np.abs(facing[row, None]) > _LEAST_FACING, normal * np.sign(facing[row, None]), towards[row])
    by_photo = np.argsort(row)
    defined_by = np.split(by_photo, np.searchsorted(block.photo[row[by_photo]], np.arange(1, len(block.centres))))
    return Patches(
        row, defined_by, normal, np.zeros((len(row), len(_SPACINGS_PX), len(GRID)), np.float16), np.ones(len(row))
    )


def cut(patches: Patches, block: Block, photo: int, grey: Array, reduction: float) -> Array:
    """Returns the grey levels of the patches that this photo defines."""
    points = patches.defined_by[photo]
    if not len(points):
        return patches.levels[points]
    centres = to_reduced_px(block.pixels[patches.row[points]], reduction)
    images = zip(_SPACINGS_PX, _smoothed(grey), strict=True)
    levels = [remap(image, centres[:, None] + spacing * GRID) for spacing, image in images]
    return np.stack(levels, axis=1).astype(patches.levels.dtype)


def with_cut(patches: Patches, cuts: Mapping[int, tuple[Array, float]]) -> Patches:
    """Fills the patches in. `cuts` has, by photo, the result of `cut` and the reduction that it was given."""
    levels, pixel = patches.levels.copy(), patches.pixel.copy()
    for photo, (own, reduction) in cuts.items():
        levels[patches.defined_by[photo]], pixel[patches.defined_by[photo]] = own, reduction
    return replace(patches, levels=levels, pixel=pixel)


def find(patches: Patches, block: Block, photo: int, sources: list[int], grey: Array, reduction: float) -> Array:
    """Seeks in one photo the patches that the `sources` define. Returns rows of point, x, y and sigma in pixels."""
    points, centres, warps = _expected(patches, block, photo, sources)
    if not len(points):
        return np.empty((0, 4))
    start, warps = to_reduced_px(centres, reduction), (warps / reduction).astype(np.float32)
    spread, at = (GRID @ warps).view(np.complex64), start.astype(np.float32)
    for n, (spacing, image) in enumerate(zip(_SPACINGS_PX, _smoothed(grey), strict=True)):
        levels = patches.levels[points, n].astype(np.float32)
        template, contrast = normalised(levels)
        down, across = np.gradient(levels.reshape(len(points), 2 * _RADIUS + 1, -1), axis=(1, 2))
        slopes = np.stack([across, down], axis=1).reshape(len(points), 2, -1) * _WEIGHT / contrast[:, None]
        # A change of contrast or of brightness is no reason to move.
        like_contrast = (slopes @ template[..., None]) * template[:, None]
        like_brightness = (slopes @ _WEIGHT)[..., None] * _WEIGHT / (_WEIGHT @ _WEIGHT)
        slopes -= like_contrast + like_brightness
        stiffness = slopes @ slopes.transpose(0, 2, 1) + np.float32(1e-6) * np.eye(2, dtype=np.float32)
        solver = spacing * warps.transpose(0, 2, 1) @ np.linalg.inv(stiffness) @ slopes
        for _ in range(_STEPS):
            where = at.view(np.complex64)[:, None] + spacing * spread  # NumPy is slow along an axis of two
            seen = normalised(remap(image, where.view(np.float32)))[0]
            at = at - (solver @ seen[..., None])[..., 0].clip(-spacing, spacing)
    weakest, strongest = np.linalg.eigvalsh(stiffness).T
    good = ((seen * template).sum(axis=1) > _LEAST_CORRELATION) & (strongest < _MOST_ELONGATED * weakest)
    good &= norm(at - start) < _FURTHEST_PX
    pixels = to_full_px(at[good], reduction)
    return np.column_stack([points[good], pixels, np.full(len(pixels), _SIGMA_PX * reduction)])


def with_found(block: Block, patches: Patches, found: list[Array]) -> Block:
    """Gives each point that was found anywhere its aligned observations in place of its features.

    `found` has the result of `find` for each photo.
    """
    aligned, photo = np.concatenate(found), np.repeat(np.arange(len(found)), [len(each) for each in found])
    point = aligned[:, 0].astype(int)
    is_aligned, sigma_px = np.bincount(point, minlength=len(block.points)) > 0, block.sigma_px.copy()
    sigma_px[patches.row[is_aligned]] = _SIGMA_PX * patches.pixel[is_aligned]
    count = len(block.centres)
    kept = ~np.isin(block.point * count + block.photo, point * count + photo)
    order = np.argsort(photo := np.r_[block.photo[kept], photo], kind="stable")
    return replace(
        block,
        photo=photo[order],
        point=np.r_[block.point[kept], point][order],
        pixels=np.vstack([block.pixels[kept], aligned[:, 1:3]])[order],
        sigma_px=np.r_[sigma_px[kept], aligned[:, 3]][order],
    )


def _expected(patches: Patches, block: Block, photo: int, sources: list[int]) -> tuple[Array, Array, Array]:
    """Returns the points that the photo should show, their pixels, and the (2, 2) warp of each patch into it."""
    camera, parts = block.camera(photo), []
    for source in sources:
        points, other = patches.defined_by[source], block.camera(source)
        corners = block.pixels[patches.row[points], None] + patches.pixel[points, None, None] * np.eye(3, 2, -1)
        rays, normal = other.rays(corners.reshape(-1, 2)).reshape(-1, 3, 3), patches.normal[points]
        plane_offset = ((block.points[points] - other.centre) * normal).sum(axis=1)
        depth = plane_offset[:, None] / (rays @ normal[..., None])[..., 0]
        pixels = camera.project((other.centre + depth[..., None] * rays).reshape(-1, 3)).reshape(-1, 3, 2)
        inside = camera.inset_px(pixels[:, 0]) > _RADIUS * patches.pixel[points]
        inside &= np.isfinite(pixels).all(axis=(1, 2))
        parts.append((points[inside], pixels[inside, 0], pixels[inside, 1:] - pixels[inside, :1]))
    if not parts:
        return np.empty(0, int), np.empty((0, 2)), np.empty((0, 2, 2))
    points, centres, warps = (np.concatenate(column) for column in zip(*parts, strict=True))
    stretch = np.linalg.svd(warps, compute_uv=False) / patches.pixel[points, None]
    alike = (np.linalg.det(warps) > 0) & (np.abs(np.log(stretch + 1e-9)) < np.log(_MOST_STRETCHED)).all(axis=1)
    rows = np.flatnonzero(alike)[:: alike.sum() // _MOST_POINTS + 1]
    return points[rows], centres[rows], warps[rows]


def _smoothed(grey: Array) -> list[Array]:
    return [cv2.GaussianBlur(grey.astype(np.float32), (0, 0), _BLUR_SPACINGS * spacing) for spacing in _SPACINGS_PX]


def normalised(levels: Array) -> tuple[Array, Array]:
    """Returns weighted patches free of their brightness and contrast, and the contrast."""
    centred = (levels - (levels @ _WEIGHT**2)[:, None] / (_WEIGHT @ _WEIGHT)) * _WEIGHT
    contrast = norm(centred)[:, None] + np.float32(1e-3)
    return centred / contrast, contrast
