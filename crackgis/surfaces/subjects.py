"""Telling the structure's faces from the ground, the water and the traffic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import shapely
from scipy.spatial import KDTree

from crackgis.arrays import Array, unit
from crackgis.geometry.camera import Camera
from crackgis.orientation.ties import Ties
from crackgis.surfaces.partition import Found

_FEWEST_IN_PHOTO = 6
_SQUARE_ON = np.cos(np.radians(58))
_BEHIND = 1.8  # times the range of another face in the same photo
_VEHICLE_HEIGHT_M = (0.3, 4.5)
_VEHICLE_SIZE_M = (3.2, 20.0)
_GROUND_BELOW_M = 1.5


@dataclass
class Subjects:
    faces: list[Found] = field(default_factory=list)
    traffic: list[Found] = field(default_factory=list)
    background: list[Found] = field(default_factory=list)


def subjects(found: Sequence[Found], ties: Ties, cameras: Mapping[int, Camera], built: Array) -> Subjects:
    """A face of the structure is one that photos were aimed at. `built` is the structure filter's word on each row."""
    aimed, shown = _photos_aimed(found, ties, cameras, built)
    points = [ties.points[each.members] for each in found]
    decks = [i for i, each in enumerate(found) if each.face.kind == "deck" and aimed[i]]
    traffic = {
        i
        for i in range(len(found))
        if any(aimed[i] < aimed[deck] and _stands_on(points[i], points[deck]) for deck in decks)
    }

    def is_ground(i: int) -> bool:
        """It lies well under a deck or soffit which had a fair share of the photos, or was flown much closer."""
        return any(
            (aimed[j] >= 0.25 * aimed[i] or found[i].range_m > _BEHIND * found[j].range_m)
            and _height_over(points[j], points[i], found[i].footprint_m) > _GROUND_BELOW_M
            for j in range(len(found))
            if j != i and j not in traffic and aimed[j] and found[j].face.kind != "wall"
        )

    result = Subjects()
    for i, each in enumerate(found):
        if i in traffic:
            result.traffic.append(each)
        elif aimed[i] < min(2, shown[i] / 2) or not aimed[i] or (i in decks and is_ground(i)):
            result.background.append(each)
        else:
            result.faces.append(each)
    return result


def _photos_aimed(
    found: Sequence[Found], ties: Ties, cameras: Mapping[int, Camera], built: Array
) -> tuple[Array, Array]:
    """For each face, how many photos show it squarely, near their middle and in front; and how many show it at all."""
    owner, normals = np.full(len(ties.points), -1), np.zeros_like(ties.points)
    for i, each in enumerate(found):
        owner[each.members] = i
        normals[each.members] = each.face.normals(each.face.to_face(ties.points[each.members]))
    square = (unit(ties.viewpoint - ties.points[ties.point]) * normals[ties.point]).sum(axis=1) > _SQUARE_ON
    aimed, shown, range_m = np.zeros(len(found), int), np.zeros(len(found), int), ties.range_m
    for photo, rows in ties.rows_by_photo().items():
        lens, owners = cameras[photo].lens, owner[ties.point[rows]]
        central = (np.abs(ties.pixels[rows] / (lens.width, lens.height) - 0.5) < 0.33).all(axis=1)
        present = np.flatnonzero(np.bincount(owners + 1)[1:] >= _FEWEST_IN_PHOTO).tolist()
        ranges_m = [np.median(range_m[rows[owners == i]]) for i in present]
        for i, own_m in zip(present, ranges_m, strict=True):
            good = (owners == i) & central & square[rows] & built[rows]
            aimed[i] += good.sum() >= _FEWEST_IN_PHOTO and own_m < _BEHIND * min(ranges_m)
        shown[present] += 1
    return aimed, shown


def _stands_on(points: Array, deck: Array) -> bool:
    """Whether something of a vehicle's size rises from within the deck's outline, as no parapet or pylon does."""
    plan = points[:, :2] - points[:, :2].mean(axis=0)
    size_m = np.ptp(plan @ np.linalg.eigh(plan.T @ plan)[1], axis=0)
    if (size_m > _VEHICLE_SIZE_M).any():
        return False
    inside = shapely.multipoints(deck[:, :2]).convex_hull.buffer(-0.15)
    top = points[points[:, 2] >= np.quantile(points[:, 2], 0.8)]
    low_m, high_m = _VEHICLE_HEIGHT_M
    return bool(shapely.contains_xy(inside, *points[:, :2].mean(axis=0))) and low_m < _height_over(top, deck) < high_m


def _height_over(upper: Array, lower: Array, within_m: float = np.inf) -> float:
    """Where the two come closest in plan. NaN if that is not within the distance."""
    distance_m, nearest = KDTree(lower[:, :2]).query(upper[:, :2])
    close = distance_m <= min(np.quantile(distance_m, 0.2), within_m)
    return float(np.median(upper[close, 2] - lower[nearest[close], 2])) if close.any() else np.nan
