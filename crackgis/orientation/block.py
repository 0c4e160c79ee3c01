"""Defines a block, which is photos tied by common points, and finds its first rough shape from pairwise matches."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.camera import Camera, Lens
from crackgis.geometry.groups import connected_labels, sum_by
from crackgis.orientation.matching import Match
from crackgis.orientation.ties import Ties

Matches = Mapping[tuple[int, int], Match]

LEAST_PARALLAX_RAD = np.radians(2)
_CELLS, _POINTS_A_CELL = 16, 3  # along each side of a photo, and the least that `thinned` leaves in each
# A pair that misses the others by this much has half its say.
_HALF_TRUST_TURN_RAD = np.radians(3)
_HALF_TRUST_SHIFT = 0.05  # of the range
_HALF_TRUST_DEPTH = 0.1  # relative
_LEAST_TRUST = 1e-3  # so that no photo comes loose
_AMPLE_BASELINE = 0.1  # of the range, for a pair's depths to be believed in full
_LEAST_DEPTH_SAY = 0.02
_TYPICAL_DEPTH_WEIGHT = 0.002  # against that of a shared feature
_TURN_ROUNDS, _LENGTH_ROUNDS = 4, 3  # of reweighting


@dataclass(frozen=True)
class Block:
    """Holds the photos' poses, the tie points, and every observation of a point in a photo."""

    lenses: Sequence[Lens]  # one for each photo
    rotations: Array  # (C, 3, 3) world to camera
    centres: Array  # (C, 3)
    points: Array  # (P, 3)
    # One row for each time that a photo shows a point:
    photo: Array
    point: Array
    pixels: Array
    sigma_px: Array
    surveyed: Array | None = None  # (P, 4) each point's known place, and its weight in 1 / m2, which is 0 for most

    def camera(self, index: int) -> Camera:
        return Camera(self.lenses[index], self.rotations[index], self.centres[index])

    def in_camera_axes(self) -> Array:
        """Returns each observed point in the axes of the camera that sees it, as (M, 3)."""
        return np.einsum("mij,mj->mi", self.rotations[self.photo], self.points[self.point] - self.centres[self.photo])

    def rows_by_photo(self) -> list[Array]:
        """Returns each photo's rows among the observations, which are kept sorted by photo."""
        return np.split(np.arange(len(self.photo)), np.searchsorted(self.photo, np.arange(1, len(self.centres))))

    def keeping(self, rows: Array) -> "Block":
        """Returns the block with only these observations, less any point left with one."""
        rows = rows & (np.bincount(self.point[rows], minlength=len(self.points))[self.point] >= 2)
        used, point = np.unique(self.point[rows], return_inverse=True)
        return replace(
            self,
            points=self.points[used],
            photo=self.photo[rows],
            point=point,
            pixels=self.pixels[rows],
            sigma_px=self.sigma_px[rows],
            surveyed=None if self.surveyed is None else self.surveyed[used],
        )

    def with_depth(self) -> "Block":
        """Drops the points whose rays are too nearly parallel to say how far off they are, or meet behind a camera."""
        if not len(self.points):
            return self
        return self.keeping((self.parallax_rad() > LEAST_PARALLAX_RAD)[self.point] & (self.in_camera_axes()[:, 2] > 0))

    def unambiguous(self) -> "Block":
        """Drops the points that one photo shows in two places, since a false match has chained two together."""
        seen, times = np.unique(self.point * len(self.centres) + self.photo, return_counts=True)
        return self.keeping(~np.isin(self.point, seen[times > 1] // len(self.centres)))

    def thinned(self) -> "Block":
        """Keeps the points that most photos show, in every part of each photo."""
        sizes = np.array([(lens.width, lens.height) for lens in self.lenses])[self.photo]
        column, row = (self.pixels / sizes * _CELLS).astype(int).T
        cell = (self.photo * _CELLS + row) * _CELLS + column
        order = np.lexsort((self.sigma_px, -np.bincount(self.point)[self.point], cell))
        rank = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
        return self.keeping(np.isin(self.point, self.point[order[rank < _POINTS_A_CELL]]))

    def triangulated(self) -> "Block":
        """Moves each point to where its rays come closest. One whose rays are parallel stays."""
        rays = np.empty((len(self.photo), 3))
        for i, rows in enumerate(self.rows_by_photo()):
            rays[rows] = unit(self.camera(i).rays(self.pixels[rows]))
        across = np.eye(3) - rays[:, :, None] * rays[:, None]
        pull = (across @ (self.centres[self.photo] - self.points[self.point])[..., None])[..., 0]
        normal = sum_by(self.point, across.reshape(-1, 9), len(self.points)).reshape(-1, 3, 3) + 1e-7 * np.eye(3)
        move = np.linalg.solve(normal, sum_by(self.point, pull, len(self.points))[..., None])[..., 0]
        return replace(self, points=self.points + move)

    def ties(self, photos: Array) -> Ties:
        """Returns the points with their observations. `photos` holds each photo's index in the survey."""
        return Ties(self.points, photos[self.photo], self.point, self.pixels, self.centres[self.photo])

    def parallax_rad(self) -> Array:
        """Returns for each point about the angle between the rays that see it."""
        rays = unit(self.points[self.point] - self.centres[self.photo])
        mean_ray = sum_by(self.point, rays, len(self.points)) / np.bincount(self.point)[:, None]
        return 2 * np.arccos(np.minimum(norm(mean_ray), 1))


def groups(count: int, matches: Matches) -> list[tuple[Array, Matches]]:
    """Returns each set of photos that matches connect, with those matches numbered within it."""
    label = connected_labels(count, np.array(list(matches), int).reshape(-1, 2))
    members = {value: np.flatnonzero(label == value) for value in np.flatnonzero(np.bincount(label) > 1)}
    index, own = np.zeros(count, int), defaultdict[int, dict[tuple[int, int], Match]](dict)
    for photos in members.values():
        index[photos] = np.arange(len(photos))
    for (a, b), found in matches.items():
        own[int(label[a])][int(index[a]), int(index[b])] = found
    return [(photos, own[int(value)]) for value, photos in members.items()]


@dataclass(frozen=True)
class _Averaged:
    """Holds the poses that best suit all the pairs, and how each pair stands to them."""

    rotations: Array
    centres: Array
    scale: Array  # (E,) the pair's unit of length in the block's
    say: Array  # (E,) how far its depths are believed
    turn_miss_rad: Array  # (E,)
    shift_miss: Array  # (E,) in the pair's units


def rough_block(lenses: Sequence[Lens], matches: Matches) -> Block:
    """Finds poses and points for connected photos, in an arbitrary frame and scale.

    Only the pixels are used, so a reversed yaw tag or a poor fix cannot mislead it.
    """
    poses = _averaged(matches)
    block, feature = tracked(lenses, poses.rotations, poses.centres, matches.items())
    pair = np.repeat(np.arange(len(matches)), [len(found.pixels) for found in matches.values()])
    first, in_first = block.photo[feature[:, 0]], np.concatenate([found.points for found in matches.values()])
    guesses = poses.centres[first] + np.einsum("mji,mj->mi", poses.rotations[first], in_first) * poses.scale[pair, None]
    weighted = np.c_[guesses, np.ones(len(pair))] * poses.say[pair, None] ** 2
    sums = sum_by(block.point[feature[:, 0]], weighted, len(block.points))
    return replace(block, points=sums[:, :3] / sums[:, 3:])


def loop_misses(matches: Matches, credence: Array | float = 1.0) -> tuple[Array, Array]:
    """Returns how far each pair's turn, in radians, and its shift, in ranges, lie from what all the pairs give.

    `credence` scales each pair's weight.
    """
    poses = _averaged(matches, credence)
    return poses.turn_miss_rad, poses.shift_miss


def _averaged(matches: Matches, credence: Array | float = 1.0) -> _Averaged:
    """Averages the pairs' turns, then their scales, and then their shifts, each time trusting the misfits less."""
    first, second = np.array(list(matches)).T
    relative = np.array([found.rotation for found in matches.values()])
    translation = np.array([found.translation for found in matches.values()])
    weight = credence * np.sqrt([len(found.pixels) for found in matches.values()])
    trust = weight
    for _ in range(_TURN_ROUNDS):
        stacked = _solve_links(first, second, relative, np.zeros((len(first), 3, 3)), trust, np.eye(3))
        left, _, right = np.linalg.svd(stacked)
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
        rotations = left @ right
        miss = Rotation.from_matrix(relative @ rotations[first] @ rotations[second].transpose(0, 2, 1)).magnitude()
        trust = weight / (1 + (miss / _HALF_TRUST_TURN_RAD) ** 2) + _LEAST_TRUST

    photo, _, _, feature = _features(matches.items())
    pair = np.repeat(np.arange(len(first)), [len(found.pixels) for found in matches.values()])
    in_first = np.concatenate([found.points for found in matches.values()])
    in_second = np.einsum("mij,mj->mi", relative[pair], in_first) + translation[pair]
    # A short baseline says little of depth.
    say = trust / weight * np.clip(norm(translation) / _AMPLE_BASELINE, _LEAST_DEPTH_SAY, 1)
    depths = np.column_stack([norm(in_first), norm(in_second)])
    scale = _pair_scales(pair, feature, photo[feature], np.log(depths), say)
    baseline = -np.einsum("eji,ej->ei", rotations[second], translation) * scale[:, None]
    ones, firmness = np.ones((len(first), 1, 1)), trust
    for _ in range(_LENGTH_ROUNDS):
        centres = _solve_links(first, second, ones, baseline[:, None], firmness, np.zeros((1, 3)))[:, 0]
        shift_miss = norm(centres[second] - centres[first] - baseline) / scale
        firmness = trust / (1 + (shift_miss / _HALF_TRUST_SHIFT) ** 2) + _LEAST_TRUST
    return _Averaged(rotations, centres, scale, say, miss, shift_miss)


def _pair_scales(pair: Array, feature: Array, photo: Array, log_depths: Array, say: Array) -> Array:
    """Returns each pair's unit of length, such that a feature has one depth in all the pairs that its photo is in.

    Where they share no feature, a photo's typical depth links them weakly.
    """
    rows = np.tile(np.repeat(pair, 2), 2)
    shared = np.concatenate([feature.ravel(), feature.max() + 1 + photo.ravel()])
    values = np.tile(log_depths.ravel(), 2)
    weight = base = say[rows] ** 2 * np.repeat([1, _TYPICAL_DEPTH_WEIGHT], feature.size)
    for _ in range(_LENGTH_ROUNDS):
        total = np.bincount(shared, weight) + 1e-12
        links = sparse.csr_array((weight, (rows, shared)))
        normal = sparse.diags_array(np.bincount(rows, weight) + 1e-6) - (links / total) @ links.T
        centred = values - (np.bincount(shared, weight * values) / total)[shared]
        log_scale = splu(sparse.csc_array(normal)).solve(-np.bincount(rows, weight * centred))
        depth = values + log_scale[rows]
        miss = depth - (np.bincount(shared, weight * depth) / total)[shared]
        weight = base / (1 + (miss / _HALF_TRUST_DEPTH) ** 2)
    return np.exp(log_scale - np.median(log_scale))


def _solve_links(first: Array, second: Array, factor: Array, offset: Array, weight: Array, anchor: Array) -> Array:
    """Solves X[second] = factor @ X[first] + offset by least squares, with X[0] = anchor."""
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


def tracked(
    lenses: Sequence[Lens], rotations: Array, centres: Array, matches: Collection[tuple[tuple[int, int], Match]]
) -> tuple[Block, Array]:
    """Chains pairwise matches into points, which have no place yet. Also returns the two rows that each became."""
    photo, pixels, sigma_px, feature = _features(matches)
    point = connected_labels(len(photo), feature)
    return Block(lenses, rotations, centres, np.zeros((point.max() + 1, 3)), photo, point, pixels, sigma_px), feature


def _features(matches: Collection[tuple[tuple[int, int], Match]]) -> tuple[Array, Array, Array, Array]:
    """Returns each distinct feature's photo, pixel and sigma, sorted by photo; and the two features of each match."""
    sizes = np.array([len(found.pixels) for _, found in matches])
    photo = np.repeat([pair for pair, _ in matches], sizes, axis=0).ravel()
    pixels = np.concatenate([found.pixels for _, found in matches]).reshape(-1, 2)
    sigma_px = np.repeat([found.sigma_px for _, found in matches], 2 * sizes)
    x, y = np.rint(pixels.clip(0) * 16).astype(np.int64).T  # no photo is 2**16 pixels wide
    _, where, feature = np.unique(photo.astype(np.int64) << 40 | x << 20 | y, return_index=True, return_inverse=True)
    return photo[where], pixels[where], sigma_px[where], feature.reshape(-1, 2)
