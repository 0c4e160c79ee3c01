"""Makes an archive's index, and brings it up to date with the reviews of its surveys."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date as Date
from pathlib import Path

import shapely

from crackgis.files import as_text, publish, relative
from crackgis.pipeline.archive.catalogue import Item
from crackgis.pipeline.archive.conditions import condition_without_files, files_digest, indexed_structure
from crackgis.pipeline.archive.current import MARGIN_DEG
from crackgis.pipeline.archive.plan import Planned
from crackgis.pipeline.cache import digest, file_facts, with_side_files
from crackgis.pipeline.drafts import held
from crackgis.records.portfolio import StructureCondition
from crackgis.records.standard import Standard
from crackgis.reporting.summary import NOTHING_SEARCHED
from crackgis.store import index as store
from crackgis.store.database import copy_database, refuse_if_open
from crackgis.store.geopackage import Content, GeoPackage, drafted, edited, opened
from crackgis.store.index import IndexedFile, IndexedStructure, IndexedSurvey, LastRun
from crackgis.store.schema import FORMAT_VERSION

INDEX_NAME = "index.gpkg"


@dataclass
class Entry:
    """One survey of an archive, and how it fared."""

    plan: Planned
    output: Path
    date: Date | None
    photos: int
    outline: shapely.Geometry  # round its inputs, in WGS 84
    status: str = "planned"  # or `done` or `failed`
    message: str | None = None
    unchanged: bool = False  # an earlier run had done it
    growth: Path | None = None
    key: str | None = None  # of all that it was mapped from


def read_index(path: Path) -> LastRun:
    return store.read_last_run(path) if path.exists() else LastRun()


def write_index(
    path: Path,
    draft: Path,
    structures: Sequence[Sequence[Entry]],
    last_run: LastRun,
    items: Mapping[Path, Item],
    left_out: Mapping[str, str],
    standard: Standard,
) -> dict[str, IndexedSurvey]:
    """Writes the index unless it is up to date, and returns its row for each survey. The user's own layers stay."""
    entries, folder = [entry for visits in structures for entry in visits], path.parent
    files = [
        IndexedFile(
            as_text(file), entry.plan.structure, entry.plan.name, None, file in items and items[file].identity or None
        )
        for entry in entries
        for file in entry.plan.inputs
    ]
    files += [IndexedFile(as_text(file), None, None, as_text(reason), None) for file, reason in left_out.items()]
    facts = [[e.plan.name, e.key, e.message, str(e.growth), file_facts(with_side_files([e.output]))] for e in entries]
    fingerprint = digest([FORMAT_VERSION, facts, [[file.path, file.structure, file.reason] for file in files]])
    if last_run.fingerprint != fingerprint:
        refuse_if_open(path)
        if path.exists():
            copy_database(path, draft)
        listed = ([_listed(entry, folder, last_run) for entry in visits] for visits in structures)
        with drafted(draft, path, Content.INDEX) as package:
            indexed = (indexed_structure(rows, folder) for rows in listed)
            store.write_index(package, indexed, files, fingerprint, standard)
        refuse_if_open(path)
        publish(draft, path)
        last_run = read_index(path)
    return {survey.survey: survey for survey in last_run.surveys}


def refresh_index(path: Path) -> list[StructureCondition]:
    """Brings the latest reviews into an index, in place and without the photos, and returns its structures."""
    with held(path), edited(path, Content.INDEX) as package:
        _refresh(package)
        return store.read_conditions(package)


@contextmanager
def current_index(path: Path) -> Iterator[GeoPackage]:
    """Opens an index of any released format as `refresh_index` would leave it, and leaves its file as it is."""
    with opened(path, Content.INDEX) as package:
        stored = {each.structure: each.files_digest for each in store.read_conditions(package)}
        if all(stored.get(name) == files_digest(rows, path.parent) for name, rows in _by_structure(package).items()):
            yield package
            return
    with tempfile.TemporaryDirectory() as folder:
        copy_database(path, copy := Path(folder) / INDEX_NAME)
        with drafted(copy, path, Content.INDEX) as package:
            _refresh(package)
            yield package


def _refresh(package: GeoPackage) -> None:
    folder, stored = package.path.parent, {each.structure: each for each in store.read_conditions(package)}

    def structure(name: str, rows: list[IndexedSurvey]) -> IndexedStructure:
        if name in stored and stored[name].files_digest == files_digest(rows, folder):
            return IndexedStructure(stored[name], rows)
        listed = [_as_listed(row) for row in rows]
        if all((folder / str(row.geopackage)).is_file() for row in listed if row.status == "done"):
            return indexed_structure(listed, folder)
        # The index may have been sent on without its surveys, and then stands as it was written.
        return IndexedStructure(
            stored.get(name) or condition_without_files(rows, store.read_cracks_of(package, name)), rows
        )

    store.write_structures(package, (structure(*each) for each in _by_structure(package).items()), None)


def _by_structure(package: GeoPackage) -> dict[str, list[IndexedSurvey]]:
    structures = defaultdict(list)
    for row in sorted(store.read_surveys(package), key=lambda row: (row.survey_date or Date.max, row.survey)):
        structures[row.structure].append(row)
    return structures


def _listed(entry: Entry, folder: Path, last_run: LastRun) -> IndexedSurvey:
    """Returns a survey's row before its file has been read."""
    done = entry.status == "done"
    return IndexedSurvey(
        footprint=entry.outline.buffer(MARGIN_DEG, 2).convex_hull,
        structure=entry.plan.structure,
        survey=entry.plan.name,
        survey_date=entry.date,
        status=entry.status,
        message=entry.message and as_text(entry.message),
        photos=entry.photos,
        geopackage=relative(entry.output, folder) if done or entry.plan.name in last_run.keys else None,
        growth=entry.growth.name if entry.growth else None,
        run_key=entry.key if done else None,
    )


def _as_listed(row: IndexedSurvey) -> IndexedSurvey:
    """Takes from a row what came from reading its file. One that was mapped but could not be read is tried again."""
    unread = row.status == "failed" and row.run_key is not None
    message = None if unread else (row.message or "").removeprefix(NOTHING_SEARCHED).strip() or None
    kept = row.footprint, row.structure, row.survey, row.survey_date
    return IndexedSurvey(
        *kept, "done" if unread else row.status, message, row.photos, row.geopackage, row.growth, row.run_key
    )
