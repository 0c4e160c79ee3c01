"""Makes a layer hold the rows that it should, and leaves the user's own columns with the rows that they were on.

Rows are changed where they stand. So each keeps its fid, and a GIS that has the file open can go on editing it.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyproj
import shapely
from scipy.spatial import KDTree

from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.store.blobs import to_blobs
from crackgis.store.database import quoted
from crackgis.store.geopackage import Columns, Content, GeoPackage, Only, Rows, condition
from crackgis.store.schema import FORMAT_VERSION, UNPLACED_VALUES, WITHDRAWN_CHANGES, Layer
from crackgis.store.tables import FID, GEOMETRY, Shape, create_table, drop_table, record_change, shape_of, srs_id_of
from crackgis.store.values import stored

_METRE_DIGITS, _DEGREE_DIGITS = 7, 12  # coarser than a round trip's error, so a line that is saved again is the same
_SAME_PLACE_M = 1.0


@dataclass(frozen=True)
class NewRows:
    fields: Columns  # any that is left out is NULL
    shapes: Array | None = None  # in the file's coordinates
    # Cracks carry the user's values with them, since they are split, merged and moved between layers.
    fids: Sequence[int | None] | None = None
    user_values: Sequence[Mapping[str, Any]] = ()
    user_types: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(next(iter(self.fields.values()), ()))


def onto_map(frame: LocalFrame | None, crs: pyproj.CRS) -> Callable[[Array], Array]:
    """Returns the function that takes world points to a file's coordinates, or without a frame only rounds them."""

    def move(points: Array) -> Array:
        there = frame.to_map(points, crs) if frame else points
        plan = there[:, :2].round(_DEGREE_DIGITS if crs.is_geographic else _METRE_DIGITS)
        return np.column_stack([plan, there[:, 2:].round(_METRE_DIGITS)])

    return move


def write_layer(package: GeoPackage, layer: Layer, new: NewRows, crs: pyproj.CRS, only: Only = None) -> None:
    """Replaces a layer's rows, or `only` those that have one of some values in a field."""
    database, shape = package.database, shape_of(package.database, layer.name)
    if shape and layer.name not in package.own_layers:
        if len(new):
            raise InputError(
                f"{package.path} has a layer of yours called '{layer.name}', a name that crackgis uses. Rename it."
            )
        return
    if only is not None and not len(new) and not (shape and only[1]):
        return
    srs_id = srs_id_of(database, crs) if layer.geometry else None
    theirs = {name: kind for name, kind in (shape.columns if shape else {}).items() if not _is_field(layer, name)}
    # Rows that are known only by their place, and hold nothing of the user's, are quicker replaced than compared.
    afresh = only is None and not (layer.key or theirs or layer.geometry is None)
    old = Rows("") if afresh else package.read(layer, where=condition(only), raw=True)
    columns = {name: stored(new.fields.get(name, [None] * len(new)), kind) for name, kind in layer.fields.items()}
    if new.shapes is not None and srs_id is not None:
        columns[GEOMETRY] = to_blobs(new.shapes, srs_id)
    partners = _partners(layer, old, new, columns, crs)
    theirs |= {name: kind for name, kind in new.user_types.items() if name.lower() not in map(str.lower, theirs)}
    columns |= _user_columns(package, layer, old, new, columns, partners, theirs)

    optional = layer.optional and (package.content is Content.SURVEY or layer in (UNPLACED_VALUES, WITHDRAWN_CHANGES))
    needless = optional and not len(new) and only is None and (not theirs or new.fids is not None)
    if shape and (
        needless or afresh or (only is None and not _fits(shape, layer, srs_id)) or _lacks_required(shape, columns)
    ):
        drop_table(database, layer.name, shape)
        package.own_layers.discard(layer.name)
        shape, old, partners = None, Rows(""), [None] * len(new)
    if needless:
        return
    if shape is None:
        create_table(database, layer, srs_id, theirs)
        package.own_layers.add(layer.name)
    for name in theirs.keys() - (shape.columns if shape else theirs):
        database.execute(f"ALTER TABLE {quoted(layer.name)} ADD COLUMN {quoted(name)} {theirs[name]}")
    if _sync(package, layer.name, old, columns, partners):
        solid = new.shapes is not None and shapely.get_num_coordinates(new.shapes).any()
        record_change(
            database, layer.name, shapely.total_bounds(new.shapes).tolist() if solid else None, only is not None
        )


def fids_of(package: GeoPackage, layer: Layer, names: Sequence[str]) -> list[int | None]:
    """Returns the fid of a row whose key is each name, or None. No row is given twice."""
    (key,) = layer.key
    rows = package.read(layer, layer.fields.keys() - {key}, condition((key, names))) if names else Rows("")
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for name, fid in zip(rows[key], rows.fids, strict=True):
        waiting[name].append(fid)
    return [waiting[name].popleft() if waiting[name] else None for name in names]


def write_heading(package: GeoPackage, fields: Columns, crs: pyproj.CRS) -> None:
    """Writes the table that says what the file is. It comes last, since it lists the layers that are ours."""
    heading, count = package.content.heading, len(next(iter(fields.values())))
    listed = ",".join(sorted({*package.own_layers, heading.name}))
    write_layer(
        package,
        heading,
        NewRows({**fields, "format_version": [FORMAT_VERSION] * count, "own_layers": [listed] * count}),
        crs,
    )


def fits(package: GeoPackage, layer: Layer, crs: pyproj.CRS) -> bool:
    """Says whether a layer is as we write it, so that some of its rows can be replaced and the rest left."""
    shape = shape_of(package.database, layer.name)
    return (
        package.has(layer)
        and shape is not None
        and not shape.required
        and _fits(shape, layer, srs_id_of(package.database, crs))
    )


def _is_field(layer: Layer, column: str) -> bool:
    return column.lower() in map(str.lower, layer.fields)


def _fits(shape: Shape, layer: Layer, srs_id: int | None) -> bool:
    """GeoPandas, for one, writes a layer back with other types."""
    ours = {name: declared.upper() for name, declared in shape.columns.items() if _is_field(layer, name)}
    geometry = (GEOMETRY, layer.geometry, layer.heights, srs_id) if layer.geometry else (None, None, False, None)
    return (
        shape.fid == FID
        and (shape.geometry, shape.geometry_type, shape.heights, shape.srs_id) == geometry
        and ours == {name: kind.sql for name, kind in layer.fields.items()}
    )


def _lacks_required(shape: Shape, columns: Columns) -> bool:
    """Says whether a row has no value for a column that the user made NOT NULL, which then cannot stay so."""
    return any(None in columns[name] for name in shape.required if name in columns)


def _partners(layer: Layer, old: Rows, new: NewRows, columns: Columns, crs: pyproj.CRS) -> list[int | None]:
    """Returns, for each new row, the index of the old row that it is, if any."""
    partners: list[int | None] = [None] * len(new)
    if new.fids is not None:
        index = {fid: i for i, fid in enumerate(old.fids)}
        return [index.pop(fid, None) if fid is not None else None for fid in new.fids]
    if layer.key or new.shapes is None:
        waiting: dict[tuple[Any, ...], deque[int]] = defaultdict(deque)
        for i, key in enumerate(_keys(layer, old.fields, len(old))):
            waiting[key].append(i)
        return [waiting[key].popleft() if waiting[key] else None for key in _keys(layer, columns, len(new))]
    marked = [i for i, values in enumerate(old.user_values()) if values and old.blobs[i]]
    if marked and len(new):
        frame = LocalFrame.around(shapely.total_bounds(new.shapes)[:2], crs)
        theirs = _middles(old.shapes(None, crs)[marked], frame, old.crs or crs)
        ours = _middles(new.shapes, frame, crs)
        distances_m, nearest = KDTree(np.nan_to_num(ours, nan=1e12)).query(theirs, distance_upper_bound=_SAME_PLACE_M)
        for n in np.argsort(-distances_m)[np.isinf(distances_m).sum() :].tolist():  # the nearest is set last
            partners[nearest[n]] = marked[n]
    return partners


def _keys(layer: Layer, columns: Columns, count: int) -> list[tuple[Any, ...]]:
    parts = [[None] * count if name not in columns else columns[name] for name in layer.key]
    return [tuple(str(value) for value in row) for row in zip(*parts, strict=True)] if parts else [()] * count


def _middles(shapes: Array, frame: LocalFrame, crs: pyproj.CRS) -> Array:
    vertices, owner = shapely.get_coordinates(shapely.force_3d(shapes), include_z=True, return_index=True)
    low, high = np.full((2, len(shapes), 3), np.nan)
    np.fmin.at(low, owner, vertices)
    np.fmax.at(high, owner, vertices)
    return frame.from_map((low + high) / 2, crs)


def _user_columns(
    package: GeoPackage,
    layer: Layer,
    old: Rows,
    new: NewRows,
    columns: Columns,
    partners: Sequence[int | None],
    theirs: Collection[str],
) -> Columns:
    """Returns the user's columns for the new rows. A value whose row has gone is kept until such a row is back."""
    if not theirs:
        return {}
    values = new.user_values
    if new.fids is None:
        before, kept = old.user_values(), set(partners)
        waiting = _take_unplaced(package, layer) if layer.key else {}
        names = [", ".join(key) for key in _keys(layer, columns, len(new))]
        values = [waiting.pop(name, {}) if i is None else before[i] for i, name in zip(partners, names, strict=True)]
        for i, key in enumerate(_keys(layer, old.fields, len(old))):
            if i not in kept and before[i]:
                waiting[", ".join(key) or _described(old, i)] = before[i]
        _keep_unplaced(package, layer, waiting)
    by_lower = [{name.lower(): value for name, value in row.items()} for row in values]
    return {name: [row.get(name.lower()) for row in by_lower] for name in theirs}


def _described(rows: Rows, i: int) -> str:
    said = (f"{name} {column[i]}" for name, column in rows.fields.items() if isinstance(column[i], int | float | str))
    return ", ".join([f"fid {rows.fids[i]}", *(each[:40] for each in said)])


def _take_unplaced(package: GeoPackage, layer: Layer) -> dict[str, dict[str, Any]]:
    waiting: dict[str, dict[str, Any]] = defaultdict(dict)
    rows = package.read(UNPLACED_VALUES, where=("layer = ?", layer.name))
    for row, name, text, data in rows.records("row", "field", "value", "bytes"):
        waiting[row][name] = data if text is None else text  # its column makes a number of it again
    if len(rows):
        package.database.execute(f"DELETE FROM {UNPLACED_VALUES.name} WHERE layer = ?", [layer.name])
    return dict(waiting)


def _keep_unplaced(package: GeoPackage, layer: Layer, waiting: Mapping[str, Mapping[str, Any]]) -> None:
    earlier = package.read(UNPLACED_VALUES)
    rows = list(earlier.records(*UNPLACED_VALUES.fields)) + [
        (layer.name, row, name, *((None, value) if isinstance(value, bytes) else (str(value), None)))
        for row, values in waiting.items()
        for name, value in values.items()
    ]
    if layer is not UNPLACED_VALUES and (rows or package.has(UNPLACED_VALUES)):
        columns = dict(zip(UNPLACED_VALUES.fields, zip(*rows, strict=True), strict=False))
        write_layer(package, UNPLACED_VALUES, NewRows(dict(columns)), WGS84)


def _sync(package: GeoPackage, table: str, old: Rows, columns: Columns, partners: Sequence[int | None]) -> bool:
    """Deletes, updates and inserts what differs, and says whether anything did."""
    database, names = package.database, list(columns)
    stored_now = {**old.fields, **old.user_fields, GEOMETRY: old.blobs}
    before = list(zip(*(stored_now.get(name) or [None] * len(old) for name in names), strict=True))
    updates: dict[tuple[int, ...], list[list[Any]]] = defaultdict(list)
    inserts: list[tuple[Any, ...]] = []
    for partner, row in zip(partners, zip(*columns.values(), strict=True), strict=True):
        if partner is None:
            inserts.append(row)
        elif row != before[partner]:
            changed = tuple(n for n, (now, then) in enumerate(zip(row, before[partner], strict=True)) if now != then)
            updates[changed].append([*(row[n] for n in changed), old.fids[partner]])

    kept = set(partners)
    gone = [(fid,) for i, fid in enumerate(old.fids) if i not in kept]
    database.executemany(f"DELETE FROM {quoted(table)} WHERE {FID} = ?", gone)
    for changed, rows in updates.items():
        assignments = ", ".join(f"{quoted(names[n])} = ?" for n in changed)
        database.executemany(f"UPDATE {quoted(table)} SET {assignments} WHERE {FID} = ?", rows)
    listed, marks = ", ".join(map(quoted, names)), ", ".join("?" * len(names))
    database.executemany(f"INSERT INTO {quoted(table)} ({listed}) VALUES ({marks})", inserts)
    return bool(gone or updates or inserts)
