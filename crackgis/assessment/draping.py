"""Puts lines on the faces: the heights of vertices that were drawn on a map, and the faces that a line lies on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.geometry.face import UP
from crackgis.geometry.polylines import stations
from crackgis.geometry.samples import flatten, sample
from crackgis.records.crack import Crack, Origin
from crackgis.records.face import SurveyedFace, face_under
from crackgis.records.inspection import Inspection

_STEP_M = 0.02
_MOSTLY_ON = 0.5  # of what is drawn on a face
_PROBES = 20  # between two clicks


def with_heights(inspection: Inspection) -> list[Crack]:
    """Returns the cracks with a height at every vertex. A GIS gives a new vertex none, or 0."""
    cracks, faces = list(inspection.cracks), inspection.faces
    at_zero = not any(face.face.origin[2] for face in faces)
    vertices, line, crack_of_line = flatten([crack.lines for crack in cracks])
    lacking = np.isnan(vertices[:, 2]) | ((vertices[:, 2] == 0) & (not at_zero))
    for i in np.unique(crack_of_line[line[lacking]]).tolist():
        lines = tuple(draped(each, next(iter(cracks[i].face_ids), None), faces) for each in cracks[i].lines)
        if cracks[i].origin is Origin.MODEL and np.isnan(np.concatenate(lines)).any():
            raise InputError(
                f"{inspection.path}: crack {cracks[i].crack_id} has lost its heights, without which a crack on a wall "
                "has no length. Undo that edit, and save the layer with its Z values."
            )
        cracks[i] = replace(cracks[i], lines=tuple(map(np.nan_to_num, lines)))
    return cracks


def drawn_on(inspection: Inspection, face_id: str | None, points: Array) -> tuple[SurveyedFace, Array]:
    """Returns the face on which points were clicked, and their (u, v).

    They are in the file's coordinates for a face that is drawn in plan, and else on the face's own image. Without a
    `face_id` they were clicked on the map, and the face is the highest deck that holds most of them.
    """

    def share_on(face: SurveyedFace) -> float:
        return float(1 - np.isnan(face.min_width_mm(on_face(inspection, face, spread))).mean())

    spread = np.linspace(points[:-1], points[1:], _PROBES).reshape(-1, 2) if len(points) > 1 else points
    faces = [f for f in inspection.faces if (f.face_id == face_id if face_id else f.face.drawn_in_plan)]
    face = max(faces, key=lambda each: (round(share_on(each), 1), each.face.origin[2]), default=None)
    if face is None or share_on(face) < _MOSTLY_ON:
        raise InputError(
            f"That lies off face {face_id}. Draw it on that face's image."
            if face_id
            else "That lies on no deck. Walls and soffits are drawn on in their own window."
        )
    return face, on_face(inspection, face, points)


def on_face(inspection: Inspection, face: SurveyedFace, points: Array) -> Array:
    """Returns the (u, v) of points that were clicked on a face, as `drawn_on` describes them."""
    if not face.face.drawn_in_plan:
        return points
    return face.face.intersect(np.pad(inspection.frame.from_map(points, inspection.crs), ((0, 0), (0, 1))), -UP)


def onto_faces(crack: Crack, faces: Sequence[SurveyedFace]) -> Crack:
    """Returns the crack with the IDs of the faces that it lies on, or with none if it lies on no face."""
    names, points = np.array([*(face.face_id for face in faces), None], object), sample([crack.lines], _STEP_M).points
    under = face_under(faces, np.concatenate([points, crack.widths.points]))
    counts = np.bincount(under[: len(points)] + 1, minlength=len(faces) + 1)[1:]
    found = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return replace(
        crack, face_ids=tuple(names[found]), widths=replace(crack.widths, face_id=names[under[len(points) :]])
    )


def draped(line: Array, face_id: str | None, faces: Sequence[SurveyedFace]) -> Array:
    """Fills in a line's missing heights from its face, its other vertices or the deck, or else with NaN."""
    at_zero = not any(face.face.origin[2] for face in faces)
    known, solid = np.isfinite(line[:, 2]) & ((line[:, 2] != 0) | at_zero), line.copy()
    if known.all():
        return line
    level = [face for face in faces if face.kind != "wall" and face.face.radius_m is None]
    own = [face for face in level if face.face_id == face_id]
    if known.any() and not own:
        along_m = stations(line[:, :2])
        solid[:, 2] = np.interp(along_m, along_m[known], line[known, 2])
        return solid
    solid[~known, 2] = np.nan
    on_wall = any(face.face_id == face_id for face in faces) and not own
    if under := own or ([] if on_wall else [face for face in level if face.kind == "deck"] or level):
        plan = shapely.multipoints(line[:, :2])
        face = min(under, key=lambda each: (each.outline.distance(plan), -each.face.origin[2]))
        uv = face.face.intersect(np.nan_to_num(solid[~known]), -UP if face.kind == "deck" else UP)
        solid[~known] = face.face.to_world(uv)
    return solid
