"""Finding the photos that show the same surface by their tags, and yet are not tied to each other."""

import numpy as np
from scipy.spatial import KDTree

from crackgis.geometry.camera import Camera, Lens
from crackgis.orientation.guided import overlap
from crackgis.orientation.placement import Placement
from crackgis.orientation.priors import Priors

_LEAST_OVERLAP = 0.25  # of a photo's tie points
_NEAREST = 12  # photos


def untied_pairs(placement: Placement, lenses: list[Lens], priors: Priors, usable: list[int]) -> set[tuple[int, int]]:
    """Returns the overlapping pairs whose photos are in different groups, or are not both placed."""
    placed, ties = placement.placed, placement.ties
    group = {i: placed[i].group if i in placed else -2 - i for i in usable}
    if len(set(group.values())) < 2:
        return set()
    cameras = {i: Camera(lenses[i], priors.rotations[i], priors.centres[i]) for i in usable if priors.has_angles[i]}
    cameras |= placement.cameras
    shown = {i: ties.points[ties.point[rows[:: len(rows) // 100 + 1]]] for i, rows in ties.rows_by_photo().items()}
    for i in (i for i in cameras if i not in shown and np.isfinite(priors.range_m[i])):
        shown[i] = cameras[i].centre + priors.range_m[i] * cameras[i].rays(lenses[i].grid(8))
    if len(cameras) < 2:
        return set()
    photos, pairs = np.array(list(cameras)), set()
    tree = KDTree([camera.centre for camera in cameras.values()])
    for i, points in shown.items():
        for j in photos[tree.query(cameras[i].centre, min(len(photos), _NEAREST))[1]].tolist():
            if group[i] != group[j] and overlap(points, cameras[i].centre, cameras[j]) >= _LEAST_OVERLAP:
                pairs.add((min(i, j), max(i, j)))
    return pairs
