"""Moves a face's free edge onto the line that the photos show there. Depth alone blurs it by a few pixels."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from crackgis.geometry.arrays import Array, quarter_turn, unit
from crackgis.geometry.camera import Camera
from crackgis.geometry.face import Face
from crackgis.geometry.grids import remap
from crackgis.surfaces.depth import SAME_RANGE
from crackgis.surfaces.witnesses import Witness

_STATIONS = 24  # along a side
_OFFSETS = np.linspace(-2.5, 2.5, 31)  # in cells, outwards
_MOST_PHOTOS = 4  # that are asked about each station
_STANDS_OUT = 2.2  # times the usual change of level across the line
_LEAST_LEVELS = 1.0  # the least change of grey level across an edge
_FEWEST_SHOWN = _STATIONS / 3  # stations, for a side to be moved
_MOST_KEPT_PICTURES = 40  # decoded at once


class EdgeFinder:
    """Finds in the photos the exact place of each straight side of one face."""

    def __init__(self, face: Face, cell_m: float, witnesses: Sequence[Witness]) -> None:
        self.face, self.cell_m, self.witnesses = face, cell_m, witnesses
        self.centres = np.array([each.depth.camera.centre for each in witnesses]).reshape(-1, 3)
        farthest_m = [np.fmax.reduce(each.depth.range_m.astype(np.float32), axis=None) for each in witnesses]
        self.reaches_m = np.array(farthest_m) / (1 - SAME_RANGE)
        self.pictures: dict[int, tuple[Camera, Array]] = {}

    def moved(self, ends_uv: Array) -> Array:
        """Returns a side's two ends on the edge that the photos show, or unmoved. The face lies to its left."""
        outward = -quarter_turn(unit(ends_uv[1] - ends_uv[0]))
        shares = (np.arange(_STATIONS) + 0.5) / _STATIONS
        stations = ends_uv[0] + shares[:, None] * (ends_uv[1] - ends_uv[0])
        across_uv = stations[:, None] + self.cell_m * _OFFSETS[:, None] * outward
        world = self.face.to_world(across_uv.reshape(-1, 2)).reshape(_STATIONS, -1, 3)
        change, views = np.zeros((_STATIONS, len(_OFFSETS) - 2)), np.zeros(_STATIONS)
        # A long face has many sides and many photos, and few of those reach any one side.
        near = np.flatnonzero(cdist(self.centres, world[:, 0]).min(axis=1) < self.reaches_m)
        for k in near[np.argsort(cdist(self.centres[near], world[::6, 0]).min(axis=1), kind="stable")].tolist():
            depth = self.witnesses[k].depth
            shown = (np.abs(depth.look_at(world[:, 0])[2] - 1) < SAME_RANGE) & (views < _MOST_PHOTOS)
            if shown.sum() < 2:
                continue
            camera, grey = self._picture(k)
            pixels = camera.project(world[shown].reshape(-1, 3))
            whole = camera.inset_px(pixels).reshape(-1, len(_OFFSETS)).min(axis=1) > 0
            levels = remap(grey, np.nan_to_num(pixels).reshape(-1, len(_OFFSETS), 2))
            # The root keeps one photo with the sky behind the edge from outvoting the rest.
            change[shown] += np.sqrt(np.abs(levels[:, 2:] - levels[:, :-2])) * whole[:, None]
            views[shown] += whole
            if views.min() >= _MOST_PHOTOS:
                break
        if np.count_nonzero(views) < _FEWEST_SHOWN:
            return ends_uv
        offsets = _best_line(change[views > 0] / views[views > 0, None], shares[views > 0])
        return ends_uv + self.cell_m * offsets[:, None] * outward

    def _picture(self, k: int) -> tuple[Camera, Array]:
        if k not in self.pictures:
            if len(self.pictures) > _MOST_KEPT_PICTURES:
                self.pictures.clear()
            photo = self.witnesses[k].photo
            self.pictures[k] = photo.camera, photo.picture.grey().astype(np.float32)
        return self.pictures[k]


def _best_line(change: Array, shares: Array) -> Array:
    """Returns the offsets, at both ends, of the line along which the level changes most; or zeros if none does."""
    count = change.shape[1]
    first, last = np.indices((count, count)).reshape(2, -1)
    straight = np.abs(first - last) <= count // 3
    first, last = first[straight], last[straight]
    course = np.rint(first[:, None] + shares * (last - first)[:, None]).astype(int)
    strength = change[np.arange(len(shares)), course].mean(axis=1) ** 2
    best = int(strength.argmax())
    if strength[best] < max(_STANDS_OUT * np.median(strength), _LEAST_LEVELS):
        return np.zeros(2)
    return _OFFSETS[1:-1][[first[best], last[best]]]
