"""A photo's depth map: matched with as few neighbours as cover it, and kept where another photo confirms it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from crackgis.arrays import Array, closed, grown, norm, opened, unit
from crackgis.geometry.camera import Camera, Lens
from crackgis.surfaces.stereo import Grain, StereoPair

SAME_RANGE = 0.012  # two ranges that differ by less than this share are of one surface
_MAP_SIDE_PX = 220
_MOST_NEIGHBOURS = 4
_MOST_PLANES = 3
_FEWEST_ON_PLANE = 12
_FAIR_CORRELATION, _GOOD_CORRELATION = 0.55, 0.7
_NEAR_PLANE_BONUS = 0.12  # where texture repeats, the tie points know which repeat is the true one
_PLAIN_LEVELS = 0.55
_WORTH_A_SEARCH = 0.007  # of the picture
_WORTH_AFTER_TRIES = np.array([1, 0.8, 0.15, 0.05, 0], np.float32)
_LEAST_PARALLAX_RAD, _FULL_PARALLAX_RAD, _MOST_PARALLAX_RAD = np.radians([2.5, 9, 50])
_SMALLEST_PATCH_PX = 24
_NEARLY_ALL = 0.9
_MOST_STRETCH = 2.5  # between a plane's widths in two photos
_BEYOND_THE_TIES = 0.55, 2.0  # the shares of their ranges between which a surface is looked for

Neighbour = tuple[Camera, Callable[[], Grain]]  # with a way to load it


@dataclass(frozen=True)
class DepthMap:
    camera: Camera  # in the map's own pixels
    range_m: Array  # float16, along each pixel's ray; NaN where unknown
    plain: Array  # bool: too little texture to match
    unmatched: Array  # bool: it has texture and lies in a neighbour's picture, yet no range fits
    sky: Array  # bool

    def rays(self) -> Array:
        """Returns the (H, W, 3) unit direction of each pixel in the world."""
        return rays_of(self.camera)

    def points(self) -> Array:
        """Returns the (N, 3) world positions of the pixels that have a range."""
        known = np.isfinite(self.range_m)
        return self.camera.centre + self.rays()[known] * self.range_m[known][:, None].astype(np.float32)

    def look_at(self, world: Array) -> tuple[tuple[Array, Array], Array, Array]:
        """Returns each point's row and column, whether it is in the picture, and the map's range over its own."""
        pixels = self.camera.project(world)
        inside = self.camera.inset_px(pixels) > -0.5
        column, row = np.where(inside[:, None], pixels + 0.5, 0).astype(int).T
        ratio = self.range_m[row, column] / norm(world - self.camera.centre)
        return (row, column), inside, np.where(inside, ratio, np.nan)


def map_camera(camera: Camera) -> Camera:
    """Returns the camera in the pixels of its depth map, given it in the pixels of its preview."""
    lens = camera.lens
    stride = max(2, round(max(lens.width, lens.height) / _MAP_SIDE_PX))
    return replace(camera, lens=lens.resized(max(lens.width // stride, 2), max(lens.height // stride, 2)))


def rays_of(camera: Camera) -> Array:
    return _rays_in_camera(camera.lens) @ camera.rotation.astype(np.float32)


@lru_cache(maxsize=16)
def _rays_in_camera(lens: Lens) -> Array:
    ideal = lens.to_ideal(np.indices((lens.height, lens.width))[::-1].reshape(2, -1).T.astype(float))
    return unit(np.column_stack([ideal, np.ones(len(ideal))])).reshape(lens.height, lens.width, 3).astype(np.float32)


def depth_map(own: Grain, sky: Array, ties: Array, neighbours: Sequence[Neighbour]) -> DepthMap:
    """Matches a photo, given its sky and the (N, 3) tie points that it shows."""
    camera = map_camera(own.camera)
    rays = rays_of(camera)
    plain = cv2.resize(own.contrast, (camera.lens.width, camera.lens.height)) < _PLAIN_LEVELS
    sky = _sky(cv2.resize(sky.view(np.uint8), plain.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0, plain)
    best = _Best(~plain & ~sky)
    planes = [(plane, _Sprinkle.of(camera, points)) for plane, points in _planes(camera.centre, ties)]
    one_plane = bool(planes) and len(planes[0][1].rows) > _NEARLY_ALL * len(ties)
    rough_m = _rough_ranges(camera, ties)
    prospects = [_prospect(camera, rays, rough_m, other) for other, _ in neighbours]
    nearest, farthest = (camera.centre + share * (ties - camera.centre) for share in _BEYOND_THE_TIES)

    for _ in range(min(_MOST_NEIGHBOURS, len(neighbours))):
        # What two neighbours have failed on is mostly moving or very far off, and is seldom worth a third.
        need = (best.unsolved() * _WORTH_AFTER_TRIES[best.tries])[4::8, 4::8]
        gains = [float((prospect * need).mean()) for prospect in prospects]
        if gains[k := int(np.argmax(gains))] < _WORTH_A_SEARCH:
            break
        pair = StereoPair(own, neighbours[k][1](), rays)
        shared = pair.usable & (cv2.resize(prospects[k], plain.shape[::-1]) > 0)
        prospects[k], compared = 0 * prospects[k], np.zeros_like(shared)
        for number, (plane, points) in enumerate(planes):
            wanted = best.unsolved() & shared
            if 1 / _MOST_STRETCH < pair.stretch(plane) < _MOST_STRETCH and (one_plane or points.mostly_in(wanted)):
                wanted = wanted if one_plane else points.around(wanted)
                if wanted.any() and not (one_plane and number):
                    compared |= best.offer(*pair.near_plane(plane, wanted), _NEAR_PLANE_BONUS)
        wanted = opened(best.unsolved() & (compared if one_plane and compared.any() else shared), 2)
        if wanted.mean() > _WORTH_A_SEARCH / 2:
            compared |= best.offer(*pair.at_any_range(nearest, farthest, wanted), 0.0)
        best.tries += compared
    range_m = np.where(sky, np.nan, best.range_m).astype(np.float16)
    return DepthMap(camera, range_m, plain, (best.tries > 0) & best.textured & np.isnan(range_m), sky)


class _Best:
    """The best match so far for each pixel."""

    def __init__(self, textured: Array) -> None:
        self.textured, self.tries = textured, np.zeros(textured.shape, np.int8)
        self.range_m, self.merit = np.full(textured.shape, np.nan, np.float32), np.zeros(textured.shape, np.float32)

    def unsolved(self) -> Array:
        return opened(self.textured & (self.merit < _GOOD_CORRELATION))

    def offer(self, range_m: Array, correlation: Array, bonus: float) -> Array:
        """Takes the matches that are better, and returns the pixels that were compared."""
        better = _in_patches(range_m, correlation > _FAIR_CORRELATION) & (correlation + bonus > self.merit)
        np.copyto(self.range_m, range_m, where=better)
        np.copyto(self.merit, correlation + bonus, where=better)
        return np.isfinite(correlation)


@dataclass(frozen=True)
class _Sprinkle:
    """Where one plane's tie points lie in the depth map."""

    rows: Array
    columns: Array

    @classmethod
    def of(cls, camera: Camera, points: Array) -> "_Sprinkle":
        last = camera.lens.width - 1, camera.lens.height - 1
        columns, rows = np.nan_to_num(camera.project(points)).round().clip(0, last).astype(int).T
        return cls(rows, columns)

    def mostly_in(self, flags: Array) -> bool:
        return bool(flags[self.rows, self.columns].sum() >= max(5, 0.15 * len(self.rows)))

    def around(self, flags: Array) -> Array:
        """Returns the flags that are near one of the points that lie among them."""
        near, on = np.zeros_like(flags), flags[self.rows, self.columns]
        near[self.rows[on], self.columns[on]] = True
        return flags & grown(near, max(flags.shape) // 10)


def _sky(sky_coloured: Array, plain: Array) -> Array:
    """Takes the sky to be what has its colour and no texture, with the gaps that twigs and railings part from that."""
    piece = cv2.connectedComponents(closed(sky_coloured).view(np.uint8))[1]
    plain_px = np.bincount(piece[sky_coloured & plain], minlength=piece.max() + 1)
    return sky_coloured & (plain_px > np.maximum(0.1 * np.bincount(piece.ravel()), 10))[piece]


def confirmed(own: DepthMap, others: Sequence[DepthMap]) -> DepthMap:
    """Keeps the ranges that another photo also has, and that no more photos see straight through."""
    points = own.points()
    agree, through = np.zeros((2, len(points)), np.int8)
    for other in others:
        doubtful = np.flatnonzero(agree - through < 1)
        if not len(doubtful):
            break
        ratio = other.look_at(points[doubtful])[2]
        agree[doubtful] += np.abs(ratio - 1) < SAME_RANGE
        through[doubtful] += ratio > 1 + 3 * SAME_RANGE
    dropped = np.isfinite(own.range_m)
    dropped[dropped] = (agree == 0) | (agree < through)
    range_m = np.where(dropped, np.float16(np.nan), own.range_m)
    return replace(own, range_m=range_m, unmatched=own.unmatched | (dropped & ~own.plain))


def _planes(centre: Array, ties: Array) -> Iterator[tuple[Array, Array]]:
    """Yields the planes that most tie points lie on, each with its points."""
    rng, offsets = np.random.default_rng(0), ties - centre
    for _ in range(_MOST_PLANES):
        if len(offsets) < _FEWEST_ON_PLANE:
            return
        triples = offsets[rng.integers(len(offsets), size=(80, 3))]
        guesses = np.linalg.solve(triples + 1e-6 * np.eye(3), np.ones((len(triples), 3, 1)))[..., 0]
        on_plane = np.abs(offsets @ guesses.T - 1) < SAME_RANGE
        on_plane = on_plane[:, on_plane.sum(axis=0).argmax()]
        if on_plane.sum() < _FEWEST_ON_PLANE:
            return
        plane = np.linalg.lstsq(offsets[on_plane], np.ones(on_plane.sum()))[0]
        on_plane = np.abs(offsets @ plane - 1) < 2 * SAME_RANGE
        yield plane, centre + offsets[on_plane]
        offsets = offsets[~on_plane]


def _rough_ranges(camera: Camera, ties: Array) -> Array:
    """Returns the range of the nearest tie point, on every eighth pixel."""
    rays = rays_of(camera)[4::8, 4::8]
    some = ties[:: len(ties) // 200 + 1] - camera.centre
    return norm(some)[(rays @ unit(some).T).argmax(axis=2)]


def _prospect(camera: Camera, rays: Array, rough_m: Array, other: Camera) -> Array:
    """Rates from 0 to 1 how well a neighbour would fix the range of every eighth pixel."""
    rays = rays[4::8, 4::8].reshape(-1, 3)
    world = camera.centre + rays * rough_m.reshape(-1, 1)
    parallax_rad = np.arccos((unit(world - other.centre) * rays).sum(axis=1).clip(-1, 1))
    worth = np.interp(parallax_rad, [_LEAST_PARALLAX_RAD, _FULL_PARALLAX_RAD, _MOST_PARALLAX_RAD], [0, 1, 0.1], 0, 0)
    worth *= other.inset_px(other.project(world)) > 0
    enlarged = rough_m.ravel() / norm(world - other.centre) * camera.lens.field / other.lens.field
    worth *= np.minimum(enlarged, 1 / enlarged)
    return worth.reshape(rough_m.shape).astype(np.float32)


def _in_patches(range_m: Array, fair: Array) -> Array:
    """Keeps the matches that join up into a smooth patch. Chance matches come in specks."""
    steps = np.where(fair, np.log(range_m) * 2000, -30000).astype(np.int16)
    cv2.filterSpeckles(steps, -30000, _SMALLEST_PATCH_PX, round(2000 * SAME_RANGE))
    return steps != -30000
