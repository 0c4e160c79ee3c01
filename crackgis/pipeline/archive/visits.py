"""The tasks of an archive: mapping one visit to a structure, and tracking the growth over all of them."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from crackgis.errors import InputError, file_errors_explained
from crackgis.files import common_folder, relative
from crackgis.pipeline.archive.current import lineages
from crackgis.pipeline.archive.grouping import file_stem
from crackgis.pipeline.archive.index import Entry
from crackgis.pipeline.mapping import map_on_worker
from crackgis.pipeline.planning import Visit, own_images
from crackgis.pipeline.schedulers import Claim
from crackgis.pipeline.tracking import track
from crackgis.store.geopackage import Content, content_of
from crackgis.store.histories import read_tracked_files
from crackgis.store.surveys import read_heading, relink


@dataclass(frozen=True)
class Outcome:
    """The surveys that a task was about, as they stand after it."""

    entries: list[Entry]
    faults: list[str] = field(default_factory=list)  # tracebacks, for the log of the machine that runs the command


def map_visit(entry: Entry, options: dict[str, Any], may_replace: bool, claim: Claim, *earlier: Outcome) -> Outcome:
    """Maps a survey, unless neither it nor any earlier visit has changed."""
    before = _done(earlier)
    # An earlier visit that has gone, perhaps to other storage, changes nothing that was taken from it.
    if entry.unchanged and all(each.unchanged for each in before):
        return Outcome([replace(entry, status="done")])
    visit = Visit([each.output for each in reversed(before)], may_replace)
    with claim() as cores:
        failure, faults = _attempt(partial(map_on_worker, entry.plan.inputs, entry.output, options, visit, cores))
    return Outcome([replace(entry, status="failed" if failure else "done", message=failure, unchanged=False)], faults)


def track_growth(folder: Path, claim: Claim, *visits: Outcome) -> Outcome:
    """Writes the growth of each line of visits that were compared, unless its file is up to date."""
    done = {entry.plan.name: entry for entry in _done(visits)}
    headings = {name: read_heading(entry.output) for name, entry in done.items()}
    lines = [[done[name] for name in line] for line in lineages(headings)]
    # Finished surveys may have been mapped without `--previous`. They are one line if they can be compared.
    if len(lines) > 1 and all(line[0].plan.finished for line in lines[1:]):
        together = _tracked(list(done.values()), 1, folder, claim)
        if together.entries[0].growth or together.faults:
            return together
    each = [_tracked(line, n, folder, claim) for n, line in enumerate((line for line in lines if len(line) > 1), 1)]
    return Outcome([e for outcome in each for e in outcome.entries], [f for outcome in each for f in outcome.faults])


def is_whole(output: Path) -> bool:
    """Says whether a survey's GeoPackage and all its images are there."""
    return output.exists() and content_of(output) is Content.SURVEY and all(map(Path.exists, own_images(output)))


def follow_inputs(entry: Entry) -> None:
    """Points a finished survey at its photos or its orthomosaic again, if their folder has been moved."""
    heading, folder, inputs = read_heading(entry.output), entry.output.parent, entry.plan.inputs
    if heading.photo_folder and not (folder / heading.photo_folder).exists():
        moved_to = common_folder(path if path.is_dir() else path.parent for path in inputs)
        relink(entry.output, relative(moved_to, folder), None)
    if (image := heading.images[0]) and not entry.photos and not (folder / image).exists():
        relink(entry.output, None, relative(inputs[0], folder))


def _done(outcomes: Sequence[Outcome]) -> list[Entry]:
    return [entry for outcome in outcomes for entry in outcome.entries if entry.status == "done"]


def _tracked(line: Sequence[Entry], number: int, folder: Path, claim: Claim) -> Outcome:
    growth = folder / f"{file_stem(line[0].plan.structure)}.growth{number if number > 1 else ''}.gpkg"
    failure, faults = None, list[str]()
    if not _is_up_to_date(growth, line):
        with claim():
            failure, faults = _attempt(partial(track, [entry.output for entry in line], growth, overwrite=True))
    entries = [replace(e, message=f"No growth: {failure}") if failure else replace(e, growth=growth) for e in line]
    return Outcome(entries, faults)


def _is_up_to_date(growth: Path, line: Sequence[Entry]) -> bool:
    if not (growth.exists() and content_of(growth) is Content.HISTORY):
        return False
    if not {relative(entry.output, growth.parent) for entry in line} <= set(read_tracked_files(growth)):
        return False
    return all(entry.unchanged and entry.output.stat().st_mtime_ns <= growth.stat().st_mtime_ns for entry in line)


def _attempt(work: Callable[[], object]) -> tuple[str | None, list[str]]:
    """Does the work, and returns why it failed, if it did, with the traceback of any fault."""
    try:
        with file_errors_explained("The output"):
            work()
    except InputError as error:
        return str(error), []
    except Exception as error:  # a fault met in one survey must not cost the night's other work
        return f"A fault in crackgis: {error!r}. The log file has its traceback.", [traceback.format_exc()]
    return None, []
