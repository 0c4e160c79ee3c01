"""Ties strips that were flown from different directions, by redrawing one photo as the other would see it.

Each strip's own matches and RTK fixes give the planes that it shows, and the tags say how another photo sees them. In
like views plain correlation matches better than SIFT does across the slant, at a fraction of its cost.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.camera import Camera, to_full_px, to_reduced_px
from crackgis.geometry.grids import remap
from crackgis.orientation.block import Matches
from crackgis.orientation.matching import FEWEST_MATCHES, Features, Match, Tagged, match_of_cameras, match_of_pixels
from crackgis.orientation.priors import HEADING_SIGMA_RAD, TILT_SIGMA_RAD, Priors

_SHORTEST_BASELINE, _SHORTEST_BASELINE_SIGMAS = 0.05, 10.0  # of the range, and of the fixes
_BASELINE_SIGMA_RAD = np.radians(2)  # of its direction
_PLANE_THICKNESS = 0.012  # of the range
_PLANE_TRIALS = 60
_MOST_PLANES = 3  # in one match
_MOST_CLOUDS = 4  # the matches of one photo in which planes are sought
_LEAST_FACING = 0.3  # the cosine of the steepest slant at which a plane is redrawn
_WORST_TURN_RAD = np.radians(4)  # between a match's pose and the tags', once their common error is out
_MOST_ZOOM = 2.0  # between the ranges of two photos
_NEAREST = 32  # photos
_MESH_STEP_PX = 16  # of the exactly computed part of a warp
_ON_PLANE_RAD = np.radians(3)  # from a plane's points, for a feature to be sought
_MOST_SOUGHT, _SCOUTS, _FEWEST_SCOUTS = 160, 40, 6
_TAGS_MISS_RAD = np.radians(7)
# In the pixels searched:
_RADIUS_PX, _SCOUT_MISS_PX, _NEAR_PX = 9, 3.0, 6
_MOST_STRAIN = 0.3  # between our view and the redrawn one
_LEAST_CORRELATION, _LEAST_LEAD = 0.45, 0.08
_GRAIN_SIGMA_PX = 0.8
_SHADING_PX = (9, 9)
_PEAK_PX = 2  # the radius of a correlation peak, within which it has no rival

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Plane:
    """Holds the tie points of one photo that lie on a plane."""

    points: Array  # (N, 3) in the world
    normal: Array  # towards the photo that shows it

    def under(self, camera: Camera, pixels: Array) -> Array:
        """Returns where the rays of these pixels meet the plane; far off for those that pass it by."""
        rays = camera.rays(pixels)
        reach = (self.points.mean(axis=0) - camera.centre) @ self.normal / np.minimum(rays @ self.normal, -1e-3)
        return camera.centre + reach[:, None] * rays


@dataclass(frozen=True, eq=False)
class Prospect:
    """Names a plane of the photo `ours` that the photo `theirs` should show too."""

    ours: int
    theirs: int
    plane: Plane
    promise: float  # its points in view, each counted by how alike the two views are

    @property
    def pair(self) -> Pair:
        return min(self.ours, self.theirs), max(self.ours, self.theirs)


def giving_depth(matches: Matches, priors: Priors) -> Matches:
    """Returns the matches between well-tagged photos whose baseline is long enough to have a length and direction."""

    def is_long(i: int, j: int, found: Match) -> bool:
        least_m = _SHORTEST_BASELINE_SIGMAS * priors.sigma_m[[i, j], 0].max()
        baseline_m = norm(priors.centres[j] - priors.centres[i])
        return bool(norm(found.translation) > _SHORTEST_BASELINE and baseline_m > least_m)

    tagged = priors.well_tagged
    return {(i, j): found for (i, j), found in matches.items() if tagged[i] and tagged[j] and is_long(i, j, found)}


def without_gimbal_offset(matches: Matches, priors: Priors) -> Priors:
    """Takes out the compass's and the camera mount's errors that all photos share, as the baselines show them."""
    pairs = np.array(list(matches))
    fixed = np.repeat(unit(priors.centres[pairs[:, 1]] - priors.centres[pairs[:, 0]]), 2, axis=0)
    seen = unit(np.concatenate([(-f.translation @ f.rotation, -f.translation) for f in matches.values()]))

    def corrected(offset_rad: Array, rotations: Array) -> Array:
        mount, compass = Rotation.from_rotvec([offset_rad[:3], (0, 0, offset_rad[3])]).as_matrix()
        return mount @ rotations @ compass

    def misses(offset_rad: Array) -> Array:
        tagged = np.einsum("eij,ej->ei", corrected(offset_rad, priors.rotations[pairs.ravel()]), fixed)
        expected = offset_rad / np.r_[np.full(3, TILT_SIGMA_RAD), HEADING_SIGMA_RAD]
        return np.r_[(tagged - seen).ravel() / _BASELINE_SIGMA_RAD, expected]

    from scipy.optimize import least_squares  # slow to import, and many surveys need none

    return replace(priors, rotations=corrected(least_squares(misses, np.zeros(4), loss="soft_l1").x, priors.rotations))


def prospects(matches: Matches, cameras: Mapping[int, Camera], piece: Array) -> list[Prospect]:
    """Returns the planes that photos of different pieces should both show."""
    # Each pair's points have their own error of scale, so pooling them would thicken and tilt the planes.
    clouds = defaultdict(list)
    for (i, j), found in sorted(matches.items(), key=lambda item: -len(item[1].pixels)):
        unit_m = norm(cameras[j].centre - cameras[i].centre) / norm(found.translation)
        for k, local in ((i, found.points), (j, found.points @ found.rotation.T + found.translation)):
            clouds[k].append(cameras[k].centre + unit_m * local @ cameras[k].rotation)
    photos, every = np.array(list(cameras)), []
    tree = KDTree([camera.centre for camera in cameras.values()])
    for i, own in clouds.items():
        near = photos[tree.query(cameras[i].centre, min(len(photos), _NEAREST))[1]]
        if others := near[piece[near] != piece[i]].tolist():
            planes = [plane for points in own[:_MOST_CLOUDS] for plane in _planes(points, cameras[i].centre)]
            for j in others if planes else ():
                promises = _promises(planes, cameras[i], cameras[j])
                every += [Prospect(i, j, *each) for each in zip(planes, promises, strict=True)]
    return [each for each in every if each.promise >= FEWEST_MATCHES]


def spread_out(
    waiting: Iterable[Prospect], joined: Iterable[Prospect], failed: Iterable[Prospect], piece: Array
) -> list[Prospect]:
    """Chooses the prospects to try next, so that each photo is joined once to each piece beside it."""

    def ends(each: Prospect) -> set[tuple[int, int]]:
        return {(each.ours, int(piece[each.theirs])), (each.theirs, int(piece[each.ours]))}

    def kind(each: Prospect) -> tuple[int, ...]:
        return int(piece[each.ours]), int(piece[each.theirs]), *np.rint(each.plane.normal).tolist()

    # A plane that has failed between two pieces is probably hidden from one of them, in its other photos too.
    failures = Counter(map(kind, failed))
    chosen, used = [], {end for each in joined for end in ends(each)}
    for each in sorted(waiting, key=lambda each: -each.promise / (1 + failures[kind(each)])):
        if used.isdisjoint(ends(each)):
            chosen.append(each)
            used |= ends(each)
    return chosen


def match_on_plane(
    prospect: Prospect,
    features: Mapping[int, Features],
    greys: Mapping[int, Array],
    cameras: Mapping[int, Camera],
    tagged: Tagged,
) -> Match | None:
    """Matches a prospect's two photos. `greys` are the reduced photos in which their `features` were found."""
    ours, theirs, (i, j) = prospect.ours, prospect.theirs, prospect.pair
    pixels = _redrawn_pixels(
        features[ours],
        greys[ours],
        greys[theirs],
        features[theirs].reduction,
        cameras[ours],
        cameras[theirs],
        prospect.plane,
    )
    found = match_of_pixels(features[i], features[j], pixels if ours == i else pixels[:, ::-1], tagged)
    if found is None:
        return None
    turn_miss_rad = Rotation.from_matrix(cameras[i].rotation @ cameras[j].rotation.T @ found.rotation).magnitude()
    if turn_miss_rad < _WORST_TURN_RAD and tagged.allows_direction(found):
        return found
    # A narrow face leaves the pose vague, so then the tags give it, and the matches only say how their camera turns.
    own_px, other_px = found.pixels.transpose(1, 0, 2)[:: 1 if ours == i else -1]
    towards = unit(prospect.plane.under(cameras[ours], own_px) - cameras[theirs].centre)
    turn = Rotation.align_vectors(unit(cameras[theirs].rays(other_px)), towards)[0].as_matrix()
    posed = {ours: cameras[ours], theirs: replace(cameras[theirs], rotation=cameras[theirs].rotation @ turn)}
    return match_of_cameras(posed[i], posed[j], found.pixels, max(features[i].reduction, features[j].reduction))


def _redrawn_pixels(
    features: Features, our_grey: Array, their_grey: Array, reduction: float, ours: Camera, theirs: Camera, plane: Plane
) -> Array:
    """Seeks our features on a plane in their photo, reduced so many times. Returns (N, 2, 2) likely matches."""

    def in_theirs(reduced_px: Array) -> Array:
        return theirs.project(plane.under(ours, to_full_px(reduced_px, features.reduction)))

    own_px = to_reduced_px(features.pixels, features.reduction)
    known_px = ours.project(plane.points)
    away_px = KDTree(known_px[np.isfinite(known_px).all(axis=1)]).query(features.pixels)[0]
    sought = np.flatnonzero(
        (away_px < _ON_PLANE_RAD * ours.lens.fx)
        & (ours.inset_px(features.pixels) > (_RADIUS_PX + 2) * features.reduction)
        & (theirs.inset_px(in_theirs(own_px)) > _RADIUS_PX * reduction)
    )[:_MOST_SOUGHT]
    if len(sought) < FEWEST_MATCHES:
        return np.empty((0, 2, 2))

    reach_px = round(_TAGS_MISS_RAD * ours.lens.fx / features.reduction)
    rim_px = reach_px + _RADIUS_PX + 1
    corner_px = np.floor(own_px[sought].min(axis=0)) - rim_px
    columns, rows = np.ceil((own_px[sought].max(axis=0) + rim_px + 1 - corner_px) / _MESH_STEP_PX).astype(int).tolist()
    knots = corner_px + to_full_px(np.indices((rows, columns))[::-1].reshape(2, -1).T, _MESH_STEP_PX)
    mesh = np.nan_to_num(to_reduced_px(in_theirs(knots), reduction), nan=-1).astype(np.float32)
    where = cv2.resize(mesh.reshape(rows, columns, 2), None, fx=_MESH_STEP_PX, fy=_MESH_STEP_PX)
    redrawn = _detail(remap(their_grey, where))
    patches = dict(zip(sought.tolist(), _patches(our_grey, own_px[sought]), strict=True))

    def shifts(rows: Array, expected_px: Array, reach_px: int) -> Array:
        centres = own_px[rows] + expected_px - corner_px
        pairs = zip(rows.tolist(), centres, strict=True)
        return expected_px + [_shift(patches[row], redrawn, centre, reach_px) for row, centre in pairs]

    # The tags' error moves all the patches alike, so a few wide searches say where to seek the rest.
    scouts = sought[:_SCOUTS]
    shift_px = shifts(scouts, np.zeros((len(scouts), 2)), reach_px)
    if (seen := np.isfinite(shift_px[:, 0])).sum() < _FEWEST_SCOUTS:
        return np.empty((0, 2, 2))
    start = own_px[scouts[seen]]
    warp, agree = cv2.estimateAffine2D(start, start + shift_px[seen], ransacReprojThreshold=_SCOUT_MISS_PX)
    if warp is None or agree.sum() < _FEWEST_SCOUTS or np.abs(warp[:, :2] - np.eye(2)).max() > _MOST_STRAIN:
        return np.empty((0, 2, 2))
    shift_px = shifts(sought, own_px[sought] @ warp[:, :2].T + warp[:, 2] - own_px[sought], _NEAR_PX)
    sought, shift_px = sought[seen := np.isfinite(shift_px[:, 0])], shift_px[seen]
    pixels = np.stack([features.pixels[sought], in_theirs(own_px[sought] + shift_px)], axis=1)
    return pixels[theirs.inset_px(pixels[:, 1]) > _RADIUS_PX * reduction]


def _detail(grey: Array) -> Array:
    """Leaves out the shading, and the finest grain, which two views do not share."""
    levels = grey.astype(np.float32)
    return cv2.GaussianBlur(levels, (5, 5), _GRAIN_SIGMA_PX) - cv2.blur(levels, _SHADING_PX)


def _patches(grey: Array, centres: Array) -> list[Array]:
    """Cuts out the detail round each centre. Only the part of the picture that holds the patches is filtered."""
    rim_px = _RADIUS_PX + max(_SHADING_PX)
    left, top = (centres.min(axis=0).astype(int) - rim_px).clip(0).tolist()
    right, bottom = (centres.max(axis=0).astype(int) + rim_px).tolist()
    detail, size = _detail(grey[top:bottom, left:right]), (2 * _RADIUS_PX + 1,) * 2
    return [cv2.getRectSubPix(detail, size, (x - left, y - top)) for x, y in centres.astype(np.float32).tolist()]


def _shift(patch: Array, other: Array, expected: Array, reach_px: int) -> tuple[float, float]:
    """Returns how far from where it is expected a patch correlates best; NaN unless that place stands out."""
    window = cv2.getRectSubPix(other, (2 * (_RADIUS_PX + reach_px) + 1,) * 2, expected.tolist())
    scores = cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED)
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    if best < _LEAST_CORRELATION or not (0 < x < 2 * reach_px and 0 < y < 2 * reach_px):
        return np.nan, np.nan
    (left, _, right), (above, _, below) = scores[y, x - 1 : x + 2].tolist(), scores[y - 1 : y + 2, x].tolist()
    # An edge or a repeating pattern correlates nearly as well elsewhere.
    scores[max(y - _PEAK_PX, 0) : y + _PEAK_PX + 1, max(x - _PEAK_PX, 0) : x + _PEAK_PX + 1] = 0
    if scores.max() > best - _LEAST_LEAD:
        return np.nan, np.nan
    across, down = ((b - a) / (2 * (2 * best - a - b) + 1e-9) for a, b in ((left, right), (above, below)))
    return x + across - reach_px, y + down - reach_px


def _planes(points: Array, centre: Array) -> list[Plane]:
    """Finds the planes that hold most of a photo's points, by RANSAC."""
    rng, planes = np.random.default_rng(0), list[Plane]()
    while len(planes) < _MOST_PLANES and len(points) >= FEWEST_MATCHES:
        a, b, c = points[rng.integers(len(points), size=(3, _PLANE_TRIALS))]
        normals = np.cross(b - a, c - a)
        apart = np.abs(normals @ points.T - (normals * a).sum(axis=1, keepdims=True))
        near = apart < _PLANE_THICKNESS * norm(normals)[:, None] * norm(points - centre)
        if (held := near[near.sum(axis=1).argmax()]).sum() < FEWEST_MATCHES:
            break
        middle = points[held].mean(axis=0)
        normal = np.linalg.svd(points[held] - middle, full_matrices=False)[2][2]
        planes.append(Plane(points[held], normal * np.sign(normal @ (centre - middle))))
        points = points[~held]
    return planes


def _promises(planes: list[Plane], ours: Camera, theirs: Camera) -> list[float]:
    """Returns for each plane the points that both photos show, each counted by how alike its two views are."""
    plane = np.repeat(np.arange(len(planes)), [len(each.points) for each in planes])
    points, normals = np.concatenate([each.points for each in planes]), np.array([each.normal for each in planes])
    towards = np.stack([ours.centre - points, theirs.centre - points])
    range_m = norm(towards)
    facing = np.einsum("cni,ni->cn", towards, normals[plane]) / range_m
    usable = (facing > _LEAST_FACING).all(axis=0) & (range_m.max(axis=0) < _MOST_ZOOM * range_m.min(axis=0))
    usable &= theirs.inset_px(theirs.project(points)) > 0
    # A view that is coarser than ours has lost the detail of our features.
    detail = (facing / range_m**2)[:, usable]
    return np.bincount(plane[usable], np.minimum(detail[1] / detail[0], 1), len(planes)).tolist()
