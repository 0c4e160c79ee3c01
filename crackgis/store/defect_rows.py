"""Defects as the rows of `defects`, and back."""

import json
from collections.abc import Sequence

import numpy as np
import shapely

from crackgis.assessment.standard import SEVERITIES
from crackgis.records.defect import Defect, DefectKind
from crackgis.records.inspection import Inspection
from crackgis.records.review import Review
from crackgis.records.standard import Standard
from crackgis.store.crack_rows import words
from crackgis.store.geopackage import Columns, GeoPackage
from crackgis.store.schema import DEFECTS
from crackgis.store.syncing import NewRows, onto_map, write_layer


def defect_columns(defects: Sequence[Defect], standard: Standard) -> Columns:
    """Returns the fields of `defects`."""
    names = ("defect_id", "kind", "area_m2", "face_id", "element", "survey_date")
    columns: Columns = {name: [getattr(defect, name) for defect in defects] for name in names}
    others = [{k: v for k, v in defect.review.overrides.items() if k != standard.scale} for defect in defects]
    return columns | {
        "severity": [defect.review.overrides.get(standard.scale) for defect in defects],
        "note": [defect.review.note for defect in defects],
        "as_saved": [json.dumps([own, defect.inherited]) for own, defect in zip(others, defects, strict=True)],
    }


def write_defects(package: GeoPackage, inspection: Inspection, fids: Sequence[int | None]) -> None:
    """Writes each defect into the row of its fid, or into a new one."""
    defects, move = inspection.defects, onto_map(inspection.frame, inspection.crs)
    shapes = [shapely.Polygon(move(d.rings[0]), list(map(move, d.rings[1:]))) if d.rings else None for d in defects]
    rows = NewRows(
        fields=defect_columns(defects, inspection.standard),
        shapes=np.array(shapes, object),
        fids=fids,
        user_values=[defect.review.user_values for defect in defects],
        user_types=inspection.defect_columns,
    )
    write_layer(package, DEFECTS, rows, inspection.crs)


def read_defects(package: GeoPackage, site: Inspection) -> tuple[list[Defect], dict[str, str]]:
    """Returns the defects, and the user's columns. Each polygon of a row that has several is a defect of its own."""
    rows, defects, scale = package.read(DEFECTS), [], site.standard.scale
    kinds, shapes, user_values = (
        words(rows, "kind", DefectKind, DefectKind.OTHER),
        rows.shapes(site.frame, site.crs),
        rows.user_values(),
    )
    listed = rows.records("defect_id", "severity", "note", "survey_date", "face_id", "as_saved")
    for i, (name, severity, note, day, face_id, as_saved) in enumerate(listed):
        if severity is not None and severity not in SEVERITIES:
            raise rows.mistake(i, "severity", severity, f"Give one of the standard's: {scale}.")
        try:
            others, inherited = json.loads(as_saved or "[{}, null]")
            overrides = dict(others) | ({} if severity is None else {scale: severity})
        except (ValueError, TypeError):
            raise rows.mistake(
                i, "as_saved", as_saved, "It is kept by crackgis: undo the change, or empty it."
            ) from None
        review = Review(note=note or None, overrides=overrides, user_values=user_values[i])
        for polygon in list(shapely.get_parts(shapes[i])) or [None]:
            rings = tuple(shapely.get_coordinates(ring, include_z=True) for ring in shapely.get_rings(polygon))
            defects.append(Defect(name or "", kinds[i], rings, review, day, inherited, rows.fids[i], face_id))
    return defects, dict(rows.user_types)
