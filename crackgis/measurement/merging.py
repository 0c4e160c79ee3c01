"""Joining what several images show into one graph, in which each stretch of crack appears once."""

from collections.abc import Sequence

import numpy as np
import shapely
from scipy.spatial import KDTree

from crackgis.arrays import Array, connected_labels
from crackgis.records import Sighting


def merge(sightings: Sequence[Sighting], tolerances_m: Sequence[float]) -> tuple[Array, Array]:
    """The (N, 3) points of all the sightings in order, and the edges that draw each crack once.

    An image adds only what earlier ones did not show within its tolerance, and hooks it on to theirs.
    """
    points = np.concatenate([seen.points for seen in sightings])
    starts = np.cumsum([0, *(len(seen.points) for seen in sightings)])
    reach = [tolerance_m + seen.width_mm / 2000 for seen, tolerance_m in zip(sightings, tolerances_m, strict=True)]
    margins = 2 * np.array([[each.max()] for each in reach])
    low = np.array([seen.points.min(axis=0) for seen in sightings]) - margins
    high = np.array([seen.points.max(axis=0) for seen in sightings]) + margins
    boxes = shapely.box(*low[:, :2].T, *high[:, :2].T)
    overlapping = shapely.STRtree(boxes)
    drawn: list[Array] = []
    edges = []
    for i, seen in enumerate(sightings):
        near = (j for j in overlapping.query(boxes[i]) if j < i and low[j, 2] <= high[i, 2] and low[i, 2] <= high[j, 2])
        earlier = np.concatenate([np.empty(0, int), *(drawn[j] for j in near)])
        distance, nearest = KDTree(points[earlier]).query(seen.points, distance_upper_bound=2 * reach[i].max())
        new = distance > reach[i]
        # A stretch that never strays far from a known line is that line, seen a little out of register.
        stretch = connected_labels(len(new), seen.edges[new[seen.edges].all(axis=1)])
        keep = new & np.isin(stretch, stretch[distance > 2 * reach[i]])
        index = starts[i] + np.arange(len(new))
        drawn.append(index[keep])
        index[~new] = earlier[nearest[~new]]
        edges.append(index[seen.edges[keep[seen.edges].any(axis=1)]])
    return points, np.concatenate(edges)
