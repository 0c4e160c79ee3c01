"""`map ARCHIVE -o DIR`: every survey of a tree or a plan, each structure's in the order of their dates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import shapely

from crackgis.assessment.standard import load_standard
from crackgis.errors import InputError
from crackgis.inputs.bridge_file import BridgeFile
from crackgis.inputs.survey import nothing_usable, refuse_missing, walk
from crackgis.pipeline.archive.catalogue import Item, catalogue
from crackgis.pipeline.archive.finished import finished_entries, planned_entry
from crackgis.pipeline.archive.graph import map_surveys
from crackgis.pipeline.archive.grouping import group
from crackgis.pipeline.archive.index import INDEX_NAME, Entry, read_index, write_index
from crackgis.pipeline.archive.plan import PLAN_NAME, Planned, read_plan, write_plan
from crackgis.pipeline.archive.summary import Archive
from crackgis.pipeline.drafts import drafts_for, sweep
from crackgis.pipeline.options import Options, parse_options
from crackgis.pipeline.tasks import Progress
from crackgis.segmentation.segmenter import checked_model
from crackgis.store.database import refuse_if_open

MAX_FILES = 2_000_000


def map_archive(
    paths: list[Path], folder: Path, given: dict[str, Any], progress: Progress, dry_run: bool, only_finished: bool
) -> Archive:
    """Finds an archive's surveys, maps them and writes its index. A dry run writes only the plan."""
    options, index = parse_options(given), folder / INDEX_NAME
    for name in ("previous", "poses", "surface", "control", "scale_bars", "date", "structure"):
        if getattr(options, name):
            raise InputError(
                f"--{name.replace('_', '-')} is for one survey. End the output's name with .gpkg, or set it in the "
                "plan of --dry-run."
            )
    if options.dropped:
        raise InputError("--dropped is for one survey. Map that one alone, to a name that ends with .gpkg.")
    checked_model(options.model, options.tiling)
    standard, given = load_standard(options.standard), options.portable()
    refuse_missing(paths)
    refuse_if_open(index)
    with drafts_for(index) as drafts:
        last_run = read_index(index)
        if len(paths) == 1 and paths[0].suffix.lower() == ".toml":
            planned = read_plan(paths[0])
            surveys, items = _opened(
                [s for s in planned if not (s.finished or only_finished)], folder, options, progress
            )
            entries, left_out = [_entry(survey, items, folder) for survey in surveys], _left_out(items, surveys)
            entries += [planned_entry(survey, last_run, folder) for survey in planned if survey.finished]
        else:
            files = _files(paths, folder, geopackages=True)
            packages = {file for file in files if file.suffix.lower() == ".gpkg"}
            others = [] if only_finished else [file for file in files if file not in packages]
            items = catalogue(others, index, options.input_crs, progress)
            outlines = BridgeFile(options.bridge, several=True).outlines if options.bridge else {}
            surveys = group(list(items.values()), outlines, last_run.files)
            surveys = [replace(s, options=s.options | {"bridge": given["bridge"]}) if s.options else s for s in surveys]
            given.pop("bridge", None)  # a survey that lies on no outline has none
            entries = [_entry(survey, items, folder) for survey in surveys]
            finished, unused = finished_entries(packages, entries, outlines, last_run, folder)
            entries, left_out = entries + finished, _left_out(items, surveys) | unused
            surveys += [entry.plan for entry in finished]
        if not entries and only_finished:
            raise InputError(f"{paths[0]}: no finished survey is there. Give GeoPackages that `crackgis map` wrote.")
        if not entries:
            raise nothing_usable(paths, left_out)
        entries.sort(key=lambda entry: (entry.plan.structure, entry.date is None, str(entry.date), entry.plan.name))
        if dry_run:
            plan = paths[0] if paths[0].suffix.lower() == ".toml" else folder / PLAN_NAME
            if plan != paths[0]:
                write_plan(plan, surveys, given, options.overwrite)
            return Archive(None, plan, entries, left_out)

        entries = map_surveys(entries, given, last_run.keys, options, progress, folder)
        structures = [list(visits) for _, visits in groupby(entries, lambda entry: entry.plan.structure)]
        rows = write_index(index, drafts / INDEX_NAME, structures, last_run, items, left_out, standard)
        entries = [replace(e, status=rows[e.plan.name].status, message=rows[e.plan.name].message) for e in entries]
    sweep(folder)
    return Archive(index, None, entries, left_out)


def _files(paths: Sequence[Path], folder: Path, geopackages: bool = False) -> list[Path]:
    """Lists each file once, and none of the output folder's unless that holds the inputs."""
    apart = not any(path.resolve().is_relative_to(folder) for path in paths)
    walks = (walk(path, folder if apart else None, geopackages) for path in paths)
    found = list(islice(chain.from_iterable(walks), MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise InputError(f"{paths[0]}: more than {MAX_FILES:,} files. Map the archive in parts.")
    return sorted(set(found))


def _opened(
    surveys: list[Planned], folder: Path, options: Options, progress: Progress
) -> tuple[list[Planned], dict[Path, Item]]:
    """Returns a plan's surveys with their folders opened into files, and what each file is."""
    files = [_files(survey.inputs, folder) for survey in surveys]
    items = catalogue({file for each in files for file in each}, folder / INDEX_NAME, options.input_crs, progress)
    for n, (survey, found) in enumerate(zip(surveys, files, strict=True)):
        named = set(survey.inputs)
        if any(items[file].kind == "photo" for file in found):
            surveys[n] = replace(
                survey, inputs=[f for f in found if f in named or items[f].kind in ("photo", "corrupt")]
            )
    return surveys, items


def _left_out(items: Mapping[Path, Item], surveys: Sequence[Planned]) -> dict[str, str]:
    """Returns the files that are in no survey, each with the reason."""
    used = {path for survey in surveys for path in survey.inputs}
    return {
        str(path): item.reason or "has no position, and was not taken with a photo that has one"
        for path, item in items.items()
        if path not in used and item.kind != "ours" and path.name != PLAN_NAME
    }


def _entry(survey: Planned, items: Mapping[Path, Item], folder: Path) -> Entry:
    own = [items[path] for path in survey.inputs if path in items]
    date = parse_options(survey.options).date or min((item.taken.date() for item in own if item.taken), default=None)
    outline = shapely.geometrycollections([item.outline for item in own]).convex_hull
    return Entry(survey, folder / f"{survey.name}.gpkg", date, sum(item.kind == "photo" for item in own), outline)
