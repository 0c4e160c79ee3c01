"""The points of a triangulated surface that a camera sees."""

import numpy as np

from crackgis.arrays import Array
from crackgis.geometry.camera import Camera

_RAYS = 26  # along each side of the picture


def visible_points(camera: Camera, triangles: Array, from_above_only: bool) -> Array:
    """Where a grid of rays first meets the (T, 3, 3) triangles."""
    border = camera.lens.to_ideal(camera.lens.grid(3))
    low, step = border.min(axis=0), np.ptp(border, axis=0) / (_RAYS - 1)
    local = (triangles - camera.centre) @ camera.rotation.T
    local = local[local[:, :, 2].max(axis=1) > 0]
    # A triangle is tried against the rays in its box, or against all if it reaches behind the camera.
    behind = (local[:, :, 2] <= 0).any(axis=1)[:, None]
    in_grid = (local[:, :, :2] / np.maximum(local[:, :, 2:], 1e-9) - low) / step
    first = np.where(behind, 0, np.ceil(in_grid.min(axis=1)).clip(0, _RAYS)).astype(int)
    last = np.where(behind, _RAYS - 1, np.floor(in_grid.max(axis=1)).clip(-1, _RAYS - 1)).astype(int)
    span = np.maximum(last - first + 1, 0)
    counts = span.prod(axis=1)
    owner = np.repeat(np.arange(len(local)), counts)
    row, column = np.divmod(np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner], span[owner, 0])
    node = first[owner] + np.column_stack([column, row])
    rays, corners = np.column_stack([low + node * step, np.ones(len(node))]), local[owner]

    # The ray is inside if it passes all three edges on the same side.
    sides = np.einsum("nkj,nj->nk", np.cross(corners, np.roll(corners, -1, axis=1)), rays)
    normal = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    towards = (normal * rays).sum(axis=1)
    depth = (normal * corners[:, 0]).sum(axis=1) / np.where(towards == 0, np.nan, towards)
    hit = ((sides >= 0).all(axis=1) | (sides <= 0).all(axis=1)) & (depth > 0)
    if from_above_only:
        hit &= towards * (normal @ camera.rotation[:, 2]) < 0
    order = np.flatnonzero(hit)[np.argsort(depth[hit])]
    nearest = order[np.unique(node[order] @ (1, _RAYS), return_index=True)[1]]
    points = camera.centre + (rays[nearest] * depth[nearest, None]) @ camera.rotation
    return points[camera.inset_px(camera.project(points)) > -1]
