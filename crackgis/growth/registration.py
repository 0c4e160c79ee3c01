"""Lays one survey on another by the texture of their faces.

Fixes differ by centimetres between years and by metres between datums, and each block has its own slight bend.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from crackgis.errors import NothingInCommon
from crackgis.geometry.arrays import Array, norm
from crackgis.geometry.frames import WGS84
from crackgis.geometry.grids import apply_affine
from crackgis.orientation.matching import levelled, likely_pairs, root_sift
from crackgis.orthophoto.crops import pixel_size_m
from crackgis.records.face import SurveyedFace, face_under
from crackgis.records.inspection import Inspection

_SAME_PLACE_M = 300.0  # between datums
_SAME_FACE_M = 3.0  # once one face is registered
_FIRST_TRIED, _OTHERS_TRIED = 10, 4  # faces
_LEAST_SHARE = 0.1  # of a face's spots
_BROAD_M2 = 1.0
_SAME_WAY = np.cos(np.radians(20))
_MOST_PIXELS = 1_500_000
_MOST_FEATURES = 6000
_FEWEST_MATCHES = 12
_NEIGHBOURS = 8
_CELL_M = 0.1
_MEDIAN_IN_SIGMAS = 1.18  # of a distance in a plane
_BLANK = 8  # the grey level up to which a picture shows nothing
_RIM_PX = 15
_RATIO_TEST = 0.85
_SLACK_PX, _BEND = 5, 0.003  # how far a match may miss one similarity: in pixels, and as a share of the face's size
_LEFT_OVER_PX = 4  # and how far it may miss once the bend is taken out
_MOST_RESCALING = 4 / 3
_NARROW_M = 0.35  # the mean width of a face that has too little inside its rim to be matched
_HELD_WITHIN_M, _HELD_SHARE = 0.6, 0.5
_UNREGISTERED_SIGMA_M = 0.005


@dataclass(frozen=True)
class Warp:
    """Moves points by a similarity, and by what that left over at the nearest matched spot."""

    linear: Array
    shift: Array
    spots: Array
    residuals: Array

    def __call__(self, points: Array) -> Array:
        # It changes slowly, so points that follow each other in one cell share a look-up.
        fresh = np.append(True, np.diff(points // _CELL_M, axis=0).any(axis=1))[: len(points)]
        nearest = self._tree.query(points[fresh])[1]
        return points @ self.linear + self.shift + self.residuals[nearest][np.cumsum(fresh) - 1]

    def reach_m(self, points: Array) -> Array:
        """Returns how far each point is from the nearest matched spot."""
        return self._tree.query(points)[0]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.spots)


@dataclass(frozen=True)
class Registration:
    forward: Warp  # the old world to the new
    backward: Warp
    scale: float  # new over old
    sigma_m: float
    old_faces: frozenset[str]  # the IDs of those whose own texture was matched, or which their neighbours place
    new_faces: frozenset[str]


@dataclass(frozen=True)
class _Texture:
    uv: Array
    descriptors: Array
    pixel_m: float


def register(old: Inspection, new: Inspection) -> Registration:
    """Raises `NothingInCommon` for surveys of different places, or with no texture in common."""
    _check_same_place(old, new)
    own_pixel_m = {id(face): _pixel_m(face) for face in (*old.faces, *new.faces)}
    textures: dict[tuple[int, int], _Texture] = {}
    old_faces: set[str] = set()
    new_faces: set[str] = set()

    def texture(face: SurveyedFace, pixel_m: float) -> _Texture:
        """Returns a face's features at about this pixel size. SIFT allows for the rest, so few sizes are needed."""
        halvings = round(np.log2(pixel_m / own_pixel_m[id(face)]))
        if (key := (id(face), halvings)) not in textures:
            textures[key] = _texture(face, own_pixel_m[id(face)] * 2**halvings)
        return textures[key]

    def matched(ours: SurveyedFace, theirs: SurveyedFace) -> Array:
        pixel_m = max(own_pixel_m[id(ours)], own_pixel_m[id(theirs)])
        if len(pairs := _matched(ours, theirs, texture(ours, pixel_m), texture(theirs, pixel_m))):
            old_faces.add(ours.face_id)
            new_faces.add(theirs.face_id)
        return pairs

    # Faces are stored largest first. One pair of the largest places the survey, and so says which others to pair.
    largest = product(old.faces[:_FIRST_TRIED], new.faces[:_FIRST_TRIED])
    attempts = (matched(ours, theirs) for ours, theirs in largest if ours.kind == theirs.kind)
    parts: list[Array] = []
    if (first := next(filter(len, attempts), None)) is not None:
        rough, places = _warp(first, first), _Places(new.faces)
        for ours in old.faces:
            under, near = places.candidates(ours, rough)
            found = [pairs for theirs in under if len(pairs := matched(ours, theirs))]
            parts += found or islice(filter(len, (matched(ours, theirs) for theirs in near)), 1)
        parts = parts or [first]
    if not parts:
        raise NothingInCommon(
            f"{old.path.name} and {new.path.name} show no surface in common. Check that they are of the same "
            "structure and overlap; a surface that has been repaved or painted cannot be compared."
        )
    pairs, main = np.concatenate(parts), max(parts, key=len)
    forward, backward = _warp(main, pairs), _warp(main[:, ::-1], pairs[:, ::-1])
    sigma_m = float(np.median(norm(forward(pairs[:, 0]) - pairs[:, 1]))) / _MEDIAN_IN_SIGMAS
    scale = float(np.cbrt(np.linalg.det(forward.linear)))
    old_faces |= _held_by_neighbours(old, new, forward)
    new_faces |= _held_by_neighbours(new, old, backward)
    return Registration(forward, backward, scale, sigma_m, frozenset(old_faces), frozenset(new_faces))


def _held_by_neighbours(ours: Inspection, theirs: Inspection, warp: Warp) -> set[str]:
    """Returns the faces that are too narrow to match, such as kerbs and flanges, but which the faces beside them place.

    Such a face lies near matched spots, and lands on the other survey's surface.
    """
    held = set()
    for face in ours.faces:
        length_m = float(norm(np.ptp(face.bounds_uv, axis=0)))
        if face.area_m2 < _NARROW_M * length_m and len(spots := face.spread[:200]):
            near = warp.reach_m(spots) < _HELD_WITHIN_M
            if near.mean() > _HELD_SHARE and (face_under(theirs.faces, warp(spots[near])) >= 0).mean() > _HELD_SHARE:
                held.add(face.face_id)
    return held


def by_coordinates(old: Inspection, new: Inspection) -> Registration:
    """Lays one survey on the other by their map coordinates, for pictures that have no texture to match."""
    _check_same_place(old, new)
    ours = np.concatenate([face.spread[:200] for face in old.faces])
    theirs = new.frame.from_map(old.frame.to_map(ours, old.crs), old.crs)
    if (old.height_datum is None) != (new.height_datum is None):  # an orthomosaic has no heights
        theirs[:, 2] += new.faces[0].spread[:, 2].mean() - old.faces[0].spread[:, 2].mean()
    pairs = np.stack([ours, theirs], axis=1)
    forward, backward = _warp(pairs, pairs), _warp(pairs[:, ::-1], pairs[:, ::-1])
    return Registration(forward, backward, 1.0, _UNREGISTERED_SIGMA_M, frozenset(), frozenset())


def has_texture(inspection: Inspection) -> bool:
    """Says whether its largest face could be matched to any picture at all."""
    face = inspection.faces[0]
    return len(_texture(face, _pixel_m(face)).uv) >= _FEWEST_MATCHES


def _check_same_place(old: Inspection, new: Inspection) -> None:
    if old.frame.crs.geodetic_crs is None or new.frame.crs.geodetic_crs is None:
        return
    ours, theirs = (np.concatenate([face.spread[:200, :2] for face in each.faces]) for each in (old, new))
    ours = new.frame.from_map(old.frame.to_map(ours, WGS84), WGS84)
    apart_m = float(KDTree(theirs).query(ours)[0].min()) if np.isfinite(ours).all() else np.inf
    if apart_m > _SAME_PLACE_M:
        how_far = f", {apart_m / 1000:,.1f} km apart" if apart_m < 1e7 else ""
        raise NothingInCommon(
            f"{old.path.name} and {new.path.name} are of different places{how_far}. Give surveys of one structure."
        )


class _Places:
    """Where the faces of the later survey are."""

    def __init__(self, faces: Sequence[SurveyedFace]) -> None:
        self.faces = faces
        spots = [face.spread[: int(np.clip(200 * face.area_m2, 100, 4000))] for face in faces]
        self.owner, self.tree = np.repeat(np.arange(len(faces)), list(map(len, spots))), KDTree(np.concatenate(spots))

    def candidates(self, ours: SurveyedFace, rough: Warp) -> tuple[list[SurveyedFace], list[SurveyedFace]]:
        """Returns the faces that lie where this one lands; and, if it is broad, a few that it may be if flown apart."""
        spots = rough(ours.spread[:200])
        if not len(spots):
            return [], []
        distance_m, nearest = self.tree.query(spots, distance_upper_bound=_SAME_FACE_M)
        shares = np.bincount(self.owner[nearest[np.isfinite(distance_m)]], minlength=len(self.faces)) / len(spots)
        under = [self.faces[n] for n in np.flatnonzero(shares > _LEAST_SHARE).tolist()]
        if ours.area_m2 < _BROAD_M2:
            return [face for face in under if _same_way(ours, face)], []
        within = np.unique(self.owner[np.concatenate(self.tree.query_ball_point(spots[:8], _SAME_FACE_M)).astype(int)])
        near = [self.faces[n] for n in within.tolist() if shares[n] <= _LEAST_SHARE and _same_way(ours, self.faces[n])]
        return [face for face in under if _same_way(ours, face)], near[:_OTHERS_TRIED]


def _same_way(ours: SurveyedFace, theirs: SurveyedFace) -> bool:
    """Says whether two faces look the same way. A slope of 45 degrees may be a deck one year and a wall the next."""
    flat = ours.face.radius_m is None and theirs.face.radius_m is None
    return ours.kind == theirs.kind or (flat and ours.face.axes[2] @ theirs.face.axes[2] > _SAME_WAY)


def _pixel_m(face: SurveyedFace) -> float:
    rgb, to_uv = face.thumbnail, face.thumbnail_to_uv
    return pixel_size_m(to_uv) * max(np.count_nonzero(rgb[::4, ::4, 1] > _BLANK) * 16 / _MOST_PIXELS, 1) ** 0.5


def _texture(face: SurveyedFace, pixel_m: float) -> _Texture:
    rgb, to_uv = face.thumbnail, face.thumbnail_to_uv
    shrink = pixel_size_m(to_uv) / pixel_m
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    # The outline of what was flown is no part of the surface.
    inner = cv2.erode((grey > _BLANK).astype(np.uint8), np.ones((2 * _RIM_PX + 1,) * 2, np.uint8))
    if not inner.any():
        return _Texture(np.empty((0, 2)), np.empty(0), pixel_m)
    pixels, descriptors = root_sift(levelled(grey), _MOST_FEATURES, inner)
    return _Texture(apply_affine(to_uv, (pixels + 0.5) / shrink), descriptors, pixel_m)


def _matched(ours: SurveyedFace, theirs: SurveyedFace, a: _Texture, b: _Texture) -> Array:
    """Returns the (N, 2, 3) spots that both faces show, in the old world and the new."""
    nothing = np.empty((0, 2, 3))
    if min(len(a.uv), len(b.uv)) < _FEWEST_MATCHES:
        return nothing
    i, j = likely_pairs(a.descriptors, b.descriptors, _RATIO_TEST)
    # SIFT finds one spot at several angles, and a spot must count once.
    distinct = np.unique(a.uv[i], axis=0, return_index=True)[1]
    i, j = i[distinct], j[distinct]
    if len(i) < _FEWEST_MATCHES:
        return nothing
    pixel_m = max(a.pixel_m, b.pixel_m)
    slack_m = _SLACK_PX * pixel_m + _BEND * float(np.ptp(a.uv, axis=0).max())
    flat, flags = cv2.estimateAffinePartial2D(
        a.uv[i], b.uv[j], ransacReprojThreshold=slack_m, maxIters=20_000, confidence=0.999
    )
    if flat is None or flags.sum() < _FEWEST_MATCHES or not 1 / _MOST_RESCALING < norm(flat[:, 0]) < _MOST_RESCALING:
        return nothing
    # Two piers may be cut open in different places, so the rest of their matches agree only in the world.
    pairs, good = np.stack([ours.face.to_world(a.uv[i]), theirs.face.to_world(b.uv[j])], axis=1), flags.ravel() > 0
    for _ in range(3):
        linear, shift = _similarity(pairs[good])
        good = norm(pairs[:, 0] @ linear + shift - pairs[:, 1]) < 2 * slack_m
        if good.sum() < _FEWEST_MATCHES:
            return nothing
    pairs = pairs[good]
    pairs = pairs[norm(_warp(pairs, pairs)(pairs[:, 0]) - pairs[:, 1]) < _LEFT_OVER_PX * pixel_m]
    return pairs if len(pairs) >= _FEWEST_MATCHES else nothing


def _similarity(pairs: Array) -> tuple[Array, Array]:
    centres = pairs.mean(axis=0)
    ours, theirs = (pairs - centres).transpose(1, 0, 2)
    turn = Rotation.align_vectors(theirs, ours)[0].as_matrix().T
    linear = turn * (theirs * (ours @ turn)).sum() / (ours**2).sum()
    return linear, centres[1] - centres[0] @ linear


def _warp(main: Array, pairs: Array) -> Warp:
    linear, shift = _similarity(main)
    left_over = pairs[:, 1] - (pairs[:, 0] @ linear + shift)
    near = KDTree(pairs[:, 0]).query(pairs[:, 0], _NEIGHBOURS)[1]
    return Warp(linear, shift, pairs[:, 0], np.median(left_over[near], axis=1))
