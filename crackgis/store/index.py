"""Reads and writes the index of an archive. Its geometry is in WGS 84."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.records.crack import Crack
from crackgis.records.portfolio import StructureCondition, ranked
from crackgis.records.standard import Standard
from crackgis.store.blobs import to_multilines
from crackgis.store.crack_rows import crack_columns
from crackgis.store.geopackage import Columns, Content, GeoPackage, Rows, opened
from crackgis.store.schema import (
    ARCHIVE,
    INDEX_CRACKS,
    INDEX_FILES,
    INDEX_SURVEYS,
    PORTFOLIO,
    PORTFOLIO_ELEMENTS,
    PORTFOLIO_QUANTITIES,
    Layer,
)
from crackgis.store.styles import index_styles, portfolio_styles, write_styles
from crackgis.store.syncing import NewRows, fits, onto_map, write_heading, write_layer

FINISHED = "finished"  # in place of a run key: the archive lists this survey, but did not write it

Row = dict[str, Any]


@dataclass(frozen=True)
class IndexedSurvey:
    """A row of `surveys`. The fields have the names of their columns."""

    footprint: shapely.Geometry
    structure: str
    survey: str
    survey_date: date | None
    status: str
    message: str | None
    photos: int
    geopackage: str | None
    growth: str | None
    run_key: str | None
    current: bool = False
    searched_m2: float | None = None
    cracks: int | None = None
    length_m: float | None = None
    worst_severity: int | None = None
    worst_label: str | None = None


@dataclass(frozen=True)
class IndexedFile:
    """A row of `files`."""

    path: str
    structure: str | None
    survey: str | None
    reason: str | None
    identity: str | None  # by which it is known wherever it is moved to


@dataclass(frozen=True)
class IndexedCracks:
    """The cracks that one survey gives the index, with their lines in degrees."""

    survey: str
    standard: Standard
    cracks: Sequence[Crack]


@dataclass(frozen=True)
class IndexedStructure:
    """All that the index holds of one structure."""

    condition: StructureCondition
    surveys: Sequence[IndexedSurvey]
    cracks: Sequence[IndexedCracks] | None = None  # None leaves its cracks and quantities as the index has them
    elements: Sequence[Row] = field(default_factory=list)
    quantities: Sequence[Row] = field(default_factory=list)


@dataclass(frozen=True)
class LastRun:
    """What an index remembers of the run that wrote it."""

    fingerprint: str | None = None
    surveys: Sequence[IndexedSurvey] = ()
    files: Sequence[IndexedFile] = ()  # those that were in a survey

    @cached_property
    def keys(self) -> dict[str, str | None]:
        """The run key of each survey whose GeoPackage the archive wrote, or None where it then failed."""
        return {each.survey: each.run_key for each in self.surveys if each.geopackage and each.run_key != FINISHED}


def read_last_run(path: Path) -> LastRun:
    with opened(path, Content.INDEX) as package:
        files = package.read(INDEX_FILES, where=("survey NOTNULL",)).records(
            *(each.name for each in fields(IndexedFile))
        )
        return LastRun(_fingerprint(package), read_surveys(package), [IndexedFile(*row) for row in files])


def read_surveys(package: GeoPackage) -> list[IndexedSurvey]:
    return [IndexedSurvey(shape, **row) for shape, row in _features(package, INDEX_SURVEYS)]


def read_conditions(package: GeoPackage) -> list[StructureCondition]:
    """Returns the structures in the order of their ranks. An index from before format 4 has none."""
    return ranked(StructureCondition(shape, **row) for shape, row in _features(package, PORTFOLIO))


def read_cracks_of(package: GeoPackage, structure: str) -> Rows:
    return package.read(INDEX_CRACKS, where=("structure = ?", structure))


def write_index(
    package: GeoPackage,
    structures: Iterable[IndexedStructure],
    files: Sequence[IndexedFile],
    fingerprint: str,
    standard: Standard,
) -> None:
    """Writes a whole index, and styles its cracks by the standard."""
    package.upgrade()
    write_layer(package, INDEX_FILES, NewRows(_columns(files, INDEX_FILES)), WGS84)
    write_structures(package, structures, fingerprint)
    write_styles(package, index_styles(standard))


def write_structures(package: GeoPackage, structures: Iterable[IndexedStructure], fingerprint: str | None) -> None:
    """Writes the cracks a structure at a time, so that memory does not grow with the archive.

    Without a fingerprint, the next run of the archive writes its index afresh.
    """
    package.upgrade()
    for layer in (INDEX_CRACKS, PORTFOLIO_ELEMENTS, PORTFOLIO_QUANTITIES):
        _make_fit(package, layer)
    gone = {name for layer in (INDEX_CRACKS, PORTFOLIO) for name in package.distinct(layer, "structure")}
    surveys: list[IndexedSurvey] = []
    conditions = []
    for structure in structures:
        if structure.cracks is not None:
            name = structure.condition.structure
            _write_cracks(package, [name], structure.cracks)
            _write_quantities(package, [name], structure.elements, structure.quantities)
        surveys += structure.surveys
        conditions.append(structure.condition)
        gone.discard(structure.condition.structure)
    _write_cracks(package, gone, [])
    _write_quantities(package, gone, [], [])
    footprints = np.array([survey.footprint for survey in surveys], object)
    write_layer(package, INDEX_SURVEYS, NewRows(_columns(surveys, INDEX_SURVEYS), footprints), WGS84)
    conditions = ranked(conditions)
    places = np.array([None if each.place is None or each.place.is_empty else each.place for each in conditions])
    write_layer(package, PORTFOLIO, NewRows(_columns(conditions, PORTFOLIO), places), WGS84)
    write_heading(package, {"fingerprint": [fingerprint]}, WGS84)
    write_styles(package, portfolio_styles(conditions))


def rows_of(columns: Columns) -> list[Row]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _fingerprint(package: GeoPackage) -> str | None:
    return package.read(ARCHIVE)["fingerprint"][-1]


def _features(package: GeoPackage, layer: Layer) -> list[tuple[shapely.Geometry, Row]]:
    rows = package.read(layer)
    shapes = [shapely.Point() if shape is None else shape for shape in rows.shapes(None, WGS84)] if len(rows) else []
    return list(zip(shapes, rows_of({name: rows[name] for name in layer.fields}), strict=True))


def _columns(rows: Sequence[object], layer: Layer) -> Columns:
    return {name: [getattr(row, name) for row in rows] for name in layer.fields}


def _make_fit(package: GeoPackage, layer: Layer) -> None:
    """Creates a layer, or rewrites one that another program has saved in its own way, so that parts can be replaced."""
    if not fits(package, layer, WGS84):
        rows = package.read(layer)
        shapes = rows.shapes(LocalFrame(WGS84), WGS84) if layer.geometry and len(rows) else np.empty(0, object)
        columns: Columns = {name: rows[name] for name in layer.fields}
        write_layer(package, layer, NewRows(columns, shapes if layer.geometry else None), WGS84)
    if package.has(layer):
        package.database.execute(f"CREATE INDEX IF NOT EXISTS {layer.name}_by_structure ON {layer.name} (structure)")


def _write_cracks(package: GeoPackage, structures: Collection[str], parts: Sequence[IndexedCracks]) -> None:
    each_part = [
        crack_columns(part.cracks, part.standard) | {"survey": [part.survey] * len(part.cracks)} for part in parts
    ]
    columns: Columns = {
        name: [value for own in each_part for value in own[name]] for name in INDEX_CRACKS.fields if name != "structure"
    }
    columns["structure"] = [*structures][:1] * len(columns["survey"])
    shapes = to_multilines([crack.lines for part in parts for crack in part.cracks], onto_map(None, WGS84))
    write_layer(package, INDEX_CRACKS, NewRows(columns, shapes), WGS84, only=("structure", structures))


def _write_quantities(
    package: GeoPackage, structures: Collection[str], elements: Sequence[Row], quantities: Sequence[Row]
) -> None:
    for layer, rows in ((PORTFOLIO_ELEMENTS, elements), (PORTFOLIO_QUANTITIES, quantities)):
        columns: Columns = {name: [row.get(name) for row in rows] for name in layer.fields}
        write_layer(package, layer, NewRows(columns), WGS84, only=("structure", structures))
