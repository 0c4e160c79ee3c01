"""How far each face reaches: among its tie points, and beyond them as far as the photos agree."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import Delaunay, KDTree

from crackgis.arrays import Array, grown, norm
from crackgis.geometry.camera import Camera
from crackgis.geometry.cells import STEEPEST_COSINE, Cells, footprint_bounds
from crackgis.geometry.face import Face
from crackgis.orientation.ties import Ties
from crackgis.surfaces.agreement import CELLS_IN_FOOTPRINT, Laid, lay
from crackgis.surfaces.partition import Found
from crackgis.surfaces.structure import Corner, Surface

# All as shares of the range.
OFF_FACE = 0.03  # a thing this far off the face would be measured this much too large or small
_UNEVEN = 0.005
_FAR_BEHIND = 0.15
_LONGEST_LINK = 0.6  # of a footprint, between tie points that the face is taken to span
_CORNER_CELLS = 6
_RIM_CELLS = 4


def outlined(
    faces: Sequence[Found],
    traffic: Sequence[Found],
    ties: Ties,
    cameras: Mapping[int, Camera],
    details: Mapping[int, Array],
    pairs: Collection[tuple[int, int]],
) -> list[Surface]:
    found, owner = [*faces, *traffic], np.full(len(ties.points), -1)
    for i, each in enumerate(found):
        owner[each.members] = i
    surfaces = []
    for i, each in enumerate(found):
        own = set(ties.photo[owner[ties.point] == i].tolist())
        photos = own | {photo for pair in pairs if own.intersection(pair) for photo in pair if photo in cameras}
        uv = each.face.to_face(ties.points[each.members])[:, :2]
        limits = np.array([uv.min(axis=0) - each.footprint_m, uv.max(axis=0) + each.footprint_m])
        if each.face.radius_m is not None:
            limits[:, 0] = limits[:, 0].clip(0, 2 * np.pi * abs(each.face.radius_m))
        cells = Cells.over(limits, each.footprint_m / CELLS_IN_FOOTPRINT)
        bounds = {k: box for k in sorted(photos) if (box := footprint_bounds(cameras[k], each.face)) is not None}
        laid = lay(each.face, cells, bounds, cameras, details, pairs, each.range_m)
        rows = np.flatnonzero(np.isin(ties.photo, list(photos)))
        crossings = _crossings(each.face, ties, rows, owner == i, (owner >= 0) & (owner < len(faces)))
        surfaces.append(replace(_surface(each, cells, uv, laid, *crossings), is_traffic=i >= len(faces)))
    for (a, first), (b, second) in permutations(enumerate(faces), 2):
        surfaces[a] = _meeting(surfaces[a], surfaces[b], ties.points[first.members], ties.points[second.members])
    return surfaces


def _crossings(face: Face, ties: Ties, rows: Array, own: Array, on_a_face: Array) -> tuple[Array, Array]:
    """Where the rays to tie points cross the face, and how far in front of it each point lies, by share of range."""
    point, viewpoint = ties.point[rows], ties.viewpoint[rows]
    rays = ties.points[point] - viewpoint
    uv = face.intersect(viewpoint, rays)
    along = ((face.to_world(uv) - viewpoint) * rays).sum(axis=1) / norm(rays) ** 2
    cosine = -(face.normals(uv) * rays).sum(axis=1) / norm(rays)
    with np.errstate(divide="ignore"):
        in_front = 1 - 1 / along
    other = on_a_face[point] & ~own[point]
    # Another face in front says nothing of this one. One behind shows that this one is not there.
    useful = (along > 0) & (cosine > STEEPEST_COSINE) & ~(other & (in_front > -OFF_FACE))
    return uv[useful], np.where(other, -1, in_front)[useful]


def _surface(
    found: Found, cells: Cells, members_uv: Array, laid: Mapping[int, Laid], crossings_uv: Array, in_front: Array
) -> Surface:
    seen, compared, agreed = np.zeros((3, *cells.shape), np.int16)
    for each in laid.values():
        for total, flags in ((seen, each.seen), (compared, each.compared), (agreed, each.agrees)):
            total[each.window] += flags
    seen = grown(seen > 0)
    off_face, beyond = np.zeros(cells.shape, np.float32), np.zeros(cells.shape, bool)
    if len(in_front):
        nearest = KDTree(crossings_uv).query(cells.centres_uv(seen), list(range(1, min(9, len(in_front)) + 1)))[1]
        off_face[seen] = np.median(np.abs(in_front[nearest]), axis=1)
        beyond[seen] = np.median(in_front[nearest], axis=1) < -_FAR_BEHIND

    spanned = _spanned(cells, members_uv, _LONGEST_LINK * found.footprint_m)
    confirmed = (agreed > 0) & (4 * agreed >= compared)
    confirmed = ndimage.binary_opening(confirmed, np.ones((3, 3), bool))
    certain = seen & (confirmed | (spanned & (off_face < OFF_FACE)))
    # What only one photo shows follows the nearest spot that could be judged.
    judged = certain | (compared > 0) | (off_face >= OFF_FACE)
    if judged.any():
        nearest_judged = ndimage.distance_transform_edt(~judged, return_distances=False, return_indices=True)
        certain = seen & ndimage.binary_closing(certain, np.ones((3, 3), bool))[tuple(nearest_judged)] | certain
    piece = ndimage.label(certain)[0]
    extent = certain & np.isin(piece, piece[cells.index(members_uv)[:2]])
    # A hole with nothing off the face in it is only a plain patch.
    hole = ndimage.binary_fill_holes(extent) & ~extent & seen
    extent |= hole & (off_face < OFF_FACE) & (agreed > 0)
    piece = ndimage.label(extent | hole | (seen & (off_face >= OFF_FACE) & ~beyond))[0]
    shown = extent | (ndimage.binary_fill_holes(np.isin(piece, np.unique(piece[extent]))) & seen & ~beyond)
    # Something that stands in front of the face hides a different part of it from each photo.
    standing = np.zeros(cells.shape, bool)
    standing[cells.index(crossings_uv[in_front > 2 * OFF_FACE])[:2]] = True
    rim = grown(seen & ~extent, _RIM_CELLS) | grown(grown(standing, 2 * _RIM_CELLS) & (2 * agreed < compared))
    obstructed = {
        i: (each.cells, grown(ndimage.binary_opening(each.compared & ~each.agrees & confirmed[each.window])))
        for i, each in laid.items()
    }
    return Surface(found.face, cells, extent, shown, (off_face >= _UNEVEN) & ~confirmed, rim, obstructed)


def _spanned(cells: Cells, uv: Array, longest_m: float) -> Array:
    """The cells under the triangles between points."""
    corners = uv[Delaunay(uv, qhull_options="QJ").simplices]
    corners = corners[norm(corners - np.roll(corners, 1, axis=1)).max(axis=1) <= longest_m]
    canvas = np.zeros(cells.shape, np.uint8)
    for triangle in ((corners - cells.corner_uv) // cells.size_m).astype(np.int32):
        cv2.fillConvexPoly(canvas, triangle, 1)
    return canvas > 0


def _meeting(surface: Surface, other: Surface, points: Array, other_points: Array) -> Surface:
    """The surface carried up to its corner with the other, and cut off there. Unchanged if they do not meet."""
    cells, reach_m = surface.cells, _CORNER_CELLS * max(surface.cells.size_m, other.cells.size_m)
    apart_m = np.maximum(points.min(axis=0) - other_points.max(axis=0), other_points.min(axis=0) - points.max(axis=0))
    if apart_m.max() > 4 * reach_m:
        return surface
    around = grown(surface.extent, _CORNER_CELLS // 2)
    uv = cells.centres_uv(around)
    over = other.face.to_face(surface.face.to_world(uv))
    beside = other.cells.look_up(grown(other.extent, _CORNER_CELLS), over[:, :2])
    angled = np.abs((surface.face.normals(uv) * other.face.normals(over)).sum(axis=1)) < np.cos(np.radians(18))
    near = np.zeros_like(around)
    near[around] = beside & angled & (np.abs(over[:, 2]) < reach_m)
    # Its own tie points near the other say on which side of it this face lies.
    own = other.face.to_face(points)
    heights_m = own[other.cells.look_up(grown(other.extent, _CORNER_CELLS), own[:, :2]), 2]
    heights_m = heights_m[(np.abs(heights_m) < 3 * reach_m) & (np.abs(heights_m) > reach_m / 6)]
    if not near.any() or not len(heights_m) or abs(np.sign(heights_m).mean()) < 0.7:
        return surface
    corner = Corner(other.face, float(np.sign(np.median(heights_m))), grown(near))
    grids = {"extent": surface.extent | near, "shown": surface.shown | near, "rim": surface.rim & ~near}
    return replace(surface, corners=[*surface.corners, corner], **grids)  # type: ignore[arg-type]
