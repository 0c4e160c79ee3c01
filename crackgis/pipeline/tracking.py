"""`track`: writes the changes over two or more surveys as a GeoPackage of their own."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

import crackgis
from crackgis.assessment.grading import assess
from crackgis.assessment.reviewed_changes import with_reviews_of
from crackgis.errors import InputError, file_errors_explained
from crackgis.files import PathLike, publish, relative
from crackgis.garbage import seldom_collected
from crackgis.geometry.samples import moved
from crackgis.growth.inheritance import dated, inherit
from crackgis.growth.registration import Warp, register
from crackgis.pipeline.cache import digest, file_facts, with_side_files
from crackgis.pipeline.drafts import drafts_for
from crackgis.pipeline.loading import load
from crackgis.records.change import Change, History, TrackedSurvey
from crackgis.records.inspection import Inspection
from crackgis.reporting.growth_summary import Growth, periods_of
from crackgis.store.database import copy_database, refuse_if_open
from crackgis.store.geopackage import Content, content_of, drafted
from crackgis.store.histories import read_fingerprint, read_history, write_history
from crackgis.store.surveys import read_heading


@seldom_collected()
def track(surveys: Iterable[PathLike], output: PathLike, *, overwrite: bool = False) -> Growth:
    """Does as `crackgis track` does. The surveys are taken in the order of their dates, and are not changed."""
    paths = [Path(path).resolve() for path in ([surveys] if isinstance(surveys, str | os.PathLike) else surveys)]
    target = Path(output).resolve()
    if len(set(paths)) < max(len(paths), 2):
        raise InputError("Give two or more different surveys, each once.")
    if target.suffix.lower() != ".gpkg" or target.is_dir() or target in paths:
        raise InputError(f"{target}: the output must be a new GeoPackage file, such as -o growth.gpkg.")
    with file_errors_explained(target):
        paths.sort(key=lambda path: dated(path, read_heading(path).date))
        fingerprint = digest([crackgis.__version__, file_facts(with_side_files(paths))])
        if target.exists():
            if content_of(target) is not Content.HISTORY:
                raise InputError(f"{target} is not from crackgis track. Choose another name.")
            if not overwrite and read_fingerprint(target) != fingerprint:
                raise InputError(f"{target} already exists. Choose another name, or add --overwrite.")
            if not overwrite:
                return Growth(target, periods_of(read_history(target).changes))
        refuse_if_open(target)
        with threadpool_limits(1):  # BLAS threads only slow down products with three columns
            history = _chained(paths, target, fingerprint)
        if target.exists():
            history = replace(history, changes=with_reviews_of(read_history(target).changes, history.changes))
        with drafts_for(target) as drafts:
            draft = drafts / "growth.gpkg"
            if target.exists():
                copy_database(target, draft)
            with drafted(draft, target, Content.HISTORY) as package:
                write_history(package, history)
            refuse_if_open(target)
            publish(draft, target)
    return Growth(target, periods_of(history.changes))


def _chained(paths: Sequence[Path], target: Path, fingerprint: str) -> History:
    """Lets each survey inherit from the one before. Every change ends up where the last survey has it."""
    old, changes = load(paths[0], pictures=False), list[Change]()
    surveys = [_listed(old, target, None)]
    for path in paths[1:]:
        new = load(path, pictures=False)
        registration = register(old, new)
        # Its IDs and dormant cracks may come from a survey that is not among these.
        own = replace(new, cracks=[crack for crack in new.cracks if not crack.dormant])
        lasting = inherit(old, own, registration, own_ids=True)
        changes = _carried(changes, registration.forward) + [
            each for each in lasting.changes if each.dismissed or not each.withdrawn
        ]
        surveys.append(_listed(new, target, round(1000 * registration.sigma_m, 1)))
        old = lasting if path == paths[-1] else assess(replace(lasting, changes=()))
    return History(target, old.frame, old.crs, fingerprint, surveys, changes)


def _listed(survey: Inspection, target: Path, registration_mm: float | None) -> TrackedSurvey:
    return TrackedSurvey(
        file=relative(survey.path, target.parent),
        survey_date=survey.date,
        model_version=survey.provenance.model_version,
        standard=survey.standard.table.name,
        registration_mm=registration_mm,
        survey_fingerprint=survey.provenance.fingerprint,
    )


def _carried(changes: Sequence[Change], warp: Warp) -> list[Change]:
    lines, stretches = (moved([getattr(change, name) for change in changes], warp) for name in ("lines", "new_stretch"))
    return [replace(change, lines=lines[i], new_stretch=stretches[i]) for i, change in enumerate(changes)]
