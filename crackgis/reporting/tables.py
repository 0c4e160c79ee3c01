"""Writes a layer as a table, for spreadsheets and the web."""

import csv
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyproj

from crackgis.geometry.arrays import Array
from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.geometry.samples import Bundle, moved
from crackgis.records.change import Change
from crackgis.records.inspection import Inspection
from crackgis.reporting.elements import element_columns
from crackgis.reporting.units import Units, converted
from crackgis.store import schema
from crackgis.store.change_rows import change_columns
from crackgis.store.crack_rows import crack_columns
from crackgis.store.defect_rows import defect_columns
from crackgis.store.geopackage import Columns
from crackgis.store.report_rows import quantity_columns
from crackgis.store.site_rows import photo_columns

TABLES = ("cracks", "changes", "defects", "quantities", "elements", "photos")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DEGREE_DIGITS, _METRE_DIGITS = 9, 3


@dataclass(frozen=True)
class Table:
    columns: Columns
    lines: Sequence[Bundle] | None = None  # in the world
    points: Array | None = None  # in the world: where each row is, or NaN
    geometry: str = "MultiLineString"  # what the lines make


def survey_table(inspection: Inspection, name: str, units: Units) -> Table:
    """Returns one of `TABLES`, without the cracks that do not count."""
    if name == "elements":
        return Table(element_columns(inspection, units))
    table = _metric_table(inspection, name)
    return replace(table, columns=converted(table.columns, units, frozenset(inspection.user_columns)))


def _metric_table(inspection: Inspection, name: str) -> Table:
    if name == "defects":
        defects = [defect for defect in inspection.defects if defect.face_id]
        columns = _exported(defect_columns(defects, inspection.standard), schema.DEFECTS)
        middles = np.reshape([defect.rings[0][1:].mean(axis=0) for defect in defects], (-1, 3))
        return Table(columns, [defect.rings for defect in defects], middles, "Polygon")
    if name == "changes":
        return change_table(inspection.changes)
    if name == "quantities":
        return Table(quantity_columns(inspection.quantities))
    if name == "photos":
        points = [np.full(3, np.nan) if photo.world is None else photo.world for photo in inspection.photos]
        return Table(_exported(photo_columns(inspection.photos), schema.PHOTOS), points=np.reshape(points, (-1, 3)))
    cracks = inspection.counted
    columns = _exported(crack_columns(cracks, inspection.standard), schema.CRACKS)
    for column, declared in inspection.user_columns.items():
        if not declared.upper().startswith("BLOB"):
            values = [crack.review.user_values.get(column) for crack in cracks]
            columns[column] = [each if each is None or declared != "BOOLEAN" else bool(each) for each in values]
    return table_of_lines(columns, [crack.lines for crack in cracks])


def change_table(changes: Sequence[Change]) -> Table:
    changes = [change for change in changes if not change.withdrawn]
    return table_of_lines(_exported(change_columns(changes), schema.CHANGES), [change.lines for change in changes])


def with_places(table: Table, frame: LocalFrame, crs: pyproj.CRS) -> Columns:
    """Returns the columns, followed by x, y and z in the file's coordinates if the rows have a place."""
    if table.points is None:
        return table.columns
    there = frame.to_map(table.points, crs) if len(table.points) else table.points
    xyz = there.round(_DEGREE_DIGITS if crs.is_geographic else _METRE_DIGITS).T.tolist()
    return table.columns | {
        name + "_map" * (name in table.columns): each for name, each in zip("xyz", xyz, strict=False)
    }


def write_csv(path: Path, columns: Columns, decimal_comma: bool) -> None:
    """Writes it with the byte-order mark by which Excel knows UTF-8."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            text = f"{value:.9f}".rstrip("0").rstrip(".") if np.isfinite(value) else ""
            return text.replace(".", ",") if decimal_comma else text
        if isinstance(value, str) and (value.lstrip(" ").startswith(_FORMULA_STARTS)):
            return "'" + value  # or a spreadsheet would run it
        return value

    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=";" if decimal_comma else ",")
        writer.writerows(map(cell, row) for row in (columns, *zip(*columns.values(), strict=True)))


def write_geojson(path: Path, table: Table, frame: LocalFrame) -> None:
    assert table.points is not None
    to_degrees = partial(frame.to_map, crs=WGS84)
    geometries: list[object]
    if table.lines is not None:
        bundles = moved(table.lines, lambda points: to_degrees(points).round(_DEGREE_DIGITS))
        geometries = [each and {"type": table.geometry, "coordinates": [a.tolist() for a in each]} for each in bundles]
    else:
        points = to_degrees(table.points).round(_DEGREE_DIGITS) if len(table.points) else table.points
        geometries = [np.isfinite(point).all() and {"type": "Point", "coordinates": point.tolist()} for point in points]
    features = [
        {"type": "Feature", "properties": dict(zip(table.columns, row, strict=True)), "geometry": geometry or None}
        for geometry, *row in zip(geometries, *table.columns.values(), strict=True)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    path.write_text(json.dumps(collection, ensure_ascii=False, default=str), "utf-8")


def _exported(columns: Columns, layer: schema.Layer) -> Columns:
    """Returns the columns in the layer's order, without its pictures and bookkeeping."""
    names = (name for name, kind in layer.fields.items() if kind is not schema.BLOB and name not in schema.BOOKKEEPING)
    return {name: columns[name] for name in names}


def table_of_lines(columns: Columns, lines: Sequence[Bundle]) -> Table:
    """Returns a table whose rows are each placed at the middle of their lines."""
    vertices = [np.concatenate(bundle) if bundle else np.full((1, 3), np.nan) for bundle in lines]
    return Table(columns, lines, np.reshape([each[len(each) // 2] for each in vertices], (-1, 3)))
