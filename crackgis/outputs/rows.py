"""A survey as the rows of each layer, with geometry in the survey's world frame."""

import json
import os
from pathlib import Path

import numpy as np
import shapely

from crackgis.assessment.severity import STANDARD, grade
from crackgis.outputs.schema import FACE_ID, FORMAT_VERSION, Row
from crackgis.records import Crack, PhotoRow, Picture, Survey


def survey_rows(survey: Survey, output: Path, provenance: Row) -> dict[str, list[Row]]:
    """`provenance` holds the `survey` table's versions, options and fingerprint."""
    cracks = sorted(survey.cracks, key=lambda crack: tuple(crack.widths_uv.mean(axis=0)))
    named = {crack_id(number): crack for number, crack in enumerate(cracks, 1)}
    datum = survey.frame.crs.datum
    return {
        "cracks": [_crack_row(name, crack, survey) for name, crack in named.items()],
        "widths": [
            {"geometry": point, "crack_id": name, "width_mm": width_mm}
            for name, crack in named.items()
            for point, width_mm in zip(
                shapely.points(survey.face.to_world(crack.widths_uv)), crack.widths_mm.round(3).tolist(), strict=True
            )
        ],
        "photos": [_photo_row(photo) for photo in sorted(survey.photos, key=lambda photo: photo.name)],
        "faces": [_face_row(survey, output)],
        "coverage": [
            {
                "geometry": _lifted(part.polygon_uv, survey),
                "face_id": FACE_ID,
                "gsd_mm": round(part.gsd_mm, 3),
                "min_width_mm": round(part.min_width_mm, 3),
                "n_views": part.n_views,
                "area_m2": part.polygon_uv.area,
            }
            for part in survey.coverage
        ],
        "survey": [
            {
                **provenance,
                "format_version": FORMAT_VERSION,
                "standard": STANDARD,
                "survey_date": survey.date,
                "horizontal_datum": datum.name if datum else None,
                "height_datum": survey.height_datum,
                "scale_source": survey.scale_source,
                "scale_sigma_percent": None if survey.scale_sigma is None else round(100 * survey.scale_sigma, 2),
                "warnings": "\n".join(survey.warnings),
            }
        ],
    }


def crack_id(number: int) -> str:
    return f"C{number:04}"


def _lifted(geometry_uv: shapely.Geometry, survey: Survey) -> shapely.Geometry:
    return shapely.transform(shapely.force_3d(geometry_uv), lambda uv: survey.face.to_world(uv[:, :2]), include_z=True)


def _crack_row(name: str, crack: Crack, survey: Survey) -> Row:
    # Graded as stored, so that a query on the width gives the same grade.
    width_max_mm, width_sigma_mm = round(crack.width_max_mm, 3), round(crack.width_sigma_mm, 3)
    graded = grade(width_max_mm, width_sigma_mm)
    lines = shapely.simplify([shapely.LineString(line) for line in crack.lines_uv], 5e-5 * crack.gsd_mm)
    return {
        "geometry": _lifted(shapely.multilinestrings(lines), survey),
        "crack_id": name,
        "length_m": round(crack.length_m, 4),
        "width_mean_mm": round(crack.width_mean_mm, 3),
        "width_max_mm": width_max_mm,
        "width_sigma_mm": width_sigma_mm,
        "width_resolved": crack.width_resolved,
        "severity": graded.severity,
        "severity_label": graded.label,
        "borderline": graded.borderline,
        "face_id": FACE_ID,
        "face": survey.face.kind,
        "origin": "model",
        "confidence": round(crack.confidence, 3),
        "gsd_mm": round(crack.gsd_mm, 3),
        "n_views": crack.n_views,
        "photo": crack.source,
        "survey_date": survey.date,
        "review": "unreviewed",
        "chip": crack.chip,
    }


def _photo_row(photo: PhotoRow) -> Row:
    numbers = dict(zip(("yaw", "pitch", "roll"), photo.angles, strict=True), range_m=photo.range_m, gsd_mm=photo.gsd_mm)
    return {
        "geometry": None if photo.world is None else shapely.Point(photo.world),
        "photo": photo.name,
        "status": "skipped" if photo.reason else "used",
        "reason": photo.reason,
        "pose_source": photo.pose_source,
        **{name: None if value is None else round(value, 3) for name, value in numbers.items()},
    }


def _face_row(survey: Survey, output: Path) -> Row:
    parts = [part.polygon_uv for part in survey.coverage]
    outline = shapely.union_all(parts, grid_size=1e-4)
    image = survey.image
    return {
        "geometry": _lifted(outline if outline.geom_type == "Polygon" else outline.convex_hull, survey),
        "face_id": FACE_ID,
        "face": survey.face.kind,
        "area_m2": float(np.sum(shapely.area(parts))),
        "shape": "plane",
        "frame": json.dumps({"crs": survey.frame.crs.to_wkt(), **survey.face.describe()}),
        "image": _relative(image.content, output.parent) if image and isinstance(image.content, Path) else None,
        "image_transform": _transform(image),
        "thumbnail": survey.thumbnail.content,
        "thumbnail_transform": _transform(survey.thumbnail),
    }


def _relative(path: Path, folder: Path) -> str:
    """Relative where it can be, so that the pair still finds each other after a move."""
    return Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()


def _transform(picture: Picture | None) -> str | None:
    return json.dumps(tuple(picture.corner_to_uv)[:6]) if picture else None
