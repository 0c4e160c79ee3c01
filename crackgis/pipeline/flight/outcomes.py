"""What became of each photo of an oriented flight."""

from collections.abc import Mapping

import numpy as np

from crackgis.geometry.arrays import norm
from crackgis.geometry.camera import gimbal_from_rotation
from crackgis.inputs.survey import SurveyInputs
from crackgis.pipeline.flight.orientation import Orientation
from crackgis.records.survey import PhotoRow
from crackgis.surfaces.surface import cast


def photo_rows(inputs: SurveyInputs, oriented: Orientation, blurs_px: Mapping[int, float]) -> list[PhotoRow]:
    """Returns each file's row: its pose and pixel size if it was placed, or else the reason."""
    rows = [PhotoRow(name, reason) for name, reason in inputs.skipped.items()]
    exterior, ties = oriented.exterior, oriented.exterior.ties
    ties_by_photo = ties.rows_by_photo()
    for i, (name, photo) in enumerate(inputs.photos.items()):
        if not (placed := exterior.placed.get(i)):
            centre = oriented.tags.centres[i] if oriented.tags.has_fix[i] else None
            rows.append(PhotoRow(name, exterior.left_out[i], centre, "tags", (photo.yaw, photo.pitch, photo.roll)))
            continue
        camera, views = placed.camera, oriented.views_of(i)
        which, _, (range_m,) = cast([oriented.plans[n].surface for n in views], camera.centre, camera.axis[None])
        gsd_mm = list(views.values())[which[0]].gsd_mm if which[0] >= 0 else None
        if gsd_mm is None and i in ties_by_photo:  # its centre shows no face, so the nearest tie points serve
            local = (ties.points[ties.point[ties_by_photo[i]]] - camera.centre) @ camera.rotation.T
            range_m = np.median(local[np.argsort(norm(local[:, :2]) / local[:, 2])[:5], 2])
            gsd_mm = 1000 * float(range_m) / camera.lens.fx
        measures = (float(range_m) if gsd_mm else None), gsd_mm, blurs_px.get(i), camera
        rows.append(
            PhotoRow(name, None, camera.centre, placed.source, gimbal_from_rotation(camera.rotation), *measures)
        )
    return rows
