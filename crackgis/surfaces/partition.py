"""Parting tie points into planes, gently curved sheets and cylinders."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from crackgis.arrays import Array, clusters, connected_labels, sum_by, unit
from crackgis.geometry.face import Face
from crackgis.orientation.ties import Ties
from crackgis.surfaces.fitting import fit_cylinder, fit_plane, with_relief

FEWEST_POINTS = 20
_NEIGHBOURS = 14
_SPACINGS_IN_FOOTPRINT = 40  # closer points would make neighbourhoods too small to show a slope
_GENTLE = np.cos(np.radians(22))  # how far a sheet may turn from its plane
_LEAST_ARC_RAD = np.radians(70)
_MOST_FAILURES = 12


@dataclass(frozen=True)
class Found:
    face: Face
    members: Array  # indices of tie points
    range_m: float
    footprint_m: float


class _Cloud:
    """Evenly thinned points, each with its neighbours and its outward normal."""

    def __init__(self, ties: Ties) -> None:
        footprint_m = ties.mean_by_point(ties.footprint_m)
        level = np.round(np.log2(footprint_m / np.median(footprint_m)))
        size_m = np.median(footprint_m) * 2**level / _SPACINGS_IN_FOOTPRINT
        surest = np.argsort(ties.sigma_m, kind="stable")
        voxels = np.column_stack([level, ties.points // size_m[:, None]])[surest]
        _, first, voxel = np.unique(voxels, axis=0, return_index=True, return_inverse=True)
        kept = surest[first]
        self.of_tie = voxel.ravel()[np.argsort(surest)]
        self.points, self.footprint_m = ties.points[kept], footprint_m[kept]
        self.range_m = ties.mean_by_point(ties.range_m)[kept]
        self.tolerance_m = np.clip(3 * ties.sigma_m[kept], 0.005 * self.range_m, 0.02 * self.range_m)
        self.free = np.ones(len(kept), bool)

        near = KDTree(self.points).query(self.points, list(range(1, min(_NEIGHBOURS, len(kept)) + 1)))[1]
        self.edges = np.column_stack([np.repeat(np.arange(len(kept)), near.shape[1]), near.ravel()])
        toward = sum_by(ties.point, unit(ties.viewpoint - ties.points[ties.point]), len(ties.points))[kept]
        weight = np.ones((*near.shape, 1))
        for _ in range(3):  # a stray neighbour counts for less each time
            offsets = self.points[near] - (weight * self.points[near]).sum(1, keepdims=True) / weight.sum(1)[:, None]
            normals = np.linalg.eigh((weight * offsets).transpose(0, 2, 1) @ offsets)[1][:, :, 0]
            weight = 1 / (1 + (2 * (offsets @ normals[..., None]) / self.tolerance_m[near, None]) ** 2)
        self.normals = normals * np.copysign(1, (normals * toward).sum(axis=1))[:, None]

    def pieces(self, flags: Array, edges: Array | None = None) -> Array:
        edges = self.edges if edges is None else edges
        return connected_labels(len(flags), edges[flags[edges].all(axis=1)])

    def on(self, face: Face, seeds: Array, least_cosine: float) -> Array:
        """The free points that lie on the face and are connected to the seeds."""
        local = face.to_face(self.points)
        flags = self.free & (np.abs(local[:, 2]) < self.tolerance_m)
        flags &= (face.normals(local) * self.normals).sum(axis=1) > least_cosine
        piece = self.pieces(flags)
        return flags & np.isin(piece, piece[flags & seeds])


def partition(ties: Ties) -> list[Found]:
    """The largest first. Points on nothing smooth belong to none."""
    if len(ties.points) < FEWEST_POINTS:
        return []
    cloud, rng = _Cloud(ties), np.random.default_rng(0)
    untried, found, failures = cloud.free.copy(), [], 0
    while failures < _MOST_FAILURES and (untried & cloud.free).sum() >= FEWEST_POINTS:
        region = _best_sheet(cloud, untried & cloud.free, rng)
        untried &= ~region
        if region.sum() < 0.6 * FEWEST_POINTS:
            failures += 1
            continue
        base = fit_plane(cloud.points[region], cloud.normals[region].mean(axis=0))
        base, region = _as_cylinder(cloud, region) or (base, region)
        range_m = float(np.median(cloud.range_m[region]))
        face = with_relief(base, cloud.points[region], range_m)
        # Along an edge the normals are mixed with the next face's, so there only the distance counts.
        rim = region.copy()
        for _ in range(2):
            rim[cloud.edges[rim[cloud.edges[:, 1]], 0]] = True
        region = rim & cloud.on(face, region, -1)
        if region.sum() < FEWEST_POINTS:
            failures += 1
            continue
        cloud.free &= ~region
        members = np.flatnonzero(region[cloud.of_tie])
        members = members[np.abs(face.to_face(ties.points[members])[:, 2]) < 0.02 * range_m]
        found.append(Found(face, members, range_m, float(np.median(cloud.footprint_m[region]))))
    return sorted(found, key=lambda each: -len(each.members))


def _best_sheet(cloud: _Cloud, seeds: Array, rng: np.random.Generator) -> Array:
    """The points of the best-supported plane, and those that continue it smoothly."""
    points, normals = cloud.points, cloud.normals

    def support(origins: Array, planes: Array, rows: Array) -> Array:
        close = np.abs(points[rows] @ planes.T - (origins * planes).sum(axis=1)) < cloud.tolerance_m[rows, None]
        return close & (normals[rows] @ planes.T > _GENTLE)

    sample, free = rng.permutation(np.flatnonzero(seeds))[:2000], np.flatnonzero(cloud.free)
    seed = sample[support(points[sample[:100]], normals[sample[:100]], sample).sum(axis=0).argmax()]
    origin, normal, inliers = points[seed], normals[seed], np.array([seed])
    for _ in range(3):
        better = free[support(origin[None], normal[None], free)[:, 0]]
        if len(better) >= max(6, len(inliers)):
            inliers, plane = better, fit_plane(points[better], normal)
            origin, normal = plane.origin, plane.axes[2]

    a, b = cloud.edges.T
    level = np.abs(((points[a] - points[b]) * unit(normals[a] + normals[b])).sum(axis=1)) < cloud.tolerance_m[a]
    piece = cloud.pieces(cloud.free & (normals @ normal > _GENTLE), cloud.edges[level])
    size, hits = np.bincount(piece), np.bincount(piece[inliers], minlength=piece.max() + 1)
    # Pieces of one plane are one face, if only a plain or hidden stretch parts them.
    region = ((hits >= 0.6 * size) & (size >= 6))[piece] | (piece == hits.argmax())
    cluster = clusters(points[region], 2 * float(cloud.footprint_m[seed]))
    region[region] = cluster == cluster[piece[region] == hits.argmax()][0]
    return region


def _as_cylinder(cloud: _Cloud, sheet: Array) -> tuple[Face, Array] | None:
    """The cylinder that the sheet is a strip of, if there is one, and its points."""
    normals = cloud.normals[sheet]
    if np.linalg.eigvalsh(normals.T @ normals / len(normals))[1] < np.radians(5) ** 2:
        return None
    region = sheet
    for _ in range(6):
        face = fit_cylinder(cloud.points[region], cloud.normals[region], cloud.tolerance_m[region])
        before, region = region, cloud.on(face, region, 0.8)
        if region.sum() < 0.6 * sheet.sum():
            return None
        if (region == before).all():
            break
    assert face.radius_m is not None
    low, high = np.quantile(face.to_face(cloud.points[region])[:, 0], (0.02, 0.98)) / abs(face.radius_m)
    return (face, region) if high - low >= _LEAST_ARC_RAD and region.sum() > 1.2 * sheet.sum() else None
