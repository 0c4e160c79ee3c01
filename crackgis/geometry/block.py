"""A block: photos tied together by common points, and its first rough shape from pairwise matches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from crackgis.arrays import Array, connected_labels, norm, sum_by, unit
from crackgis.geometry.camera import Camera, Lens
from crackgis.geometry.matching import Match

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
    relative, translation, normal = (
        np.array([getattr(found, name) for found in matches.values()]) for name in ("rotation", "translation", "normal")
    )
    weight = np.sqrt([len(found.pixels) for found in matches.values()])
    trust = weight
    for _ in range(4):
        stacked = _solve_links(first, second, relative, np.zeros((len(first), 3, 3)), trust, np.eye(3))
        left, _, right = np.linalg.svd(stacked)
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
        rotations = left @ right
        miss = Rotation.from_matrix(relative @ rotations[first] @ rotations[second].transpose(0, 2, 1)).magnitude()
        trust = weight / (1 + (miss / np.radians(3)) ** 2) + 1e-3

    ones = np.ones((len(first), 1, 1))
    normal_in_second = np.einsum("eij,ej->ei", relative, normal)
    log_ratio = np.log(1 + (normal_in_second * translation).sum(axis=1))
    distance = np.exp(_solve_links(first, second, ones, log_ratio[:, None, None], trust, np.zeros((1, 1))).ravel())
    baseline = -np.einsum("eji,ej->ei", rotations[second], translation) * distance[first, None]
    centres = _solve_links(first, second, ones, baseline[:, None], trust, np.zeros((1, 3)))[:, 0]

    # A short baseline says little of the plane's tilt.
    say = (trust * norm(translation) ** 2)[:, None]
    normals = unit(sum_by(first, say * normal, count) + sum_by(second, say * normal_in_second, count) + (0, 0, 1e-3))
    block = Block(lenses, rotations, centres, *_tracks(matches))
    guesses = np.empty((len(block.photo), 3))
    for i, rows in enumerate(block.rows_by_photo()):
        rays = block.camera(i).rays(block.pixels[rows])
        guesses[rows] = centres[i] + rays * (distance[i] / np.maximum(rays @ (normals[i] @ rotations[i]), 0.2))[:, None]
    return replace(block, points=sum_by(block.point, guesses, len(block.points)) / np.bincount(block.point)[:, None])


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


def _tracks(matches: Matches) -> tuple[Array, Array, Array, Array, Array]:
    """Chains pairwise matches into points that several photos show. Returns `Block`'s last five fields."""
    sizes = [len(found.pixels) for found in matches.values()]
    photos = np.repeat(np.array(list(matches)), sizes, axis=0)
    pixels = np.concatenate([found.pixels for found in matches.values()])
    sigmas = np.repeat([found.sigma_px for found in matches.values()], 2 * np.array(sizes))
    seen, where, feature = np.unique(
        np.column_stack([photos.ravel(), pixels.reshape(-1, 2)]), axis=0, return_index=True, return_inverse=True
    )
    point = connected_labels(len(seen), feature.reshape(-1, 2))
    return np.zeros((point.max() + 1, 3)), seen[:, 0].astype(int), point, seen[:, 1:], sigmas[where]
