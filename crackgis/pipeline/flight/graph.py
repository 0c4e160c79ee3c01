"""The graph of a flight.

    photos - orient - depth - faces - choose views - segment, trace, measure, lift - second views - fuse - images
             (`orientation.py`)                      (one task a photo)

Which tasks a step has depends on what the step before it found, so the graph is handed to Dask a step at a time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyproj

from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera
from crackgis.inputs.orthomosaic import Orthomosaic
from crackgis.measurement.dropping.reasons import DropList, DroppedTrace
from crackgis.pipeline.cache import RunCache
from crackgis.pipeline.close_ups.on_faces import with_close_ups
from crackgis.pipeline.dropped import account_for, listing_wanted
from crackgis.pipeline.flight import imagery
from crackgis.pipeline.flight.flight_check import check_flight
from crackgis.pipeline.flight.notes import flight_notes, scale_source
from crackgis.pipeline.flight.orientation import Orientation, orient
from crackgis.pipeline.flight.outcomes import photo_rows
from crackgis.pipeline.flight.pairing import Pairing
from crackgis.pipeline.flight.second_pass import Findings, Share, search_photo
from crackgis.pipeline.flight.second_views import on_the_faces
from crackgis.pipeline.job import Job
from crackgis.pipeline.search import conclude
from crackgis.pipeline.tasks import task
from crackgis.records.coverage import Coverage
from crackgis.records.observation import MeasuredCrack, Observation
from crackgis.records.survey import MappedFace, Picture, Survey
from crackgis.reporting.flight_check import Check
from crackgis.views.detectability import typical_blur_px
from crackgis.views.face_coverage import ViewQuality, face_coverage

_OUTLINE_STEP = 4  # of a crack's points, for its outline in its photo


@dataclass(frozen=True)
class _Searched:
    """What stays in memory of one photo's findings."""

    observations: list[Observation]
    qualities: dict[int, ViewQuality]  # by the face's number
    layer: imagery.Layer
    dropped: list[DroppedTrace]


def map_flight(job: Job, backdrop: Orthomosaic | None) -> Survey:
    """Maps a flight's photos, and drafts the images of its faces."""
    oriented, flight_check = job.cache.once("orientation", partial(_first_pass, job))
    if job.on_check and flight_check:
        job.on_check(flight_check)
    crs = job.options.crs or oriented.frame.utm()
    oriented.frame.check_output(crs)
    canvases = imagery.canvases(job, oriented.plans, oriented.frame, crs, backdrop)

    searched = _search_photos(job, oriented, canvases)
    observations = [seen for each in searched.values() for seen in each.observations]
    drops = DropList(listing_wanted(job.options), [trace for each in searched.values() for trace in each.dropped])
    observations = on_the_faces(observations, oriented, job, drops)
    cracks, coverages = _fuse(job, oriented, observations, drops, searched)
    repainted = imagery.move_seams(job, canvases, cracks)
    pictures = imagery.draw(job, canvases, {i: each.layer for i, each in searched.items()}, repainted)
    survey = _survey(job, oriented, crs, searched, cracks, coverages, pictures)
    survey = with_close_ups(job, survey, observations, oriented.misregistration_m)
    names = list(job.inputs.photos)
    cameras = {names[i]: camera for i, camera in oriented.exterior.cameras.items()}
    outlined = [c if c.outline_px else replace(c, outline_px=_in_photo(c, cameras[c.source])) for c in survey.cracks]
    return replace(survey, cracks=outlined)


def _first_pass(job: Job) -> tuple[Orientation, Check | None]:
    """Goes from reduced photos to a plan of views, and checks the flight if anyone is listening."""
    pairing = Pairing(list(job.inputs.photos.values()), job.workers, use_filter=not job.options.no_structure_filter)
    oriented = orient(job.inputs, job.options, pairing)
    return oriented, check_flight(job.inputs, job.options, pairing, oriented) if job.on_check else None


def _search_photos(job: Job, oriented: Orientation, canvases: Sequence[imagery.Canvas]) -> dict[int, _Searched]:
    """Searches each placed photo, unless an earlier run has."""
    photos, placed, steps = list(job.inputs.photos.items()), oriented.exterior.placed, {}
    # The longest go first, so that the workers end together.
    for i in sorted(placed, key=lambda i: -sum(view.searched_px for view in oriented.views_of(i).values())):
        (name, photo), views = photos[i], oriented.views_of(i)
        surfaces = {n: oriented.plans[n].surface.under(view.cells) for n, view in views.items()}
        grids = {n: canvases[n].grid for n in views}
        share = Share(name, photo, placed[i].camera, oriented.scale_sigma_of(i), views, surfaces, grids)
        steps[f"photo{i}"] = task(search_photo, share, job.options, listing_wanted(job.options), reads=[photo.path])
    searched = job.resume("Finding cracks", steps, _shelve)
    return {i: searched[f"photo{i}"] for i in placed}


def _shelve(cache: RunCache, step: str, found: Findings) -> _Searched:
    layer = imagery.shelve_patches(cache, f"patches-{step}", found.patches)
    return _Searched(found.observations, found.qualities, layer, found.dropped)


def _fuse(
    job: Job, oriented: Orientation, observations: list[Observation], drops: DropList, searched: Mapping[int, _Searched]
) -> tuple[list[MeasuredCrack], list[list[Coverage]]]:
    """Returns the cracks that the observations make up, and each face's coverage. It accounts for the rest."""
    covering = [
        task(face_coverage, plan, {i: each.qualities[n] for i, each in searched.items() if n in each.qualities})
        for n, plan in enumerate(oriented.plans)
    ]
    fusing = task(conclude, observations, drops, oriented.misregistration_m)
    (cracks, dropped), *coverages = job.workers.compute("Measuring", [fusing, *covering])
    account_for(dropped, oriented.frame, job.options)
    return cracks, coverages


def _survey(
    job: Job,
    oriented: Orientation,
    crs: pyproj.CRS,
    searched: Mapping[int, _Searched],
    cracks: list[MeasuredCrack],
    coverages: Sequence[list[Coverage]],
    pictures: Sequence[tuple[Picture | None, Picture]],
) -> Survey:
    """Gathers the steps' results into one record."""
    photos = list(job.inputs.photos.values())
    used = [photos[i] for i in oriented.exterior.placed]
    blurs_px = {
        i: blur_px
        for i, each in searched.items()
        if (blur_px := typical_blur_px(*(quality.blur_px for quality in each.qualities.values())))
    }
    datum = (
        "the RTK fix's (usually ellipsoidal)" if all(p.rtk == "fixed" for p in used) else "the photos' altitude tags"
    )
    if job.inputs.control:
        datum = "the control points'"
    elif not any(photo.has_fix for photo in used):
        datum = "the site grid's"
    return Survey(
        frame=oriented.frame,
        crs=crs,
        faces=[
            MappedFace(plan.surface.face, parts, image, thumbnail, plan.surface.outline_uv)
            for plan, parts, (image, thumbnail) in zip(oriented.plans, coverages, pictures, strict=True)
        ],
        cracks=cracks,
        photos=photo_rows(job.inputs, oriented, blurs_px),
        date=job.options.date or min((photo.taken.date() for photo in used if photo.taken), default=None),
        height_datum="the pose file's" if job.inputs.pose_file and not oriented.poses_fitted_to_fixes else datum,
        scale_source=scale_source(oriented, photos, job.options),
        scale_sigma=oriented.scale_sigma,
        photo_folder=job.inputs.root,
        warnings=[*job.inputs.notes, *flight_notes(oriented, photos, job.options, blurs_px)],
    )


def _in_photo(crack: MeasuredCrack, camera: Camera) -> list[Array]:
    """Returns the parts of a crack that a photo shows, in its pixels."""
    lines = (camera.project(np.vstack([line[:-1:_OUTLINE_STEP], line[-1]])) for line in crack.lines)
    return [shown for line in lines if len(shown := line[camera.inset_px(line) >= 0]) > 1]
