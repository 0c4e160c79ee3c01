"""`trace`: measures a crack that a reviewer has drawn, on its face's image."""

import base64
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from crackgis.assessment.draping import drawn_on
from crackgis.assessment.grading import assess
from crackgis.assessment.intake import crack_of
from crackgis.assessment.sizes import reshaped
from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import apply_affine
from crackgis.geometry.polylines import resample
from crackgis.measurement.course import CORRIDOR_PX, darkest_course
from crackgis.measurement.cracks import find_cracks
from crackgis.measurement.fusion import STRETCH_M
from crackgis.measurement.observation import NEIGHBOURS_PX, observe
from crackgis.measurement.skeleton import Skeleton
from crackgis.orthophoto.crops import crop, pixel_size_m
from crackgis.records.crack import NO_WIDTHS, Crack, Edit, Origin, ids_after
from crackgis.records.face import SurveyedFace, unrolled
from crackgis.records.inspection import Inspection
from crackgis.records.observation import MeasuredCrack
from crackgis.records.review import Review, ReviewState
from crackgis.store.blobs import to_multilines
from crackgis.store.crack_rows import crack_columns, width_columns
from crackgis.store.geopackage import Content, opened
from crackgis.store.surveys import read_site
from crackgis.store.syncing import onto_map

_MOST_PIXELS = 40_000_000
_MARGIN_PX = 5 * CORRIDOR_PX


def trace_drawn(survey: Path, face_id: str, points: str) -> dict[str, Any]:
    """Returns the crack's row of `cracks` with its geometry as WKT, its `widths`, and its line in the face's metres."""
    with opened(survey.resolve(), Content.SURVEY) as package:
        site = read_site(package)
    face = next((each for each in site.faces if each.face_id == face_id.upper()), None)
    try:
        uv = np.array(json.loads(points), float).reshape(-1, 2)
    except (ValueError, TypeError):
        uv = np.empty((0, 2))
    if face is None or len(uv) < 2 or not np.isfinite(uv).all():
        raise InputError(f"Give a face of {survey.name}, such as --face F1, and two or more --points as [[x, y], ...].")
    crack = drawn_crack(site, *drawn_on(site, face.face_id, uv))
    (crack,) = assess(replace(site, cracks=[crack])).cracks

    move = onto_map(site.frame, site.crs)
    row = {name: column[0] for name, column in crack_columns([crack], site.standard).items()}
    row |= {
        "geometry": to_multilines([crack.lines], move)[0].wkt,
        "chip": row["chip"] and base64.b64encode(row["chip"]).decode(),
    }
    columns, widths = width_columns([crack])
    columns["geometry"] = [shapely.Point(point).wkt for point in move(widths.points)] if len(widths) else []
    return {
        "row": row,
        "widths": [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)],
        "elevation": shapely.MultiLineString([unrolled(face.face, line) for line in crack.lines]).wkt,
    }


def drawn_crack(site: Inspection, face: SurveyedFace, uv: Array) -> Crack:
    """Returns the crack that runs near the points, with the next ID. If the image shows none, it is the line drawn."""
    crack = reshaped(Crack("", (), (face.face_id,)), (face.face.to_world(resample(uv, STRETCH_M)),), NO_WIDTHS)
    if measured := _measured(face, uv, (site.scale_sigma_percent or 0) / 100):
        crack = crack_of(measured, np.array([face.face_id], object), site.scale_sigma_percent is not None)
    name, review = next(ids_after(site.last_number)), Review(ReviewState.CONFIRMED)
    return replace(crack, crack_id=name, origin=Origin.MANUAL, edit=Edit.HERE, review=review)


def _measured(face: SurveyedFace, uv: Array, scale_sigma: float) -> MeasuredCrack | None:
    """Follows the crack that runs near the points, or returns None where the face's image shows none."""
    pixel_m = pixel_size_m(face.image_to_uv or face.thumbnail_to_uv)
    pixel_m = max(pixel_m, float(np.ptp(uv, axis=0).max()) / _MOST_PIXELS**0.5)
    margin_m = _MARGIN_PX * pixel_m
    if (picture := crop(face, np.array([uv.min(axis=0) - margin_m, uv.max(axis=0) + margin_m]), pixel_m)) is None:
        return None
    rgb, to_uv = np.ascontiguousarray(picture[0]), picture[1]
    if (course := darkest_course(rgb, apply_affine(~to_uv, uv) - 0.5)) is None:
        return None

    def lift(pixels: Array) -> tuple[Array, Array]:
        spots = apply_affine(to_uv, (pixels + NEIGHBOURS_PX).reshape(-1, 2) + 0.5)
        return np.zeros(len(pixels), int), face.face.to_world(spots).reshape(3, -1, 3)

    steps = np.arange(len(course))
    skeleton = Skeleton(course.astype(float), np.column_stack([steps[:-1], steps[1:]]), np.ones(len(course)))
    seen = observe("", rgb, skeleton, np.ones(len(course)), lift)
    return next(iter(find_cracks([replace(seen, scale_sigma=scale_sigma)])), None) if seen else None
