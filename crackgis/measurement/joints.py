"""Dropping the stretches of a joint that a model followed because a crack crosses it."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from crackgis.arrays import Array, quarter_turn
from crackgis.measurement.graph import chain_edges, chains, degrees
from crackgis.measurement.skeleton import Skeleton
from crackgis.measurement.width import ACROSS_PX, PLAIN_PX, course_width_px

_SHORTEST_PX = 24
_STRAIGHT_PX = 0.55  # rms; a crack wanders more than a skeleton's staircase does
_ONWARD_PX = np.arange(20, 90)


def without_joints(skeleton: Skeleton, rgb: Array) -> Skeleton:
    """A branch is a joint if it is dead straight, and the picture shows its line running on, untraced, both ways."""
    points, runs = skeleton.points, chains(len(skeleton.points), skeleton.edges)
    degree = degrees(len(points), skeleton.edges)
    branches = [i for i, run in enumerate(runs) if len(run) >= _SHORTEST_PX and degree[run[[0, -1]]].max() > 2]
    if not branches:
        return skeleton
    traced = KDTree(points[degree > 0])
    joints = {i for i in branches if _runs_on(points[runs[i]], rgb, traced)}
    return replace(skeleton, edges=chain_edges([run for i, run in enumerate(runs) if i not in joints]))


def _runs_on(line: Array, rgb: Array, traced: KDTree) -> bool:
    middle = line[len(line) // 6 : -len(line) // 6]  # it bends where it joins the crack
    centre = middle.mean(axis=0)
    variances, directions = np.linalg.eigh(np.cov(middle.T))
    along = directions[:, 1]
    if variances[0] > _STRAIGHT_PX**2:
        return False

    def width_px(course: Array) -> float:
        return course_width_px(rgb, course[:, None] + ACROSS_PX[:, None] * quarter_turn(along))

    least_px, reach = max(0.5 * width_px(middle), PLAIN_PX), (line - centre) @ along
    for stations in (reach.min() - _ONWARD_PX, reach.max() + _ONWARD_PX):
        onward = centre + stations[:, None] * along
        if np.mean(traced.query(onward)[0] < 2) > 0.9 or not width_px(onward) >= least_px:
            return False
    return True
