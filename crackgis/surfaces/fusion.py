"""Fuses depth maps into one cloud of small oriented patches, called surfels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.surfaces.depth import DepthMap

_SURFEL_PX = 1.6  # of a depth map
_STEEPEST_COSINE = np.cos(np.radians(76))  # depth at a steeper slant is too poor to keep
_JUMP = 0.05  # of the range, between pixels that are of different surfaces
_LINKS = 8  # to each surfel's nearest
_LONGEST_LINK = 3.0  # surfels
_LINKED_AT_ONCE = 100_000  # surfels, since a long bridge has millions
_AXIS_BITS = 19  # of a voxel's key, for each of x, y and z
_FINER_BIAS = 0.15  # of a doubling, so that a range between two voxel sizes takes the finer
_MOST_HALVINGS = 6  # of the usual voxel
_MOST_DOUBLINGS = 8


@dataclass(frozen=True)
class Voxels:
    """Holds sums over the samples in each voxel. Voxels double in size with the range, so far things cost little."""

    keys: Array
    sums: Array  # (N, 9): weight, then weighted position, normal, range and voxel size

    @classmethod
    def merged(cls, *parts: "Voxels") -> "Voxels":
        return cls._summed(np.concatenate([part.keys for part in parts]), np.concatenate([part.sums for part in parts]))

    @classmethod
    def _summed(cls, keys: Array, values: Array) -> "Voxels":
        order = np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        return cls(keys[order[starts]], np.add.reduceat(values[order], starts) if len(starts) else values)


@dataclass(frozen=True)
class Lattice:
    """Sets the origin and the size of one survey's voxels."""

    origin: Array
    size_m: float  # at the usual range

    @classmethod
    def suiting(cls, depths: Sequence[DepthMap]) -> "Lattice":
        """Returns the lattice whose voxels are a little larger than a usual pixel of these depth maps."""
        sizes_m = [
            float(np.median(some)) / depth.camera.lens.fx
            for depth in depths
            if len(some := (sample := depth.range_m[::4, ::4])[np.isfinite(sample)])
        ]
        origin = np.mean([depth.camera.centre for depth in depths], axis=0) if depths else np.zeros(3)
        return cls(origin, _SURFEL_PX * float(np.median(sizes_m or [1])))

    def voxels(self, depth: DepthMap) -> Voxels:
        """Sums a depth map's samples by voxel, weighting most those that are seen square on."""
        rays, range_m = depth.rays(), depth.range_m.astype(np.float32)
        offsets = rays * range_m[..., None]
        normals = _normals(offsets, range_m)
        cosine = -np.einsum("ijk,ijk->ij", normals, rays)
        rows = np.flatnonzero((cosine > _STEEPEST_COSINE) & np.isfinite(range_m))
        range_m, cosine = range_m.ravel()[rows], cosine.ravel()[rows]
        points = offsets.reshape(-1, 3)[rows] + (depth.camera.centre - self.origin).astype(np.float32)
        level = np.round(np.log2(range_m * (_SURFEL_PX / depth.camera.lens.fx / self.size_m)) - _FINER_BIAS).clip(
            -_MOST_HALVINGS, _MOST_DOUBLINGS
        )
        size_m = self.size_m * 2**level
        x, y, z = (np.floor(points / size_m[:, None]).astype(np.int64) % 2**_AXIS_BITS).T
        keys = (((level.astype(np.int64) + _MOST_HALVINGS << _AXIS_BITS) + x << _AXIS_BITS) + y << _AXIS_BITS) + z
        values = np.column_stack([np.ones_like(size_m), points, normals.reshape(-1, 3)[rows], range_m, size_m])
        return Voxels._summed(keys, values * cosine[:, None] ** 2)

    def surfels(self, voxels: Voxels) -> "Surfels":
        """Returns one surfel for each voxel, at the mean of its samples."""
        means = (voxels.sums[:, 1:] / voxels.sums[:, :1]).astype(float)
        return Surfels(means[:, :3] + self.origin, unit(means[:, 3:6]), means[:, 6], means[:, 7])


@dataclass(frozen=True)
class Surfels:
    """Holds a cloud of small oriented patches of surface."""

    points: Array  # (N, 3) world
    normals: Array  # (N, 3) outward
    range_m: Array  # from which each was seen
    size_m: Array

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Array | slice) -> "Surfels":
        return Surfels(self.points[rows], self.normals[rows], self.range_m[rows], self.size_m[rows])

    @classmethod
    def joined(cls, parts: Sequence["Surfels"]) -> "Surfels":
        names = "points", "normals", "range_m", "size_m"
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, leafsize=32, balanced_tree=False)

    @cached_property
    def links(self) -> sparse.csr_array:
        """Returns the symmetric graph of surfels that touch."""
        ends, counts = [np.empty(0, np.int32)], [np.zeros(1, np.int32)]
        for start in range(0, len(self), _LINKED_AT_ONCE):
            part = self[start : start + _LINKED_AT_ONCE]
            distance_m, near = self.tree.query(part.points, list(range(2, _LINKS + 2)))
            touching = distance_m < _LONGEST_LINK * part.size_m[:, None]
            ends.append(near[touching].astype(np.int32))
            counts.append(touching.sum(axis=1, dtype=np.int32))
        starts = np.concatenate(counts).cumsum(dtype=np.int32)
        one_way = sparse.csr_array((np.ones(starts[-1], bool), np.concatenate(ends), starts), (len(self),) * 2)
        return one_way + one_way.T

    def linked(self, rows: Array) -> tuple[Array, Array]:
        """Returns both ends of every link from these surfels."""
        starts, stops = self.links.indptr[rows], self.links.indptr[rows + 1]
        counts = stops - starts
        places = np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)
        return np.repeat(rows, counts), self.links.indices[places]

    def smoothed(self, values: Array) -> Array:
        """Averages (N, D) values over each surfel and those that it touches."""
        return (self.links @ values + values) / (np.diff(self.links.indptr) + 1)[:, None]


def _normals(offsets: Array, range_m: Array) -> Array:
    """Returns each pixel's outward normal, from the steps to its neighbours that cross no jump in range."""
    tangents = []
    for ahead, behind, middle, sideways in (
        (np.s_[:, 2:], np.s_[:, :-2], np.s_[:, 1:-1], (1, 3)),
        (np.s_[2:], np.s_[:-2], np.s_[1:-1], (3, 1)),
    ):
        smooth = np.abs(range_m[ahead] - range_m[behind]) < _JUMP * range_m[middle]
        steps = np.zeros_like(offsets)
        np.subtract(offsets[ahead], offsets[behind], out=steps[middle], where=smooth[..., None])
        tangents.append(cv2.blur(steps, sideways))
    normals = np.cross(tangents[1], tangents[0])
    return normals / (norm(normals)[..., None] + np.float32(1e-20))
