"""Finds the photos that show a crack as it is now drawn, and where in each it runs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.camera import Camera
from crackgis.geometry.samples import Samples, sample
from crackgis.records.crack import Crack
from crackgis.records.face import SurveyedFace, face_under
from crackgis.records.inspection import Inspection

_STEP_M = 0.01
_MOST_SLANTED = np.cos(np.radians(75))
_LEAST_SHOWN = 0.1  # of a crack
_IN_FRONT_M = 0.1  # another face hides a crack if it is so much nearer


@dataclass(frozen=True)
class View:
    photo: str
    lines_px: list[list[list[float]]]  # the stretches that it shows, in its stored pixels
    share: float | None = None  # of the crack's length
    gsd_mm: float | None = None


def views_of(inspection: Inspection, crack: Crack) -> list[View]:
    """Returns the photo that the crack was measured in, and then the others: those that show most and finest first."""
    samples, faces = sample([crack.lines], _STEP_M), inspection.faces
    under, normals = face_under(faces, samples.points), np.zeros((len(samples), 3))
    for n in np.unique(under[under >= 0]).tolist():
        normals[under == n] = faces[n].face.over(samples.points[under == n])[1]
    found = (_view(photo.name, photo.camera, samples, normals, faces) for photo in inspection.photos if photo.camera)
    views = sorted(filter(None, found), key=lambda view: (-round(view.share or 0, 1), view.gsd_mm))
    views.sort(key=lambda view: view.photo != crack.evidence.photo)
    # A close-up has no camera, and nor has any photo of a survey from before format 4.
    seen, posed = crack.evidence, {photo.name for photo in inspection.photos if photo.camera}
    if seen.photo and seen.photo_outline and seen.photo not in posed:
        views.insert(0, View(seen.photo, json.loads(seen.photo_outline), gsd_mm=seen.gsd_mm))
    return views


def _view(name: str, camera: Camera, samples: Samples, normals: Array, faces: Sequence[SurveyedFace]) -> View | None:
    to_camera = camera.centre - samples.points
    squareness = (unit(to_camera) * normals).sum(axis=1)
    if not (shown := squareness > _MOST_SLANTED).any():
        return None
    pixels = camera.project(samples.points)
    shown &= camera.inset_px(pixels) >= 0
    if shown.mean() >= _LEAST_SHOWN:
        shown[shown] = ~_hidden(camera.centre, samples.points[shown], faces)
    if shown.mean() < _LEAST_SHOWN:
        return None
    run = samples.runs(shown)
    lines = [line.round(1).tolist() for each in np.unique(run[shown]) if len(line := pixels[run == each]) > 1]
    gsd_mm = 1000 * np.median((to_camera[shown] @ -camera.axis) / squareness[shown]) / camera.lens.fx
    return View(name, lines, round(float(shown.mean()), 2), round(float(gsd_mm), 2)) if lines else None


def _hidden(centre: Array, points: Array, faces: Sequence[SurveyedFace]) -> Array:
    """Flags the points in front of which the camera sees a face."""
    rays, ranges_m, hidden = unit(points - centre), norm(points - centre), np.zeros(len(points), bool)
    for face in faces:
        uv = face.face.intersect(centre, rays)
        if len(rows := np.flatnonzero(~np.isnan(face.min_width_mm(uv)))):
            along_m = ((face.face.to_world(uv[rows]) - centre) * rays[rows]).sum(axis=1)
            hidden[rows] |= (along_m > 0) & (along_m < ranges_m[rows] - _IN_FRONT_M)
    return hidden
