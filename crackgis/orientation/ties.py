"""Holds points in the world, and which photos show them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crackgis.geometry.arrays import Array, norm


@dataclass(frozen=True)
class Ties:
    """Holds the tie points of any number of groups, with photos known by their index in the survey."""

    points: Array  # (P, 3)
    # One row for each time that a photo shows a point:
    photo: Array
    point: Array
    pixels: Array
    viewpoint: Array  # the camera's centre

    @property
    def range_m(self) -> Array:
        """Returns each observation's distance from its camera to its point."""
        return norm(self.points[self.point] - self.viewpoint)

    def rows_by_photo(self) -> dict[int, Array]:
        order = np.argsort(self.photo, kind="stable")
        photos, starts = np.unique(self.photo[order], return_index=True)
        return dict(zip(photos.tolist(), np.split(order, starts[1:]), strict=False))


def joined(parts: Sequence[Ties]) -> Ties:
    """Concatenates sets of ties, and renumbers their points."""
    nothing = np.empty(0, int)
    parts = [Ties(np.empty((0, 3)), nothing, nothing, np.empty((0, 2)), np.empty((0, 3))), *parts]
    columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])}
    starts = np.cumsum([0, *(len(part.points) for part in parts[:-1])])
    return Ties(**columns | {"point": columns["point"] + np.repeat(starts, [len(part.point) for part in parts])})
