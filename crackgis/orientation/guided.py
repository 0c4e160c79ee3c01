"""Matching guided by poses that are already nearly known.

A feature is compared only with those on its epipolar line, at about the depth of the tie points round it. That finds
the matches which a slanting view or a row of like windows hides from the plain ratio test.
"""

import numpy as np
from scipy.spatial import KDTree

from crackgis.arrays import Array, norm, unit
from crackgis.geometry.camera import Camera
from crackgis.orientation.block import Block, Matches
from crackgis.orientation.matching import AMPLE_MATCHES, FEWEST_MATCHES, Features, Match, match_of_cameras

_BAND_PX = 1.5  # either side of the epipolar line, in the pixels searched
_DEPTH_MARGIN = 0.08  # relative, beyond the depths of the nearest tie points
_NEAREST_TIES = 6
_RATIO = 0.8
_LEAST_SIMILARITY = 0.85
_WIDEST_ANGLE_RAD = np.radians(60)  # between two rays that can still be matched
_LEAST_OVERLAP = 0.15  # of a photo's tie points
_AMPLE_PAIRS = 1.6  # for each photo
_AMPLE_RAYS = 2.5  # for each point
_CANDIDATES, _PARTNERS = 24, 7  # of each photo


def loosely_tied(block: Block, matches: Matches) -> Array:
    """Flags the photos with few ample pairs; or all, in a block that is little more than a chain."""
    count = len(block.centres)
    ample = np.array([pair for pair, found in matches.items() if len(found.pixels) >= AMPLE_MATCHES], int)
    is_chain = len(ample) < min(_AMPLE_PAIRS * count, count * (count - 1) / 2)
    short_tracks = count > 2 and len(block.photo) < _AMPLE_RAYS * len(block.points)
    return (np.bincount(ample.ravel(), minlength=count) < min(2, count - 1)) | is_chain | short_tracks


def overlap(points: Array, centre: Array, other: Camera) -> float:
    """Returns the share of these points, seen from `centre`, that the other camera shows in a like view."""
    ours, theirs = points - centre, points - other.centre
    alike = ((unit(ours) * unit(theirs)).sum(axis=1) > np.cos(_WIDEST_ANGLE_RAD)) & (
        np.abs(np.log(norm(ours) / norm(theirs))) < 1
    )
    return float(np.mean(alike & (other.inset_px(other.project(points)) > 0))) if len(points) else 0.0


def overlapping_pairs(block: Block) -> set[tuple[int, int]]:
    """Pairs each photo with those that show most of its tie points."""
    shown = [block.points[block.point[rows]] for rows in block.rows_by_photo()]
    tied = [i for i, points in enumerate(shown) if len(points)]
    middles, pairs = np.array([np.median(shown[i], axis=0) for i in tied]), set()
    for i, near in zip(tied, KDTree(middles).query(middles, min(len(tied), _CANDIDATES))[1], strict=True):
        sample = shown[i][:: len(shown[i]) // 100 + 1]
        shares = {tied[k]: overlap(sample, block.centres[i], block.camera(tied[k])) for k in near if tied[k] != i}
        best = sorted(shares, key=lambda j: -shares[j])[:_PARTNERS]
        pairs |= {(min(i, j), max(i, j)) for j in best if shares[j] >= _LEAST_OVERLAP}
    return pairs


def guided_match(first: Features, second: Features, ours: Camera, theirs: Camera, points: Array) -> Match | None:
    """Matches two posed photos. `points` are the (P, 3) tie points that either shows."""
    known_px = ours.project(points)
    framed = ours.inset_px(known_px) > 0
    if min(framed.sum(), len(first.pixels), len(second.pixels)) < FEWEST_MATCHES:
        return None
    nearest = KDTree(known_px[framed]).query(first.pixels, _NEAREST_TIES)[1]
    depths = ((points[framed] - ours.centre) @ ours.axis)[nearest]
    rays = ours.rays(first.pixels)

    # Each feature may lie anywhere on a stretch of its epipolar line.
    ends = []
    for depth in (depths.min(axis=1) / (1 + _DEPTH_MARGIN), depths.max(axis=1) * (1 + _DEPTH_MARGIN)):
        local = (ours.centre + depth[:, None] * rays - theirs.centre) @ theirs.rotation.T
        ends.append(local[:, :2] / np.where(local[:, 2:] > 0.1 * norm(local)[:, None], local[:, 2:], np.nan))
    band = _BAND_PX * max(first.reduction / ours.lens.fx, second.reduction / theirs.lens.fx)
    i, j = _along_stretches(ends[0], ends[1], theirs.lens.to_ideal(second.pixels), band)
    similarity = np.einsum("ij,ij->i", first.descriptors[i], second.descriptors[j], dtype=np.float32)
    kept = (similarity > _LEAST_SIMILARITY) & _clearly_best(i, similarity) & _clearly_best(j, similarity)
    pixels = np.stack([first.pixels[i[kept]], second.pixels[j[kept]]], axis=1)
    return match_of_cameras(ours, theirs, pixels, max(first.reduction, second.reduction))


def _along_stretches(starts: Array, ends: Array, spots: Array, band: float) -> tuple[Array, Array]:
    """Returns the index of a stretch and of a spot, for each spot that lies within `band` of a stretch."""
    middles, reach = (starts + ends) / 2, norm(ends - starts) / 2 + band
    rows = np.flatnonzero(
        ((middles + reach[:, None] > spots.min(0)) & (middles - reach[:, None] < spots.max(0))).all(1)
    )
    along = unit(ends[rows] - starts[rows] + (1e-9, 0))
    across = along[:, ::-1] * (1, -1)
    lines = np.column_stack([across, -(across * middles[rows]).sum(axis=1)]).astype(np.float32)
    distance = lines @ np.vstack([spots.T, np.ones(len(spots))]).astype(np.float32)
    k, j = np.divmod(np.flatnonzero(np.abs(distance, out=distance) < band), len(spots))
    within = np.abs(((spots[j] - middles[rows[k]]) * along[k]).sum(axis=1)) < reach[rows[k]]
    return rows[k[within]], j[within]


def _clearly_best(feature: Array, similarity: Array) -> Array:
    """Flags the candidates that pass the ratio test among those of the same feature."""
    order = np.lexsort((-similarity, feature))
    same_as_next = np.append(feature[order][1:] == feature[order][:-1], False)[: len(order)]
    runner_up = np.where(same_as_next, np.roll(similarity[order], -1), 0)
    best = np.zeros(len(order), bool)
    best[order] = ~np.roll(same_as_next, 1) & (1 - similarity[order] < _RATIO**2 * (1 - runner_up))
    return best
