"""The requests that draw, describe and delete defects other than cracks."""

from dataclasses import replace

import shapely

from crackgis.assessment.defects import located, named
from crackgis.assessment.draping import drawn_on
from crackgis.errors import InputError
from crackgis.pipeline.editing.editor import Edited
from crackgis.pipeline.editing.request import Request
from crackgis.records.defect import Defect, DefectKind
from crackgis.records.face import lifted
from crackgis.records.inspection import Inspection


def draw_defect(inspection: Inspection, request: Request) -> Edited:
    face, uv = drawn_on(inspection, request.text("face"), request.points(3))
    outline = shapely.Polygon(uv)
    if not outline.is_valid:
        raise InputError("The outline crosses itself, or has no area. Click round the defect in one direction.")
    ring = shapely.get_coordinates(lifted(face.face, outline), include_z=True)
    drawn = _described(Defect("", DefectKind.OTHER, (ring,), face_id=face.face_id), inspection, request)
    *_, drawn = named([*inspection.defects, drawn], inspection.carried_defect_ids)
    (drawn,), _ = located(replace(inspection, defects=[drawn]))
    if drawn.area_m2 is None:
        raise InputError(f"The outline lies off face {face.face_id}. Draw it on that face's image.")
    words = f"Drew {drawn.defect_id}, of {drawn.area_m2:.3f} m²"
    return Edited(replace(inspection, defects=[*inspection.defects, drawn]), words, drawn.defect_id)


def describe_defect(inspection: Inspection, request: Request) -> Edited:
    """Sets whichever of a defect's kind, severity and note are given."""
    defect = _named(inspection, request)
    defects = [_described(each, inspection, request) if each is defect else each for each in inspection.defects]
    return Edited(replace(inspection, defects=defects), f"Changed {defect.defect_id}", defect.defect_id)


def delete_defect(inspection: Inspection, request: Request) -> Edited:
    defect = _named(inspection, request)
    defects = [each for each in inspection.defects if each is not defect]
    return Edited(replace(inspection, defects=defects), f"Deleted {defect.defect_id}", defect.defect_id)


def _named(inspection: Inspection, request: Request) -> Defect:
    name = request.needed("defect_id")
    for defect in inspection.defects:
        if defect.defect_id == name:
            return defect
    raise InputError(f"{inspection.path.name} has no defect {name} now. Choose another.")


def _described(defect: Defect, inspection: Inspection, request: Request) -> Defect:
    review, standard = defect.review, inspection.standard
    if "severity" in request:
        overrides = {scale: each for scale, each in review.overrides.items() if scale != standard.scale}
        if (severity := request.choice("severity", standard.table.labels, optional=True)) is not None:
            overrides[standard.scale] = severity
        review = replace(review, overrides=overrides)
    if "note" in request:
        review = replace(review, note=request.text("note"))
    kind = request.choice("kind", list(DefectKind)) if "kind" in request else defect.kind
    return replace(defect, kind=kind, review=review)
