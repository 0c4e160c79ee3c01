"""How far a face reaches: over its surfels, and on across what has no depth, as far as the photos allow."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from crackgis.arrays import Array, closed, grown, norm, opened
from crackgis.geometry.cells import STEEPEST_COSINE, Cells, footprint_bounds
from crackgis.geometry.face import Face
from crackgis.surfaces.depth import SAME_RANGE, DepthMap
from crackgis.surfaces.pictures import Reduced
from crackgis.surfaces.segments import Segment

NARROWEST_M = 0.07  # below a kerb's 10 cm by what its edges may lose; railings and cables are narrower still
_NARROWEST_SURFELS = 2.5
_SMALLEST_SURFELS = 60
_COARSER = 3  # the photos are asked about cells of so many surfels a side
_FRINGE = 0.5  # of a picture's long side: how far a face is carried on into what only one photo shows
_LIKE_TONE, _LIKE_HUE = 0.4, 0.12  # natural logarithms of the ratios
_SMALL_HOLE = 0.1  # of a picture's long side
_BURNT_LEVEL = 248


@dataclass(frozen=True)
class Witness:
    """A photo that shows part of a face."""

    depth: DepthMap
    picture: Reduced
    built: Array | None  # the structure filter's flags


@dataclass(frozen=True)
class Extent:
    segment: Segment
    cells: Cells
    flags: Array

    @property
    def face(self) -> Face:
        return self.segment.face


@dataclass(frozen=True)
class _Votes:
    """For each cell, how many photos say each thing of it."""

    agree: Array
    through: Array  # the photo shows something farther off
    unmatched: Array
    plain: Array
    alike: Array  # it has no depth, and looks like the rest of the face
    unlike: Array
    unbuilt: Array


def extent_of(segment: Segment, witnesses: Sequence[Witness]) -> Extent:
    face, size_m = segment.face, segment.surfel_m
    uv, sizes_m = segment.uv, segment.surfels.size_m
    footprint_m = segment.range_m * max((each.depth.camera.lens.field for each in witnesses), default=0)
    # A narrow face is not carried on for far, since its direction is less sure.
    margin_m = min(_FRINGE * footprint_m, 1.5 * float(np.ptp(uv, axis=0).min())) * (not face.freeform) + 4 * size_m
    limits = np.array([uv.min(axis=0) - margin_m, uv.max(axis=0) + margin_m])
    if face.radius_m is not None:  # it runs a little past its cut on both sides, so that the cut is no edge
        around = np.array([2 * np.pi * abs(face.radius_m), 0])
        uv, sizes_m = np.vstack([uv - around, uv, uv + around]), np.tile(sizes_m, 3)
        limits[:, 0] = limits[:, 0].clip(-4 * size_m, around[0] + 4 * size_m)
    coarse = Cells.over(limits, _COARSER * size_m, most=16_000_000 // _COARSER**2)
    cells = Cells(coarse.corner_uv, coarse.size_m / _COARSER, (_COARSER * coarse.shape[0], _COARSER * coarse.shape[1]))
    flags = _stamped(cells, uv, sizes_m)
    if witnesses and flags.any():
        known = cv2.resize(flags * np.float32(1), coarse.shape[::-1], interpolation=cv2.INTER_AREA) > 0.5
        asked = grown(known, int(margin_m / coarse.size_m)) | _hull(known)
        added = _allowed(known, _votes(face, coarse, known, asked & ~known, witnesses), footprint_m / coarse.size_m)
        added = added.repeat(_COARSER, 0).repeat(_COARSER, 1)
        flags |= added | (closed(flags | added, 2) & grown(added, 3))
    return Extent(segment, cells, _solid(flags, cells.size_m))


def _stamped(cells: Cells, uv: Array, sizes_m: Array) -> Array:
    flags = np.zeros(cells.shape, bool)
    row, column, inside = cells.index(uv)
    steps = np.ceil(sizes_m / cells.size_m - 0.3).astype(int).clip(1)
    for step in np.unique(steps).tolist():
        own = np.zeros(cells.shape, bool)
        rows = inside & (steps >= step)
        own[row[rows], column[rows]] = True
        flags |= closed(own, step)
    return flags


def _hull(flags: Array) -> Array:
    canvas = np.zeros(flags.shape, np.uint8)
    if flags.any():
        cv2.fillConvexPoly(canvas, cv2.convexHull(cv2.findNonZero(flags.view(np.uint8))), 1)
    return canvas > 0


def _votes(face: Face, cells: Cells, known: Array, asked: Array, witnesses: Sequence[Witness]) -> _Votes:
    counts = np.zeros((7, *cells.shape), np.int16)
    border = known & grown(asked, 2)  # where the face's own look is sampled
    places = np.argwhere(asked | border)
    number = np.full(cells.shape, -1, np.int32)
    number[*places.T] = np.arange(len(places))
    uv = cells.to_uv(places[:, ::-1] + 0.5)
    world, normals = face.to_world(uv), face.normals(uv)
    for witness in witnesses:
        depth = witness.depth
        rows = number
        if len(places) > 5000:
            if (bounds := footprint_bounds(depth.camera, face)) is None:
                continue
            rows = number[cells.part(bounds)[0]]
        rows = rows[rows >= 0]
        back = depth.camera.centre - world[rows]
        rows = rows[np.einsum("ij,ij->i", back, normals[rows]) > STEEPEST_COSINE * norm(back)]
        (row, column), inside, ratio = depth.look_at(world[rows])
        rows, pixel, ratio = rows[inside], (row[inside], column[inside]), ratio[inside]
        agree, unknown, on_border = np.abs(ratio - 1) < SAME_RANGE, np.isnan(ratio), border[*places[rows].T]
        alike, unlike, unbuilt = np.zeros((3, len(rows)), bool)
        if (unknown & ~on_border).any():
            colours = witness.picture.colours_at(np.divide(np.transpose(pixel) + 0.5, depth.plain.shape))
            unbuilt = colours.min(axis=1) > _BURNT_LEVEL
            if witness.built is not None:
                unbuilt |= ~witness.built[
                    *(np.transpose(pixel) / depth.plain.shape * witness.built.shape).astype(int).T
                ]
            if (own := on_border & agree).any():
                change = np.log((colours + 8) / (np.median(colours[own], axis=0) + 8))
                alike = (np.abs(change.mean(axis=1)) < _LIKE_TONE) & (np.ptp(change, axis=1) < _LIKE_HUE)
                unlike = ~alike
        said = [depth.unmatched[pixel], depth.plain[pixel], alike, unlike, unbuilt]
        counts[:, *places[rows].T] += np.array([agree, ratio > 1 + 2 * SAME_RANGE, *(unknown & each for each in said)])
    return _Votes(*(counts * asked))


def _allowed(known: Array, votes: _Votes, footprint_cells: float) -> Array:
    """Chooses the cells to add: the fringe that one photo shows, plain patches within the face, and small holes."""
    seen_through = votes.through > votes.agree
    refuted = seen_through | (votes.unmatched >= 2) | (votes.unbuilt > 0)
    differs = refuted | (votes.unlike > votes.alike) | (votes.plain >= 2)
    # What only one photo shows follows the nearest spot that could be judged, so an edge runs straight on.
    judged = known | opened(differs) | (seen_through & grown(known, 2))
    nearest = ndimage.distance_transform_edt(~judged, return_distances=False, return_indices=True)
    fringe = known[*nearest] & (votes.alike > 0) & ~opened(differs) & ~seen_through
    broad = opened(fringe)
    fringe = broad | (grown(broad, 2) & (fringe | (votes.agree > 0)) & closed(broad | known, 2))
    plain = (votes.plain > votes.unmatched) & ~seen_through & (votes.unbuilt == 0) & _hull(known)
    added = fringe | (plain & (votes.alike >= votes.unlike))

    gap = ndimage.label(~(known | added))[0]
    sizes = np.bincount(gap.ravel())

    def share(flags: Array) -> Array:
        return np.bincount(gap.ravel(), flags.ravel()) / np.maximum(sizes, 1)

    small = sizes < (_SMALL_HOLE * footprint_cells) ** 2
    seen = (votes.agree + votes.unmatched + votes.plain + votes.alike + votes.unlike) > 0
    # Paint of any colour may lie within a face, and so may a patch that something thin in front kept from matching.
    fillable = (share(seen_through) < 0.1) & ((share(plain) > 0.5) | (small & (share(seen) > 0.5)))
    fillable[[0, gap[0, 0], gap[-1, -1]]] = False
    added |= fillable[gap]
    piece = ndimage.label(known | added)[0]
    return added & np.isin(piece, piece[known])


def _solid(flags: Array, cell_m: float) -> Array:
    """Drops threads, specks and pinholes."""
    flags = opened(flags)
    gap = ndimage.label(~flags)[0]
    flags |= (np.bincount(gap.ravel()) < _SMALLEST_SURFELS / 3)[gap]
    piece, count = ndimage.label(flags)
    inset = cv2.distanceTransform(flags.view(np.uint8), cv2.DIST_L2, 3)
    widest = np.zeros(count + 1, np.float32)
    np.maximum.at(widest, piece[flags], 2 * inset[flags])
    kept = (widest >= max(NARROWEST_M / cell_m, _NARROWEST_SURFELS)) & (np.bincount(piece.ravel()) >= _SMALLEST_SURFELS)
    return kept[piece] & flags
