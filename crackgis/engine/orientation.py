"""The first pass over a flight: reduced photos to poses, the face and a plan of views."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crackgis.arrays import Array, connected_labels, shrunk
from crackgis.engine.job import Job
from crackgis.engine.tasks import task
from crackgis.errors import InputError, UnusableFile
from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.geometry.matching import FEW_PHOTOS, Features, Match, candidate_pairs, find_features, match
from crackgis.geometry.placement import Placement, place
from crackgis.geometry.priors import Priors, priors_from_tags
from crackgis.geometry.views import CELL_PX, ViewPlan, plan_views
from crackgis.inputs.pixels import decode
from crackgis.inputs.survey import nothing_usable
from crackgis.records import Photo
from crackgis.segmentation.structure import REDUCTION, structure_cells

_QUICK_SIDE_PX, _CAREFUL_SIDE_PX = 700, 1600
_FIRM_MATCHES = 40


@dataclass(frozen=True)
class Orientation:
    frame: LocalFrame
    tagged_centres: Array
    placement: Placement
    plan: ViewPlan


@dataclass(frozen=True)
class _Glance:
    features: Features
    thumbnail: Array
    built: Array  # the structure filter's flags


def orient(job: Job) -> Orientation:
    photos = list(job.inputs.photos.values())
    fix_crs = job.options.input_crs or WGS84
    if fix_crs.geodetic_crs is None:
        raise InputError("--input-crs: photos are tagged with latitude and longitude. Name their datum's CRS.")
    # Tags are degrees whichever of the datum's systems is named.
    fix_crs = fix_crs.geodetic_crs
    fixes = np.array([(photo.longitude, photo.latitude, photo.altitude) for photo in photos], float)
    frame = LocalFrame.around(fixes[len(fixes) // 2, :2], fix_crs)
    priors = priors_from_tags(photos, frame.from_map(fixes, fix_crs), job.options.distance)

    pairs = candidate_pairs(priors.centres, priors.rotations)
    # A handful of photos hold each other only weakly, so they need the most exact matches.
    side_px = _QUICK_SIDE_PX if len(photos) > FEW_PHOTOS else _CAREFUL_SIDE_PX
    glances, matches = _match(job, "Matching photos", photos, range(len(photos)), pairs, priors, side_px)
    damaged = {i: glance for i, glance in glances.items() if isinstance(glance, str)}
    thumbnails = {i: glance.thumbnail for i, glance in glances.items() if isinstance(glance, _Glance)}
    if not thumbnails:
        names = list(job.inputs.photos)
        raise nothing_usable([photos[0].path.parent], job.inputs.skipped | {names[i]: r for i, r in damaged.items()})

    # Look again, more closely, only where the quick look left the survey in pieces.
    usable = np.array(sorted(thumbnails))
    pairs = [
        (int(usable[i]), int(usable[j])) for i, j in candidate_pairs(priors.centres[usable], priors.rotations[usable])
    ]
    firm = [pair for pair, found in matches.items() if len(found.pixels) >= _FIRM_MATCHES]
    piece = connected_labels(len(photos), np.array(firm, int).reshape(-1, 2))
    pairs = [(i, j) for i, j in pairs if piece[i] != piece[j] and side_px < _CAREFUL_SIDE_PX]
    again = sorted({i for pair in pairs for i in pair})
    matches |= _match(job, "Matching again, more closely", photos, again, pairs, priors, _CAREFUL_SIDE_PX)[1]

    lenses = [photo.lens for photo in photos if photo.lens]
    placed = task(place, lenses, priors, matches, usable.tolist())
    built = {i: g.built for i, g in glances.items() if isinstance(g, _Glance) and not job.options.no_structure_filter}
    planned = task(lambda placement: plan_views(placement, thumbnails, built), after=[placed])
    placement, plan = job.workers.compute("Placing photos", [placed, planned])
    placement.left_out |= damaged
    return Orientation(frame, priors.centres, placement, plan)


def _match(
    job: Job,
    stage: str,
    photos: Sequence[Photo],
    indices: Sequence[int],
    pairs: Sequence[tuple[int, int]],
    priors: Priors,
    long_side_px: int,
) -> tuple[dict[int, _Glance | str], dict[tuple[int, int], Match]]:
    glances = {i: task(_glance, photos[i], long_side_px) for i in indices}
    matching = [
        task(
            _match_pair,
            (priors.rotations[i, :, 2], priors.rotations[j, :, 2]) if priors.has_angles[[i, j]].all() else None,
            after=[glances[i], glances[j]],
        )
        for i, j in pairs
    ]
    results = job.workers.compute(stage, [*glances.values(), *matching])
    found = {pair: result for pair, result in zip(pairs, results[len(glances) :], strict=True) if result}
    return dict(zip(glances, results, strict=False)), found


def _glance(photo: Photo, long_side_px: int) -> _Glance | str:
    """Features and a thumbnail, or why the photo cannot be decoded."""
    assert photo.lens is not None
    reduction = next(r for r in (8, 4, 2, 1) if r == 1 or max(photo.width, photo.height) / r >= 0.85 * long_side_px)
    try:
        rgb = decode(photo, reduction)
    except UnusableFile as error:
        return error.reason
    shrink = reduction / CELL_PX
    thumbnail = cv2.resize(rgb, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    built = structure_cells(shrunk(rgb, REDUCTION // reduction))
    return _Glance(find_features(rgb, photo.lens, long_side_px), thumbnail, built)


def _match_pair(ups: tuple[Array, Array] | None, first: _Glance | str, second: _Glance | str) -> Match | None:
    if isinstance(first, str) or isinstance(second, str):
        return None
    return match(first.features, second.features, ups)
