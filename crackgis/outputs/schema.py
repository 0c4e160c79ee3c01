"""The GeoPackage's layers and fields, in fiona's terms. `docs/geopackage.md` says what each means."""

from typing import Any

FORMAT_VERSION = 2
REVIEWS = ("unreviewed", "confirmed", "rejected", "sealed")

Row = dict[str, Any]  # field values, with a GeoJSON-like or shapely geometry under "geometry"

LAYERS: dict[str, tuple[str, dict[str, str]]] = {
    "cracks": (
        "3D MultiLineString",
        {
            "crack_id": "str",
            "length_m": "float",
            "width_mean_mm": "float",
            "width_max_mm": "float",
            "width_sigma_mm": "float",
            "width_resolved": "bool",
            "scale_sigma_percent": "float",
            "severity": "int32",
            "severity_label": "str",
            "borderline": "bool",
            "face_id": "str",
            "face": "str",
            "other_face_ids": "str",
            "type": "str",
            "angle_deg": "float",
            "origin": "str",
            "confidence": "float",
            "gsd_mm": "float",
            "n_views": "int32",
            "photo": "str",
            "survey_date": "date",
            "review": "str",
            "chip": "bytes",
            "element": "str",
            "station_m": "float",
            "offset_m": "float",
        },
    ),
    "widths": ("3D Point", {"crack_id": "str", "width_mm": "float", "face_id": "str"}),
    "photos": (
        "3D Point",
        {
            "photo": "str",
            "status": "str",
            "reason": "str",
            "pose_source": "str",
            "yaw": "float",
            "pitch": "float",
            "roll": "float",
            "range_m": "float",
            "gsd_mm": "float",
            "blur_px": "float",
        },
    ),
    "faces": (
        "3D Polygon",
        {
            "face_id": "str",
            "face": "str",
            "area_m2": "float",
            "shape": "str",
            "frame": "str",
            "image": "str",
            "image_transform": "str",
            "thumbnail": "bytes",
            "thumbnail_transform": "str",
        },
    ),
    "coverage": (
        "3D Polygon",
        {"face_id": "str", "gsd_mm": "float", "min_width_mm": "float", "n_views": "int32", "area_m2": "float"},
    ),
    "survey": (
        "None",
        {
            "format_version": "int32",
            "product_version": "str",
            "model_version": "str",
            "options": "str",
            "fingerprint": "str",
            "standard": "str",
            "survey_date": "date",
            "horizontal_datum": "str",
            "height_datum": "str",
            "scale_source": "str",
            "scale_sigma_percent": "float",
            "warnings": "str",
        },
    ),
    # QGIS's own table. It loses the style if any of these columns is missing.
    "layer_styles": (
        "None",
        {
            "f_table_catalog": "str",
            "f_table_schema": "str",
            "f_table_name": "str",
            "f_geometry_column": "str",
            "styleName": "str",
            "styleQML": "str",
            "styleSLD": "str",
            "useAsDefault": "bool",
            "description": "str",
            "owner": "str",
            "ui": "str",
            "update_time": "datetime",
        },
    ),
}
