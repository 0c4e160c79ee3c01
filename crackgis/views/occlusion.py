"""Which faces each photo shows, and what stands in front of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgis.geometry.arrays import Array, norm
from crackgis.geometry.camera import Camera
from crackgis.geometry.grids import opened, remap
from crackgis.surfaces.depth import SAME_RANGE, DepthMap, rays_of
from crackgis.surfaces.surface import OFF_FACE, Surface, ranges_to

_GRID_PX = 110  # along a picture's long side
_SAMPLES_IN_RANGE = 16
_FARTHEST = 3.0  # times the range at which a face was mostly photographed
_WELL_HIDDEN = 3 * OFF_FACE  # of the range; a face with something so far in front of it is not tried there
_FARTHEST_CLEAR = 30  # of the grid's pixels; more makes no difference
_ROW = 256  # points are sampled in rows, since OpenCV limits the length of one


@dataclass(frozen=True)
class Clearance:
    """How one photo shows one face, on a coarse grid over the picture."""

    step_px: Array  # (2,) full-size pixels to one of the grid's
    clear_px: Array | None  # to the nearest thing in front of the face, negative behind it; None if there is none
    unconfirmed: Array | None  # bool: the photo's own depth does not show the face there

    def clear_at(self, pixels: Array) -> Array:
        """Returns how far each of (N, 2) pixels is from the nearest thing that hides the face."""
        return np.full(len(pixels), np.inf) if self.clear_px is None else self._at(self.clear_px, pixels)

    def unconfirmed_at(self, pixels: Array) -> Array:
        """Flags the pixels at which the photo's own depth does not show the face."""
        return np.zeros(len(pixels), bool) if self.unconfirmed is None else self._at(self.unconfirmed, pixels) > 0.5

    def _at(self, grid: Array, pixels: Array) -> Array:
        where = np.zeros(((len(pixels) // _ROW + 1) * _ROW, 2), np.float32)
        where[: len(pixels)] = (np.where(np.isnan(pixels), 0, pixels) + 0.5) / self.step_px - 0.5
        return remap(grid.astype(np.float32), where.reshape(-1, _ROW, 2)).ravel()[: len(pixels)]


class Scenery:
    """All the faces, arranged so that a photo need be tried against only those near it."""

    def __init__(self, surfaces: Sequence[Surface]) -> None:
        self.surfaces = surfaces
        samples = [each.samples(each.range_m / _SAMPLES_IN_RANGE) for each in surfaces]
        self.points, self.owner = np.concatenate(samples), np.repeat(np.arange(len(samples)), list(map(len, samples)))
        self.normals = np.concatenate([s.face.over(own)[1] for s, own in zip(surfaces, samples, strict=True)])
        self.ranges_m = np.array([each.range_m for each in surfaces])
        self.tree = KDTree(self.points)

    def shown_in(self, camera: Camera, depth: DepthMap | None) -> dict[int, Clearance]:
        """Returns the clearance of each face that the photo shows."""
        shrink = _GRID_PX / max(camera.lens.width, camera.lens.height)
        size = max(round(camera.lens.width * shrink), 2), max(round(camera.lens.height * shrink), 2)
        coarse = replace(camera, lens=camera.lens.resized(*size))
        step_px = np.array([camera.lens.width, camera.lens.height]) / size
        rays, ranges_m = rays_of(coarse).astype(float), {}
        nearest_m = np.full(size[::-1], np.inf)
        for n, box in self._boxes(coarse, depth):
            ranges_m[n] = own_m = np.full(size[::-1], np.inf)
            own_m[box] = ranges_to(self.surfaces[n], camera.centre, rays[box].reshape(-1, 3))[1].reshape(
                own_m[box].shape
            )
            np.minimum(nearest_m, own_m, out=nearest_m)
        measured_m, unmatched = np.full(size[::-1], np.nan), np.zeros(size[::-1], bool)
        if depth is not None:
            # A face is never where the photo shows sky, so sky counts as being in front.
            measured_m, unmatched = (
                cv2.resize(grid.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
                for grid in (np.where(opened(depth.sky), 0, depth.range_m), depth.unmatched)
            )
        found = {}
        for n, own_m in ranges_m.items():
            lands = np.isfinite(own_m)
            hidden = lands & ((nearest_m < (1 - SAME_RANGE / 2) * own_m) | (measured_m < (1 - OFF_FACE) * own_m))
            if (lands & ~hidden).any():
                doubtful = opened(lands & ((unmatched > 0) | (measured_m > (1 + OFF_FACE) * own_m)))
                clear_px = _signed_distance(hidden) * np.float16(step_px[0]) if hidden.any() else None
                found[n] = Clearance(step_px, clear_px, doubtful if doubtful.any() else None)
        return found

    def _boxes(self, camera: Camera, depth: DepthMap | None) -> list[tuple[int, tuple[slice, slice]]]:
        """Lists the faces that may be in view, each with the part of the picture in which it may lie."""
        rows = np.array(self.tree.query_ball_point(camera.centre, _FARTHEST * self.ranges_m.max()), int)
        back = camera.centre - self.points[rows]
        pixels, range_m = camera.project(self.points[rows]), norm(back)
        margin_px = camera.lens.fx * self.ranges_m[self.owner[rows]] / _SAMPLES_IN_RANGE / range_m + 2
        cosine = np.einsum("ij,ij->i", back, self.normals[rows]) / range_m
        near = (camera.inset_px(pixels) > -margin_px) & (cosine > 0)
        if depth is not None:
            near[near] = ~(depth.look_at(self.points[rows[near]])[2] < 1 - _WELL_HIDDEN)
        owner, pixels, margin_px = self.owner[rows[near]], pixels[near], margin_px[near, None]
        boxes = []
        for n in np.unique(owner).tolist():
            own = owner == n
            left, top = (pixels[own] - margin_px[own]).min(axis=0).clip(0).astype(int).tolist()
            right, bottom = ((pixels[own] + margin_px[own]).max(axis=0) + 2).astype(int).tolist()
            if left < camera.lens.width and top < camera.lens.height:
                boxes.append((n, np.s_[top:bottom, left:right]))
        return boxes


def _signed_distance(hidden: Array) -> Array:
    outside, inside = (cv2.distanceTransform(flags.view(np.uint8), cv2.DIST_L2, 3) for flags in (~hidden, hidden))
    return np.where(hidden, 0.5 - inside, outside - 0.5).clip(-_FARTHEST_CLEAR, _FARTHEST_CLEAR).astype(np.float16)
