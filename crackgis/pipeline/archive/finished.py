"""Takes surveys that were mapped already into an archive, from their GeoPackages alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date as Date
from pathlib import Path, PurePosixPath

import shapely

from crackgis.errors import InputError
from crackgis.files import relative
from crackgis.pipeline.archive.current import footprint
from crackgis.pipeline.archive.grouping import file_stem, place_name, sites_of, unused_name
from crackgis.pipeline.archive.index import Entry
from crackgis.pipeline.archive.plan import Planned
from crackgis.store.geopackage import Content, content_of, opened
from crackgis.store.index import FINISHED, LastRun
from crackgis.store.site_rows import read_photos
from crackgis.store.surveys import read_site


@dataclass(frozen=True)
class _Finished:
    """What is needed of a finished survey to find its place in the archive."""

    path: Path
    date: Date | None
    outline: shapely.Geometry  # in WGS 84; empty on a site grid
    photos: int
    sources: frozenset[str]  # the names, without their folders, of its photos or its orthomosaic
    source_digest: str | None
    structure_number: str | None


def finished_entries(
    files: Iterable[Path],
    mapped: Sequence[Entry],
    outlines: Mapping[str, shapely.Geometry],
    last_run: LastRun,
    folder: Path,
) -> tuple[list[Entry], dict[str, str]]:
    """Returns an entry for each survey among the GeoPackages that is not `mapped` here, and why any was left out."""
    outputs = {entry.output.resolve() for entry in mapped}
    surveys, left_out = _read(file for file in files if file.resolve() not in outputs)
    listed = {row.geopackage: row for row in last_run.surveys}
    rows = {each.path: row for each in surveys if (row := listed.get(relative(each.path, folder)))}
    sites = _sites([*(entry.outline for entry in mapped), *(each.outline for each in surveys)], outlines)
    own_sites = _by_number(surveys, sites[len(mapped) :])

    # A site keeps the name that the bridge file gives it, or else that its photos have, or else that it had.
    had = {rows[each.path].structure: site for each, site in zip(surveys, own_sites, strict=True) if each.path in rows}
    structures = {site: name for name, site in had.items()}
    structures |= {site: entry.plan.structure for entry, site in zip(mapped, sites, strict=False)}
    structures |= {site: site for site in sites if isinstance(site, str)}
    taken_structures = {name.casefold() for name in (*structures.values(), *outlines)}
    taken = {"index", *(entry.plan.name.casefold() for entry in mapped)}
    names = {path: unused_name(row.survey, taken) for path, row in rows.items()}
    entries = []
    for each, site in zip(surveys, own_sites, strict=True):
        if site not in structures:
            wanted = each.path.stem if each.outline.is_empty else place_name(each.outline)
            structures[site] = unused_name(file_stem(each.structure_number or "") or wanted, taken_structures)
        if twin := next((entry for entry in mapped if _same_visit(each, structures[site], entry)), None):
            left_out[str(each.path)] = f"a finished survey whose photos are mapped here, as {twin.plan.name}"
            continue
        # Each job may have its folder, with files of the same names.
        wanted = f"{each.path.parent.name}_" * (each.path.stem.casefold() in taken) + each.path.stem
        plan = Planned(names.get(each.path) or unused_name(wanted, taken), structures[site], [each.path], {})
        entries.append(_entry(plan, each, last_run, folder))
    return entries, left_out


def planned_entry(plan: Planned, last_run: LastRun, folder: Path) -> Entry:
    """Returns the entry of a finished survey that a plan names."""
    try:
        return _entry(plan, _survey(plan.inputs[0]), last_run, folder)
    except InputError as error:
        return Entry(plan, plan.inputs[0], None, 0, shapely.Polygon(), "failed", str(error))


def _entry(plan: Planned, survey: _Finished, last_run: LastRun, folder: Path) -> Entry:
    """A survey that this archive once wrote keeps its key, so that it is not mapped again if its photos come back."""
    listed = plan.name, relative(survey.path, folder)
    row = next((row for row in last_run.surveys if (row.survey, row.geopackage) == listed), None)
    key = row and row.run_key or FINISHED
    return Entry(plan, survey.path, survey.date, survey.photos, survey.outline, "done", None, bool(row), key=key)


def _read(files: Iterable[Path]) -> tuple[list[_Finished], dict[str, str]]:
    """Returns the surveys, oldest first. Of several files of the same photos, only the last one saved is kept."""
    surveys: dict[object, _Finished] = {}
    left_out = {}
    for file in sorted({file.resolve() for file in files if file.is_file()}, key=lambda f: (-f.stat().st_mtime_ns, f)):
        try:
            if content_of(file) is not Content.SURVEY:
                continue
            survey = _survey(file)
        except InputError as error:
            left_out[str(file)] = str(error).removeprefix(str(file)).lstrip(": ")
            continue
        if (kept := surveys.setdefault((survey.source_digest or file, survey.date), survey)) is not survey:
            left_out[str(file)] = f"the same survey as {kept.path.name}, which was saved later"
    return sorted(surveys.values(), key=lambda each: (each.date or Date.max, each.path)), left_out


def _survey(path: Path) -> _Finished:
    with opened(path, Content.SURVEY) as package:
        site = read_site(package)
        photos = [photo.name for photo in read_photos(package, site.frame, site.crs) if not photo.reason]
    sources = frozenset(PurePosixPath(name).name for name in photos or [site.faces[0].image or ""])
    outline = footprint(site) or shapely.Polygon()
    number = (site.particulars.structure_number or "").strip() or None
    return _Finished(path, site.date, outline, len(photos), sources, site.provenance.source_digest, number)


def _sites(shapes: Sequence[shapely.Geometry], outlines: Mapping[str, shapely.Geometry]) -> list[object]:
    """Returns what `sites_of` does. A shape that is nowhere on the globe is a site of its own."""
    placed = iter(sites_of([shape for shape in shapes if not shape.is_empty], outlines))
    return [object() if shape.is_empty else next(placed) for shape in shapes]


def _by_number(surveys: Sequence[_Finished], sites: Sequence[object]) -> list[object]:
    """Parts twin bridges by their structure numbers, and by the same joins the visits that are on site grids."""
    numbers: dict[object, set[str | None]] = defaultdict(set)
    for survey, site in zip(surveys, sites, strict=True):
        numbers[site] |= {survey.structure_number} - {None}
    return [
        (survey.structure_number,)
        if survey.structure_number and (len(numbers[site]) > 1 or survey.outline.is_empty)
        else site
        for survey, site in zip(surveys, sites, strict=True)
    ]


def _same_visit(survey: _Finished, structure: str, entry: Entry) -> bool:
    """Cameras use the same names again, so those alone prove nothing. An orthomosaic has no date of its own."""
    same_place = survey.outline.is_empty or structure == entry.plan.structure
    same_day = entry.date in (None, survey.date)
    return same_place and same_day and any(path.name in survey.sources for path in entry.plan.inputs)
