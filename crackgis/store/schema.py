"""The layers and fields that crackgis writes. `docs/geopackage.md` and `docs/archives.md` say what each means."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

FORMAT_VERSION = 4
NOT_REJECTED = "lower(trim(review)) IS NOT 'rejected'"  # in SQL; a GIS lets a reviewer type it in any case
VIEW = "cracks_not_rejected"
STYLE_NAME = "crackgis"


class Kind(Enum):
    """How a field's values are read."""

    TEXT = "text"
    REAL = "number"
    INTEGER = "whole number"
    BOOLEAN = "true or false"
    DATE = "date"
    TYPED_DATE = "date as typed"  # it decides nothing, so any spelling is kept
    DATETIME = "time"
    BLOB = "picture"

    @property
    def sql(self) -> str:
        return {Kind.INTEGER: "MEDIUMINT", Kind.TYPED_DATE: "DATE"}.get(self, self.name)


TEXT, REAL, INTEGER, BOOLEAN, DATE, BLOB = Kind.TEXT, Kind.REAL, Kind.INTEGER, Kind.BOOLEAN, Kind.DATE, Kind.BLOB


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    geometry: str | None  # its GeoPackage type
    fields: Mapping[str, Kind]
    # The fields that say which row is which, so that a user's column stays with its row. Without any, its place does.
    key: tuple[str, ...] = ()
    optional: bool = False  # absent from a survey while it is empty
    heights: bool = True


_CRACK_FIELDS = {
    "crack_id": TEXT,
    "length_m": REAL,
    "width_mean_mm": REAL,
    "width_max_mm": REAL,
    "width_sigma_mm": REAL,
    "width_resolved": BOOLEAN,
    "appearance": TEXT,
    "scale_sigma_percent": REAL,
    "width_graded_mm": REAL,
    "severity": INTEGER,
    "severity_name": TEXT,
    "severity_label": TEXT,
    "borderline": BOOLEAN,
    "face_id": TEXT,
    "face": TEXT,
    "other_face_ids": TEXT,
    "type": TEXT,
    "angle_deg": REAL,
    "spacing_m": REAL,
    "origin": TEXT,
    "edited_in": TEXT,
    "confidence": REAL,
    "gsd_mm": REAL,
    "n_views": INTEGER,
    "photo": TEXT,
    "survey_date": DATE,
    "review": TEXT,
    "note": TEXT,
    "gauged_width_mm": REAL,
    "severity_override": INTEGER,
    "other_overrides": TEXT,
    "reviewer": TEXT,
    "review_date": Kind.TYPED_DATE,
    "chip": BLOB,
    "photo_outline": TEXT,
    "element": TEXT,
    "station_m": REAL,
    "offset_m": REAL,
    "as_saved": TEXT,
}
MEASURES = {
    "date": DATE,
    "length_m": REAL,
    "width_mean_mm": REAL,
    "width_max_mm": REAL,
    "width_sigma_mm": REAL,
    "severity": INTEGER,
}
_FORMAT_FIELDS = {"format_version": INTEGER, "fingerprint": TEXT, "own_layers": TEXT}

CRACKS = Layer("cracks", "MULTILINESTRING", _CRACK_FIELDS, key=("crack_id",))
OFF_STRUCTURE = Layer("off_structure", "MULTILINESTRING", _CRACK_FIELDS | {"widths_json": TEXT}, ("crack_id",), True)
SET_ASIDE = Layer("set_aside", "MULTILINESTRING", {"reason": TEXT, **OFF_STRUCTURE.fields}, ("crack_id",), True)
DEFECTS = Layer(
    "defects",
    "POLYGON",
    {"defect_id": TEXT, "kind": TEXT, "severity": INTEGER, "note": TEXT, "area_m2": REAL}
    | {"face_id": TEXT, "element": TEXT, "survey_date": DATE, "as_saved": TEXT},
    key=("defect_id",),
)
WIDTHS = Layer("widths", "POINT", {"crack_id": TEXT, "width_mm": REAL, "sigma_mm": REAL, "face_id": TEXT})
PHOTOS = Layer(
    "photos",
    "POINT",
    dict.fromkeys(("photo", "status", "reason", "pose_source"), TEXT)
    | dict.fromkeys(("yaw", "pitch", "roll", "range_m", "gsd_mm", "blur_px"), REAL)
    | {"camera": TEXT},
    key=("photo",),
)
FACES = Layer(
    "faces",
    "POLYGON",
    {
        "face_id": TEXT,
        "face": TEXT,
        "area_m2": REAL,
        "shape": TEXT,
        "frame": TEXT,
        "image": TEXT,
        "image_transform": TEXT,
        "thumbnail": BLOB,
        "thumbnail_transform": TEXT,
    },
)
COVERAGE = Layer(
    "coverage", "POLYGON", {"face_id": TEXT, "gsd_mm": REAL, "min_width_mm": REAL, "n_views": INTEGER, "area_m2": REAL}
)
SURVEY = Layer(
    "survey",
    None,
    {
        **_FORMAT_FIELDS,
        "product_version": TEXT,
        "model_version": TEXT,
        "options": TEXT,
        "source_digest": TEXT,
        "min_length_px": REAL,
        "standard": TEXT,
        "standard_toml": TEXT,
        "material": TEXT,
        "bridge_digest": TEXT,
        "bridge_drift": TEXT,
        "survey_date": DATE,
        "previous_date": DATE,
        "last_crack_number": INTEGER,
        "carried_ids": TEXT,
        "carried_defect_ids": TEXT,
        "horizontal_datum": TEXT,
        "height_datum": TEXT,
        "photo_folder": TEXT,
        "scale_source": TEXT,
        "scale_sigma_percent": REAL,
        "warnings": TEXT,
        "assessment_notes": TEXT,
    },
)
QUANTITIES = Layer(
    "quantities",
    None,
    {
        "element": TEXT,
        "material": TEXT,
        "state": TEXT,
        "severity": INTEGER,
        "quantity": REAL,
        "unit": TEXT,
        "cracks": INTEGER,
        "crack_length_m": REAL,
        "judged_severity": INTEGER,
    },
    key=("element", "state"),
)
PREVIOUS_QUANTITIES = Layer("previous_quantities", None, QUANTITIES.fields, QUANTITIES.key, optional=True)
JUDGED_STATES = Layer(
    "judged_states",
    None,
    {"element": TEXT, "severity": INTEGER, "scale": TEXT, "reason": TEXT},
    key=("element",),
    optional=True,
)
PARTICULARS = Layer(
    "particulars",
    None,
    dict.fromkeys(("structure_name", "structure_number", "client", "inspector", "weather"), TEXT)
    | {"temperature_c": REAL, "findings": TEXT, "recommendations": TEXT, "logo": BLOB},
    optional=True,
)
ELEVATIONS = Layer(
    "elevations",
    "MULTILINESTRING",
    {"crack_id": TEXT, "face_id": TEXT, "severity": INTEGER, "width_max_mm": REAL, "review": TEXT},
    key=("crack_id", "face_id"),
    optional=True,
    heights=False,
)
BRIDGE_AXIS = Layer("bridge_axis", "LINESTRING", {"start_station_m": REAL}, optional=True)
BRIDGE_ELEMENTS = Layer(
    "bridge_elements",
    "MULTIPOLYGON",
    {
        "element": TEXT,
        "face": TEXT,
        "z_min_m": REAL,
        "z_max_m": REAL,
        "material": TEXT,
        "unit": TEXT,
        "section_m": REAL,
        "element_number": TEXT,
    },
    key=("element",),
    optional=True,
)
CHANGES = Layer(
    "changes",
    "MULTILINESTRING",
    {
        "crack_id": TEXT,
        "change": TEXT,
        **{f"{when}_{name}": kind for name, kind in MEASURES.items() for when in ("old", "new")},
        "merged_ids": TEXT,
        "length_change_m": REAL,
        "length_lod_m": REAL,
        "length_rate_m_per_year": REAL,
        "width_change_mm": REAL,
        "width_lod_mm": REAL,
        "width_rate_mm_per_year": REAL,
        "new_crack_id": TEXT,
        "face": TEXT,
        "element": TEXT,
        "old_picture": BLOB,
        "new_picture": BLOB,
        "change_review": TEXT,
        "change_reviewer": TEXT,
        "change_review_date": Kind.TYPED_DATE,
    },
    key=("crack_id", "new_date"),
    optional=True,
)
WITHDRAWN_CHANGES = Layer(
    "withdrawn_changes", "MULTILINESTRING", {**CHANGES.fields, "stretch_json": TEXT}, CHANGES.key, optional=True
)
NEW_STRETCHES = Layer(
    "new_stretches",
    "MULTILINESTRING",
    {"crack_id": TEXT, "old_date": DATE, "new_date": DATE, "length_m": REAL},
    key=CHANGES.key,
    optional=True,
)
SURVEYS = Layer(
    "surveys",
    None,
    {
        "file": TEXT,
        "survey_date": DATE,
        "model_version": TEXT,
        "standard": TEXT,
        "registration_mm": REAL,
        "survey_fingerprint": TEXT,
        **_FORMAT_FIELDS,
    },
    key=("file",),
)
UNPLACED_VALUES = Layer(
    "unplaced_values", None, {"layer": TEXT, "row": TEXT, "field": TEXT, "value": TEXT, "bytes": BLOB}, optional=True
)
# QGIS's own table. It loses the style if any of these columns is missing.
LAYER_STYLES = Layer(
    "layer_styles",
    None,
    dict.fromkeys(("f_table_catalog", "f_table_schema", "f_table_name", "f_geometry_column"), TEXT)
    | {"styleName": TEXT, "styleQML": TEXT, "styleSLD": TEXT, "useAsDefault": BOOLEAN}
    | {"description": TEXT, "owner": TEXT, "ui": TEXT, "update_time": Kind.DATETIME},
)
CRACK_LAYERS = (CRACKS, OFF_STRUCTURE, SET_ASIDE)
SURVEY_LAYERS = (
    *(*CRACK_LAYERS, WIDTHS, PHOTOS, FACES, COVERAGE, SURVEY, QUANTITIES, ELEVATIONS, BRIDGE_AXIS, BRIDGE_ELEMENTS),
    *(DEFECTS, CHANGES, WITHDRAWN_CHANGES, NEW_STRETCHES, UNPLACED_VALUES),
    *(PREVIOUS_QUANTITIES, JUDGED_STATES, PARTICULARS),
)
HISTORY_LAYERS = (SURVEYS, CHANGES, WITHDRAWN_CHANGES, NEW_STRETCHES, UNPLACED_VALUES)

# An archive's index.
_NAMES = {"structure": TEXT, "survey": TEXT}
BOOKKEEPING = ("as_saved", "other_overrides", "camera")  # fields that mean nothing outside their own file
INDEX_SURVEYS = Layer(
    "surveys",
    "POLYGON",
    _NAMES
    | {"survey_date": DATE, "status": TEXT, "message": TEXT, "current": BOOLEAN, "photos": INTEGER, "searched_m2": REAL}
    | {"cracks": INTEGER, "length_m": REAL, "worst_severity": INTEGER, "worst_label": TEXT}
    | {"geopackage": TEXT, "growth": TEXT, "run_key": TEXT},
    key=("survey",),
    heights=False,
)
INDEX_CRACKS = Layer(
    "cracks",
    "MULTILINESTRING",
    _NAMES
    | {name: kind for name, kind in _CRACK_FIELDS.items() if name not in ("chip", "photo_outline", *BOOKKEEPING)},
    key=("structure", "crack_id"),
)
INDEX_FILES = Layer("files", None, {"path": TEXT, **_NAMES, "reason": TEXT, "identity": TEXT}, key=("path",))
PORTFOLIO = Layer(
    "portfolio",
    "POINT",
    {"rank": INTEGER, "name": TEXT, "structure_number": TEXT, "structure": TEXT, "condition": TEXT, "level": INTEGER}
    | {"worst_severity": INTEGER, "standard": TEXT, "survey_date": DATE, "surveys": INTEGER, "searched_m2": REAL}
    | {"cracks": INTEGER, "length_m": REAL, "worst_length_m": REAL, "widest_mm": REAL, "unreviewed": INTEGER}
    | {"defects": INTEGER, "defects_m2": REAL, "compared_with": DATE, "grown_cracks": INTEGER, "new_cracks": INTEGER}
    | {"growth_m_per_year": REAL, "message": TEXT, "geopackage": TEXT, "files_digest": TEXT},
    key=("structure",),
    heights=False,
)
# Each is rounded on its own, so that the states add up in both.
ELEMENT_FIGURES = ("total", "cs1", "cs2", "cs3", "cs4", "not_assessed")
PORTFOLIO_ELEMENTS = Layer(
    "portfolio_elements",
    None,
    _NAMES
    | {"element": TEXT, "element_number": TEXT, "unit": TEXT, **dict.fromkeys(ELEMENT_FIGURES, REAL)}
    | {"defect_codes": TEXT, "judged": REAL, "unit_us": TEXT}
    | {f"{name}_us": INTEGER for name in (*ELEMENT_FIGURES, "judged")},
    key=("structure", "survey", "element"),
)
PORTFOLIO_QUANTITIES = Layer(
    "portfolio_quantities", None, _NAMES | dict(QUANTITIES.fields), key=("structure", "survey", *QUANTITIES.key)
)
ARCHIVE = Layer("archive", None, _FORMAT_FIELDS)
INDEX_LAYERS = (
    *(PORTFOLIO, PORTFOLIO_ELEMENTS, PORTFOLIO_QUANTITIES),
    *(INDEX_SURVEYS, INDEX_CRACKS, INDEX_FILES, ARCHIVE, UNPLACED_VALUES),
)
