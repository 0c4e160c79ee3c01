"""A block: photos tied together by common points, and its first rough shape from pairwise matches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from crackgis.arrays import Array, connected_labels, norm, sum_by, unit
from crackgis.geometry.camera import Camera, Lens
from crackgis.orientation.matching import Match
from crackgis.orientation.ties import Ties

Matches = Mapping[tuple[int, int], Match]


@dataclass(frozen=True)
class Block:
    lenses: Sequence[Lens]  # one for each photo
    rotations: Array  # (C, 3, 3) world to camera
    centres: Array  # (C, 3)
    points: Array  # (P, 3)
    # One row for each time that a photo shows a point:
    photo: Array
    point: Array
    pixels: Array
    sigma_px: Array

    def camera(self, index: int) -> Camera:
        return Camera(self.lenses[index], self.rotations[index], self.centres[index])

    def in_camera_axes(self) -> Array:
        """(M, 3): each observed point as its camera sees it."""
        return np.einsum("mij,mj->mi", self.rotations[self.photo], self.points[self.point] - self.centres[self.photo])

    def rows_by_photo(self) -> list[Array]:
        """Observations are kept sorted by photo."""
        return np.split(np.arange(len(self.photo)), np.searchsorted(self.photo, np.arange(1, len(self.centres))))

    def keeping(self, rows: Array) -> "Block":
        """The block with only these observations, less any point left with one."""
        rows = rows & (np.bincount(self.point[rows], minlength=len(self.points))[self.point] >= 2)
        used, point = np.unique(self.point[rows], return_inverse=True)
        return replace(
            self,
            points=self.points[used],
            photo=self.photo[rows],
            point=point,
            pixels=self.pixels[rows],
            sigma_px=self.sigma_px[rows],
        )

    def triangulated(self) -> "Block":
        """Each point moved to where its rays come closest. One whose rays are parallel stays."""
        rays = np.empty((len(self.photo), 3))
        for i, rows in enumerate(self.rows_by_photo()):
            rays[rows] = unit(self.camera(i).rays(self.pixels[rows]))
        across = np.eye(3) - rays[:, :, None] * rays[:, None]
        pull = (across @ (self.centres[self.photo] - self.points[self.point])[..., None])[..., 0]
        normal = sum_by(self.point, across.reshape(-1, 9), len(self.points)).reshape(-1, 3, 3) + 1e-7 * np.eye(3)
        move = np.linalg.solve(normal, sum_by(self.point, pull, len(self.points))[..., None])[..., 0]
        return replace(self, points=self.points + move)

    def ties(self, photos: Array) -> Ties:
        """`photos` holds each photo's index in the survey."""
        range_m = norm(self.in_camera_axes())
        focal_px, field = np.array([(lens.fx, lens.field) for lens in self.lenses])[self.photo].T
        count = np.bincount(self.point)
        across_m = np.bincount(self.point, range_m * self.sigma_px / focal_px) / count**1.5
        seen = photos[self.photo], self.point, self.pixels, self.centres[self.photo], range_m * field
        return Ties(self.points, 2 * across_m / np.maximum(self.parallax_rad(), 1e-3), *seen)

    def parallax_rad(self) -> Array:
        """For each point, about the angle between the rays that see it."""
        rays = unit(self.points[self.point] - self.centres[self.photo])
        mean_ray = sum_by(self.point, rays, len(self.points)) / np.bincount(self.point)[:, None]
        return 2 * np.arccos(np.minimum(norm(mean_ray), 1))


def rough_block(lenses: Sequence[Lens], matches: Matches) -> Block:
    """Poses and points for connected photos, in an arbitrary frame and scale.

    Only the pixels are used, so a reversed yaw tag or a poor fix cannot mislead it.
    """
    count = len(lenses)
    first, second = np.array(list(matches)).T
    relative = np.array([found.rotation for found in matches.values()])
    translation = np.array([found.translation for found in matches.values()])
    weight = np.sqrt([len(found.pixels) for found in matches.values()])
    trust = weight
    for _ in range(4):
        stacked = _solve_links(first, second, relative, np.zeros((len(first), 3, 3)), trust, np.eye(3))
        left, _, right = np.linalg.svd(stacked)
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
        rotations = left @ right
        miss = Rotation.from_matrix(relative @ rotations[first] @ rotations[second].transpose(0, 2, 1)).magnitude()
        trust = weight / (1 + (miss / np.radians(3)) ** 2) + 1e-3

    block, feature = tracked(lenses, rotations, np.zeros((count, 3)), matches)
    pair = np.repeat(np.arange(len(first)), [len(found.pixels) for found in matches.values()])
    in_first = np.concatenate([found.points for found in matches.values()])
    in_second = np.einsum("mij,mj->mi", relative[pair], in_first) + translation[pair]
    # A short baseline says little of depth.
    say = trust / weight * np.clip(norm(translation) / 0.1, 0.02, 1)
    depths = np.column_stack([norm(in_first), norm(in_second)])
    scale = _pair_scales(pair, feature, block.photo[feature], np.log(depths), say)
    baseline = -np.einsum("eji,ej->ei", rotations[second], translation) * scale[:, None]
    ones, firmness = np.ones((len(first), 1, 1)), trust
    for _ in range(3):
        centres = _solve_links(first, second, ones, baseline[:, None], firmness, np.zeros((1, 3)))[:, 0]
        firmness = trust / (1 + (norm(centres[second] - centres[first] - baseline) / (0.05 * scale)) ** 2) + 1e-3

    guesses = centres[first[pair]] + np.einsum("mji,mj->mi", rotations[first[pair]], in_first) * scale[pair, None]
    sums = sum_by(block.point[feature[:, 0]], np.c_[guesses, ones[pair, 0]] * say[pair, None] ** 2, len(block.points))
    return replace(block, centres=centres, points=sums[:, :3] / sums[:, 3:])


def _pair_scales(pair: Array, feature: Array, photo: Array, log_depths: Array, say: Array) -> Array:
    """Each pair's unit of length, such that a feature has one depth in all the pairs that its photo is in.

    Where they share no feature, a photo's typical depth links them weakly.
    """
    rows = np.tile(np.repeat(pair, 2), 2)
    shared = np.concatenate([feature.ravel(), feature.max() + 1 + photo.ravel()])
    values = np.tile(log_depths.ravel(), 2)
    weight = base = say[rows] ** 2 * np.repeat([1, 0.002], feature.size)
    for _ in range(3):
        total = np.bincount(shared, weight) + 1e-12
        links = sparse.csr_array((weight, (rows, shared)))
        normal = sparse.diags_array(np.bincount(rows, weight) + 1e-6) - (links / total) @ links.T
        centred = values - (np.bincount(shared, weight * values) / total)[shared]
        log_scale = splu(sparse.csc_array(normal)).solve(-np.bincount(rows, weight * centred))
        depth = values + log_scale[rows]
        miss = depth - (np.bincount(shared, weight * depth) / total)[shared]
        weight = base / (1 + (miss / 0.1) ** 2)
    return np.exp(log_scale - np.median(log_scale))


def _solve_links(first: Array, second: Array, factor: Array, offset: Array, weight: Array, anchor: Array) -> Array:
    """Least squares for X[second] = factor @ X[first] + offset, with X[0] = anchor."""
    links, size = factor.shape[:2]
    count, starts = max(first.max(), second.max()) + 1, np.arange(links + 1)
    scale = weight[:, None, None]
    shape = (links * size, count * size)
    design = sparse.csc_array(
        sparse.bsr_array((scale * np.eye(size), second, starts), shape)
        - sparse.bsr_array((scale * factor, first, starts), shape)
    )
    known, free = design[:, :size], design[:, size:]
    target = (scale * offset).reshape(links * size, -1) - known @ anchor
    solved = splu(sparse.csc_array(free.T @ free)).solve(free.T @ target)
    return np.vstack([anchor, solved]).reshape(count, size, -1)


def tracked(lenses: Sequence[Lens], rotations: Array, centres: Array, matches: Matches) -> tuple[Block, Array]:
    """Pairwise matches chained into points, which have no place yet; and the two rows that each match became."""
    sizes = [len(found.pixels) for found in matches.values()]
    photos = np.repeat(np.array(list(matches)), sizes, axis=0)
    pixels = np.concatenate([found.pixels for found in matches.values()])
    sigmas = np.repeat([found.sigma_px for found in matches.values()], 2 * np.array(sizes))
    seen, where, feature = np.unique(
        np.column_stack([photos.ravel(), pixels.reshape(-1, 2)]), axis=0, return_index=True, return_inverse=True
    )
    point = connected_labels(len(seen), feature.reshape(-1, 2))
    rows = seen[:, 0].astype(int), point, seen[:, 1:], sigmas[where]
    return Block(lenses, rotations, centres, np.zeros((point.max() + 1, 3)), *rows), feature.reshape(-1, 2)
