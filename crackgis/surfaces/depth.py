"""A photo's depth map: matched with as few neighbours as cover it, and kept where another photo confirms it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from crackgis.arrays import Array, norm, opened, unit
from crackgis.geometry.camera import Camera, Lens
from crackgis.surfaces.stereo import NEAR_PLANE, Grain, StereoPair

SAME_RANGE = 0.012  # two ranges that differ by less than this share are of one surface
_MAP_SIDE_PX = 220
_MOST_NEIGHBOURS = 4
_MOST_PLANES = 3
_FEWEST_ON_PLANE = 12
_FAIR_CORRELATION, _GOOD_CORRELATION = 0.55, 0.7
_NEAR_PLANE_BONUS = 0.12  # where texture repeats, the tie points know which repeat is the true one
_PLAIN_LEVELS = 0.55
_WORTH_A_SEARCH = 0.015  # of the picture
_LEAST_PARALLAX_RAD, _FULL_PARALLAX_RAD, _MOST_PARALLAX_RAD = np.radians([2.5, 9, 50])
_SMALLEST_PATCH_PX = 24


@dataclass(frozen=True)
class DepthMap:
    camera: Camera  # in the map's own pixels
    range_m: Array  # float16, along each pixel's ray; NaN where unknown
    plain: Array  # bool: too little texture to match
    unmatched: Array  # bool: it has texture and lies in a neighbour's picture, yet no range fits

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


def depth_map(own: Grain, ties: Array, neighbours: Sequence[tuple[Camera, Callable[[], Grain]]]) -> DepthMap:
    """Matches a photo, given the (N, 3) tie points that it shows, and its neighbours with a way to load each."""
    camera = map_camera(own.camera)
    rays = rays_of(camera)
    shape = rays.shape[:2]
    plain = cv2.resize(own.contrast, shape[::-1]) < _PLAIN_LEVELS
    range_m, merit = np.full(shape, np.nan, np.float32), np.zeros(shape, np.float32)
    compared = np.zeros(shape, bool)
    planes = list(_planes(ties - camera.centre))
    rough_m = _rough_ranges(camera, ties)
    prospects = [_prospect(camera, rays, rough_m, other) for other, _ in neighbours]

    def unsolved() -> Array:
        return opened(~plain & (merit < _GOOD_CORRELATION))

    for _ in range(min(_MOST_NEIGHBOURS, len(neighbours))):
        # What one neighbour has failed on is often hidden or moving, so ground that none has tried comes first.
        need = unsolved() * np.where(compared, np.float32(0.4), np.float32(1))
        gains = [float((prospect * need).mean()) for prospect in prospects]
        if gains[best := int(np.argmax(gains))] < _WORTH_A_SEARCH / 2:
            break
        pair = StereoPair(own, neighbours[best][1](), rays)
        shared, prospects[best] = (prospects[best] > 0) & pair.usable, np.zeros(shape, np.float32)
        for plane, span, bonus in _searches(pair, planes, ties):
            if (wanted := unsolved() & shared).mean() < _WORTH_A_SEARCH / 2:
                break
            found_m, correlation = pair.match(plane, span, wanted)
            compared |= np.isfinite(correlation)
            if bonus and not planes[1:]:
                shared &= np.isfinite(correlation)
            fair = _in_patches(found_m, correlation > _FAIR_CORRELATION)
            better = fair & (correlation + bonus > merit)
            np.copyto(range_m, found_m, where=better)
            np.copyto(merit, correlation + bonus, where=better)
    return DepthMap(camera, range_m.astype(np.float16), plain, compared & ~plain & np.isnan(range_m))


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


def _planes(offsets: Array) -> Iterator[Array]:
    """Yields the planes that most tie points lie on, given as offsets from the camera."""
    rng = np.random.default_rng(0)
    for _ in range(_MOST_PLANES):
        if len(offsets) < _FEWEST_ON_PLANE:
            return
        triples = offsets[rng.integers(len(offsets), size=(80, 3))]
        guesses = np.linalg.solve(triples + 1e-6 * np.eye(3), np.ones((len(triples), 3, 1)))[..., 0]
        on_plane = np.abs(offsets @ guesses.T - 1) < SAME_RANGE
        on_plane = on_plane[:, on_plane.sum(axis=0).argmax()]
        if on_plane.sum() < _FEWEST_ON_PLANE:
            return
        yield (plane := np.linalg.lstsq(offsets[on_plane], np.ones(on_plane.sum()))[0])
        offsets = offsets[np.abs(offsets @ plane - 1) > 2 * SAME_RANGE]


def _searches(
    pair: StereoPair, planes: Sequence[Array], ties: Array
) -> Iterator[tuple[Array, tuple[float, float], float]]:
    """Yields a short search round each plane, and then one of every range, each with its bonus."""
    for plane in planes:
        if 0.4 < pair.stretch(plane) < 2.5:
            yield plane, NEAR_PLANE, _NEAR_PLANE_BONUS
    centre = pair.own.camera.centre
    square = pair.square_plane(ties)
    nearest = np.quantile(pair.disparities(square, centre + 0.75 * (ties - centre)), 0.99)
    farthest = np.quantile(pair.disparities(square, centre + 1.5 * (ties - centre)), 0.01)
    yield square, (max(float(farthest), float(nearest) - 256), float(nearest)), 0.0


def _rough_ranges(camera: Camera, ties: Array) -> Array:
    """Returns the range of the nearest tie point, on every eighth pixel."""
    rays = rays_of(camera)[4::8, 4::8]
    some = ties[:: len(ties) // 200 + 1] - camera.centre
    return norm(some)[(rays @ unit(some).T).argmax(axis=2)]


def _prospect(camera: Camera, rays: Array, rough_m: Array, other: Camera) -> Array:
    """Rates from 0 to 1 how well a neighbour would fix each pixel's range."""
    rays = rays[4::8, 4::8].reshape(-1, 3)
    world = camera.centre + rays * rough_m.reshape(-1, 1)
    parallax_rad = np.arccos((unit(world - other.centre) * rays).sum(axis=1).clip(-1, 1))
    worth = np.interp(parallax_rad, [_LEAST_PARALLAX_RAD, _FULL_PARALLAX_RAD, _MOST_PARALLAX_RAD], [0, 1, 0.1], 0, 0)
    worth *= other.inset_px(other.project(world)) > 0
    enlarged = rough_m.ravel() / norm(world - other.centre) * camera.lens.field / other.lens.field
    worth *= np.minimum(enlarged, 1 / enlarged)
    return cv2.resize(worth.reshape(rough_m.shape).astype(np.float32), (camera.lens.width, camera.lens.height))


def _in_patches(range_m: Array, fair: Array) -> Array:
    """Keeps the matches that join up into a smooth patch. Chance matches come in specks."""
    steps = np.where(fair, np.log(range_m) * 2000, -30000).astype(np.int16)
    cv2.filterSpeckles(steps, -30000, _SMALLEST_PATCH_PX, round(2000 * SAME_RANGE))
    return steps != -30000
