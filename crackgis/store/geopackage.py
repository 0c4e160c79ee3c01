"""One of our GeoPackages during one transaction: which layers are ours, and their rows."""

import json
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import pyproj
import shapely

from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.geometry.frames import LocalFrame
from crackgis.geometry.samples import Bundle
from crackgis.store import migrations, schema
from crackgis.store.blobs import Blob, to_bundles, to_points, to_shapes
from crackgis.store.database import quoted, reading, writing
from crackgis.store.schema import FORMAT_VERSION, Layer
from crackgis.store.tables import crs_of, shape_of, start_geopackage, table_names
from crackgis.store.values import BadValue, typed

Columns = dict[str, Sequence[Any]]
Only = tuple[str, Collection[str]] | None  # a field and some of its values, which pick rows; None picks all


class Content(Enum):
    """What one of our files holds, as its layers, of which the first says its format."""

    SURVEY = (schema.SURVEY, *schema.SURVEY_LAYERS)
    HISTORY = (schema.SURVEYS, *schema.HISTORY_LAYERS)
    INDEX = (schema.ARCHIVE, *schema.INDEX_LAYERS)

    @property
    def heading(self) -> Layer:
        return self.value[0]

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.value[1:]


_WANTED = {
    Content.SURVEY: "not a survey from crackgis. Give the GeoPackage that `crackgis map` wrote.",
    Content.HISTORY: "not from crackgis track. Choose another name.",
    Content.INDEX: "not the index of a crackgis archive. Move it away, or choose another folder.",
}


@dataclass(frozen=True)
class Rows:
    """The rows of one layer, column by column."""

    where: str  # how a message names the layer
    fids: Sequence[int] = ()
    fields: Columns = field(default_factory=dict)  # ours, each of its own type
    user_fields: Columns = field(default_factory=dict)  # as SQLite keeps them
    user_types: Mapping[str, str] = field(default_factory=dict)
    blobs: Sequence[Blob] = ()
    crs: pyproj.CRS | None = None

    def __len__(self) -> int:
        return len(self.fids)

    def __getitem__(self, name: str) -> Sequence[Any]:
        return self.fields[name] if name in self.fields else [None] * len(self)

    def records(self, *names: str) -> Iterator[tuple[Any, ...]]:
        """Yields the named fields of each row."""
        return zip(*(self[name] for name in names), strict=True)

    def user_values(self) -> list[dict[str, Any]]:
        """Returns what each row has in the user's columns, without NULLs."""
        rows = zip(*self.user_fields.values(), strict=True) if self.user_fields else [()] * len(self)
        return [{n: v for n, v in zip(self.user_fields, row, strict=True) if v is not None} for row in rows]

    def shapes(self, frame: LocalFrame | None, crs: pyproj.CRS) -> Array:
        """Returns each geometry in the frame, or without one as it is stored. `crs` serves if the layer has none."""
        with self._explaining():
            shapes = to_shapes(self.blobs)
        if frame is None or not shapely.get_num_coordinates(shapes).any():
            return shapes
        return shapely.transform(shapely.force_3d(shapes), self._into(frame, crs), include_z=True)

    def bundles(self, frame: LocalFrame | None, crs: pyproj.CRS) -> list[Bundle]:
        with self._explaining():
            return to_bundles(to_shapes(self.blobs), self._into(frame, crs))

    def points(self, frame: LocalFrame, crs: pyproj.CRS) -> Array:
        with self._explaining():
            points = to_points(self.blobs)
        return self._into(frame, crs)(points) if len(points) else points

    def mistake(self, row: int, name: str, value: object, remedy: str) -> InputError:
        """Returns the error for one bad value."""
        which = f"crack {crack_id}" if (crack_id := self["crack_id"][row]) else f"the row with fid {self.fids[row]}"
        return InputError(f"{self.where}, {which} has the {name} '{str(value)[:80]}'. {remedy}")

    def _into(self, frame: LocalFrame | None, crs: pyproj.CRS) -> Callable[[Array], Array]:
        return partial(frame.from_map, crs=self.crs or crs) if frame else lambda points: points

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise InputError(
                f"{self.where}, a geometry cannot be used ({error}). Delete it, or draw it again."
            ) from None


@dataclass
class GeoPackage:
    path: Path  # that messages name, which for a draft is the file that it will replace
    database: sqlite3.Connection
    content: Content
    version: int
    own_layers: set[str]

    def has(self, layer: Layer) -> bool:
        """Says whether a layer is there and ours. One of the same name may be the user's own."""
        return layer.name in self.own_layers and shape_of(self.database, layer.name) is not None

    def read(
        self, layer: Layer, without: Collection[str] = (), where: Sequence[Any] = ("1",), raw: bool = False
    ) -> Rows:
        """Reads a layer, or no rows if it is not ours. `where` is a condition and its parameters.

        With `raw`, our own fields too are left as SQLite keeps them.
        """
        named = f"{self.path}: in {layer.name}"
        if layer.name not in self.own_layers or (shape := shape_of(self.database, layer.name)) is None:
            return Rows(named)
        theirs = migrations.user_columns(layer, shape.columns, self.version)
        present = {name.lower() for name in shape.columns if name not in theirs}
        ours = [name for name in layer.fields if name.lower() in present and name not in without]
        listed = ", ".join(
            [*map(quoted, [shape.fid, *ours, *theirs]), quoted(shape.geometry) if shape.geometry else "NULL"]
        )
        statement = f"SELECT {listed} FROM {quoted(layer.name)} WHERE {where[0]} ORDER BY {quoted(shape.fid)}"
        found = self.database.execute(statement, where[1:]).fetchall()
        fids, *columns, blobs = zip(*found, strict=True) if found else [()] * (len(ours) + len(theirs) + 2)
        rows = Rows(
            where=named,
            fids=fids,
            fields=dict(zip(ours, columns, strict=False)),
            user_fields=dict(zip(theirs.values(), columns[len(ours) :], strict=True)),
            user_types={new_name: shape.columns[name] for name, new_name in theirs.items()},
            blobs=blobs,
            crs=crs_of(self.database, shape.srs_id),
        )
        for name in () if raw else ours:
            try:
                rows.fields[name] = typed(rows.fields[name], layer.fields[name])
            except BadValue as bad:
                remedy = f"Make it a {layer.fields[name].value}, or empty it."
                raise rows.mistake(bad.row, name, bad.value, remedy) from None
        return rows

    def distinct(self, layer: Layer, name: str) -> list[Any]:
        """Returns the values that a field has, without NULL."""
        shape = shape_of(self.database, layer.name)
        if not self.has(layer) or shape is None or name not in layer.fields or name not in shape.columns:
            return []
        return [
            value
            for (value,) in self.database.execute(f"SELECT DISTINCT {name} FROM {layer.name} WHERE {name} NOTNULL")
        ]

    def checksum(self, crack_ids: Collection[str] | None = None) -> int:
        """Returns a sum over the rows of our layers that, within this process, changes whenever one of them does.

        The file's time would not do, since QGIS changes that when it only opens a layer. With `crack_ids`, the rows
        of all other cracks are left out.
        """
        total = 0
        for name in self.own_layers:
            if (shape := shape_of(self.database, name)) is None:
                continue
            columns = [f"length({quoted(c)})" if kind == "BLOB" else quoted(c) for c, kind in shape.columns.items()]
            listed = ", ".join([quoted(shape.fid), *columns, *([quoted(shape.geometry)] if shape.geometry else [])])
            in_bulk = name == schema.WIDTHS.name  # there are too many to fetch
            if in_bulk:
                listed = f"ifnull(sum({quoted(shape.fid)} + CAST(1e6 * ifnull(width_mm, 0) AS INTEGER)), 0)"
            where = condition(None if crack_ids is None or "crack_id" not in shape.columns else ("crack_id", crack_ids))
            rows = self.database.execute(f"SELECT {listed} FROM {quoted(name)} WHERE {where[0]}", where[1:])
            total += hash((name, *shape.columns)) + (rows.fetchone()[0] if in_bulk else sum(map(hash, rows)))
        return total

    def discard(self) -> None:
        """Takes back all that this transaction has written, so that the file stays as it was to the byte."""
        self.database.execute("ROLLBACK")
        self.database.execute("BEGIN")

    def upgrade(self) -> None:
        """Brings our tables to the present format, and gives back any field of ours that has been removed."""
        for layer in self.content.layers:
            if layer.name in self.own_layers and (shape := shape_of(self.database, layer.name)):
                migrations.upgrade(self.database, layer, shape.columns, self.version)
        self.version = FORMAT_VERSION

    def has_users_work(self, apart_from: Collection[Layer]) -> bool:
        """Says whether the user has a layer with rows, or a value in a column of their own on any other of ours."""
        listed = (
            "SELECT table_name FROM gpkg_contents WHERE lower(table_name) IN (SELECT lower(name) FROM sqlite_master)"
        )
        known = {*self.own_layers, schema.VIEW, schema.LAYER_STYLES.name} - {schema.UNPLACED_VALUES.name}
        tests = [(name, "1") for (name,) in self.database.execute(listed).fetchall() if name.lower() not in known]
        for layer in self.content.layers:
            if layer not in apart_from and self.has(layer) and (shape := shape_of(self.database, layer.name)):
                theirs = migrations.user_columns(layer, shape.columns, self.version)
                tests += [(layer.name, f"{quoted(name)} NOTNULL") for name in theirs]
        return any(
            self.database.execute(f"SELECT 1 FROM {quoted(table)} WHERE {test} LIMIT 1").fetchone()
            for table, test in tests
        )


def condition(only: Only) -> tuple[str, ...]:
    """Returns the SQL that picks some rows, followed by its parameters."""
    return ("1",) if only is None else (f"{only[0]} IN (SELECT value FROM json_each(?))", json.dumps([*only[1]]))


def content_of(path: Path) -> Content | None:
    """Says which of our files this is, or None if it is someone else's. One that cannot be read is an error."""
    with reading(path) as database:
        return _content(database)


@contextmanager
def opened(path: Path, content: Content) -> Iterator[GeoPackage]:
    """Opens one of our files to read it."""
    with reading(path) as database:
        yield _checked(path, database, content)


@contextmanager
def edited(path: Path, content: Content) -> Iterator[GeoPackage]:
    """Opens one of our files to change it in place, all at once or not at all."""
    with writing(path) as database:
        yield _checked(path, database, content)


@contextmanager
def drafted(draft: Path, path: Path, content: Content) -> Iterator[GeoPackage]:
    """Opens the draft of `path`, which is a copy of it or is not there yet. Whatever else it holds stays."""
    with writing(draft, draft=True) as database:
        start_geopackage(database)
        if _content(database) is None:
            yield GeoPackage(path, database, content, FORMAT_VERSION, set())
        else:
            yield _checked(path, database, content)


def read_layer(path: Path, name: str, frame: LocalFrame | None) -> list[dict[str, Any]]:
    """Returns the rows of a layer as they stand, each with its `geometry` in the frame, for scoring against a truth."""
    with opened(path, content_of(path) or Content.SURVEY) as package:
        layer = next(layer for layer in package.content.layers if layer.name == name)
        rows = package.read(layer)
    shapes = rows.shapes(frame, rows.crs) if rows.crs else [None] * len(rows)
    names = ["geometry", *layer.fields]
    return [
        dict(zip(names, (shape, *values), strict=True))
        for shape, values in zip(shapes, rows.records(*layer.fields), strict=True)
    ]


def _content(database: sqlite3.Connection) -> Content | None:
    if "gpkg_geometry_columns" not in table_names(database):
        return None
    for content in Content:
        shape = shape_of(database, content.heading.name)
        if shape and {"format_version", "fingerprint"} <= shape.columns.keys():
            return content
    return None


def _checked(path: Path, database: sqlite3.Connection, content: Content) -> GeoPackage:
    if _content(database) is not content:
        raise InputError(f"{path}: {_WANTED[content]}")
    heading = content.heading.name
    version = database.execute(f"SELECT CAST(max(format_version) AS INTEGER) FROM {heading}").fetchone()[0]
    if not version:
        raise InputError(f"{path}: its {heading} table has been emptied. Restore the file from a backup.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer crackgis. Upgrade crackgis, or choose another name.")
    if "own_layers" not in migrations.own_fields(content.heading, version):
        return GeoPackage(
            path, database, content, version, migrations.inferred_own_layers(database, content.layers, version)
        )
    (listed,) = database.execute(f"SELECT max(own_layers) FROM {heading}").fetchone()
    return GeoPackage(path, database, content, version, {heading, *(listed or "").split(",")} & table_names(database))
