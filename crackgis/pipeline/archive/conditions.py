"""Sums up one structure from its surveys' own files: their totals, its condition, its growth and its quantities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date as Date
from functools import reduce
from pathlib import Path

import shapely

from crackgis.assessment.national_elements import has_condition_states
from crackgis.assessment.standard import shipped_standards
from crackgis.errors import InputError
from crackgis.files import as_text
from crackgis.pipeline.archive.current import current_cracks, footprint
from crackgis.pipeline.cache import digest, file_facts
from crackgis.pipeline.loading import load
from crackgis.records.change import Change, ChangeKind
from crackgis.records.inspection import Condition, Inspection
from crackgis.records.particulars import Particulars
from crackgis.records.portfolio import NoGrade, StructureCondition
from crackgis.records.review import ReviewState
from crackgis.records.standard import Standard
from crackgis.reporting.elements import element_columns
from crackgis.reporting.summary import NOTHING_SEARCHED
from crackgis.reporting.units import Units
from crackgis.store.geopackage import Rows
from crackgis.store.histories import read_history
from crackgis.store.index import IndexedStructure, IndexedSurvey, Row, rows_of
from crackgis.store.report_rows import quantity_columns
from crackgis.store.schema import FORMAT_VERSION
from crackgis.store.styles import severity_levels

_DAYS_A_YEAR = 365.25
_FILES_GONE = "Its surveys are not beside the index, so it has no growth or quantities."


@dataclass(frozen=True)
class _Damage:
    """A crack or another defect, as far as it bears on a structure's condition."""

    standard: Standard
    severity: int | None
    length_m: float | None = None  # None for a defect
    width_mm: float | None = None
    reviewed: bool = True

    @property
    def level(self) -> int:
        return 0 if self.severity is None else severity_levels(self.standard).get(self.severity, 0)


def indexed_structure(listed: Sequence[IndexedSurvey], folder: Path) -> IndexedStructure:
    """Loads a structure's surveys, which are in the order of their dates, with every review applied."""
    rows, inspections = {row.survey: row for row in listed}, {}
    stamp = files_digest(listed, folder)  # first, so that an edit saved meanwhile is noticed next time
    for row in (row for row in listed if row.status == "done"):
        try:
            inspections[row.survey] = load(folder / str(row.geopackage), pictures=False)
        except InputError as error:  # one mistyped review must not cost the whole index
            rows[row.survey] = replace(row, status="failed", message=as_text(str(error)))
    parts = current_cracks(inspections)
    for name, inspection in inspections.items():
        rows[name] = _with_totals(replace(rows[name], current=name in parts), inspection)
    current = {name: inspections[name] for name in parts}
    cracks = [part for each in parts.values() for part in each]
    defects = [(each.standard, defect) for each in current.values() for defect in each.defects if defect.face_id]
    damage = [
        _Damage(
            part.standard,
            crack.grade.severity,
            crack.size.length_m or 0,
            crack.grade.width_graded_mm,
            crack.review.state is not ReviewState.UNREVIEWED,
        )
        for part in cracks
        for crack in part.cracks
    ]
    damage += [_Damage(standard, defect.review.overrides.get(standard.scale)) for standard, defect in defects]
    condition = replace(_condition(list(rows.values()), damage), files_digest=stamp)
    particulars = reduce(
        Particulars.following, (each.particulars for each in reversed(inspections.values())), Particulars()
    )
    name = " ".join((particulars.structure_name or condition.structure).split())
    condition = replace(condition, name=name, structure_number=particulars.structure_number)
    if condition.level is not None:
        area_m2 = round(sum(defect.area_m2 or 0 for _, defect in defects), 3)
        condition = replace(condition, defects=len(defects), defects_m2=area_m2)
        condition = replace(condition, standard=condition.standard or next(iter(current.values())).standard.name)
    changes = [_latest_changes(each, rows[name].growth, folder) for name, each in current.items()]
    condition = _with_growth(condition, [each for each in changes if each])
    return IndexedStructure(condition, list(rows.values()), cracks, *_quantities(condition.structure, current))


def condition_without_files(listed: Sequence[IndexedSurvey], cracks: Rows) -> StructureCondition:
    """Sums up a structure from what an index before format 4 holds, which does not name its standard."""
    grades = {(severity, label) for severity, label in cracks.records("severity", "severity_label") if severity}

    def grades_named(standard: Standard) -> int:
        return sum(str(label).startswith(standard.table.labels.get(severity, "?")) for severity, label in grades)

    standard = max(shipped_standards(), key=grades_named)
    figures = cracks.records("severity", "length_m", "width_graded_mm", "width_max_mm", "review")
    damage = [
        _Damage(standard, severity, length_m or 0, graded_mm or max_mm, review != ReviewState.UNREVIEWED)
        for severity, length_m, graded_mm, max_mm, review in figures
    ]
    condition = _condition(listed, damage)
    return replace(condition, message=" ".join(filter(None, (condition.message, _FILES_GONE))))


def files_digest(listed: Sequence[IndexedSurvey], folder: Path) -> str:
    """Returns what changes when any of a structure's files does, and not when their folder is moved."""
    names = [name for row in listed for name in (row.geopackage, row.growth) if name]
    # A program that only has a file open leaves an empty log beside it.
    facts = file_facts(folder / f"{name}{side}" for name in names for side in ("", "-wal"))
    return digest([FORMAT_VERSION, sorted((Path(path).name, size, time) for path, size, time in facts if size)])


def _with_totals(row: IndexedSurvey, inspection: Inspection) -> IndexedSurvey:
    """A survey that searched nothing has no count of cracks, since 0 would read as a clean bridge."""
    cracks, searched_m2 = inspection.counted, round(float(inspection.searched[:, 0].sum()), 3)
    row = replace(row, footprint=footprint(inspection) or row.footprint, searched_m2=searched_m2)
    if not searched_m2:
        row = replace(row, message=" ".join(filter(None, (NOTHING_SEARCHED, row.message))))
    if not searched_m2 and not cracks:
        return row
    worst = max((c.grade for c in cracks if c.grade.severity is not None), key=lambda g: g.severity or 0, default=None)
    return replace(
        row,
        cracks=len(cracks),
        length_m=round(sum(crack.size.length_m or 0 for crack in cracks), 4),
        worst_severity=worst.severity if worst else None,
        worst_label=worst.severity_label if worst else None,
    )


def _condition(surveys: Sequence[IndexedSurvey], damage: Sequence[_Damage]) -> StructureCondition:
    current = [row for row in surveys if row.current]
    # An index of format 2 does not say how much was searched.
    assessed = [row for row in current if row.searched_m2 != 0 or row.cracks]
    latest = max(reversed(assessed or current or surveys), key=lambda row: row.survey_date or Date.min)
    unused = [
        row
        for row in surveys
        if (row.status == "failed" or row.searched_m2 == 0)
        and (row.survey_date or Date.max) >= (latest.survey_date or Date.min)
    ]
    unknown = StructureCondition(
        place=shapely.Point() if latest.footprint.is_empty else latest.footprint.centroid,
        structure=latest.structure,
        name=latest.structure,
        condition=NoGrade.NOT_ASSESSED,
        surveys=len(surveys),
        survey_date=latest.survey_date,
        message=" ".join(f"{row.survey}: " * (len(surveys) > 1) + (row.message or "") for row in unused) or None,
        geopackage=latest.geopackage,
    )
    if not assessed and not damage:
        return unknown
    cracks = [each for each in damage if each.length_m is not None]
    known = replace(
        unknown,
        condition=NoGrade.NOT_GRADED if damage else NoGrade.NOTHING_FOUND,
        level=0,
        searched_m2=round(sum(row.searched_m2 or 0 for row in current), 3) or None,
        cracks=len(cracks),
        length_m=round(sum(each.length_m or 0 for each in cracks), 4),
        widest_mm=max((each.width_mm for each in cracks if each.width_mm), default=None),
        unreviewed=sum(not each.reviewed for each in cracks),
    )
    graded = [each for each in damage if each.level]
    if not graded:
        return known
    worst = max(graded, key=lambda each: (each.level, each.severity))
    labels = {severity: label for table in worst.standard.tables.values() for severity, label in table.labels.items()}
    in_worst = (each for each in graded if (each.level, each.severity) == (worst.level, worst.severity))
    return replace(
        known,
        condition=labels[worst.severity or 0],
        level=worst.level,
        worst_severity=worst.severity,
        standard=worst.standard.name,
        worst_length_m=round(sum(each.length_m or 0 for each in in_worst), 4),
    )


def _latest_changes(inspection: Inspection, growth: str | None, folder: Path) -> list[Change]:
    """Returns what changed up to a survey. One that was mapped without `--previous` has that only in a growth file."""
    changes = inspection.changes
    if not inspection.previous_date and growth and (folder / growth).is_file():
        counted = {crack.crack_id for crack in inspection.counted}
        tracked = read_history(folder / growth).changes
        changes = [each for each in tracked if each.new.date == inspection.date and each.new_crack_id in counted]
    return [change for change in changes if not change.withdrawn and change.old.date and change.new.date]


def _with_growth(condition: StructureCondition, periods: Sequence[Sequence[Change]]) -> StructureCondition:
    """Adds the growth up to each current survey. A structure that was never compared keeps None, and not 0."""
    if not periods:
        return condition
    since = [max(change.old.date or Date.min for change in changes) for changes in periods]
    years = [((own[0].new.date or day) - day).days / _DAYS_A_YEAR for own, day in zip(periods, since, strict=True)]
    rates = (sum(change.gained_m for change in own) / span for own, span in zip(periods, years, strict=True) if span)
    kinds = [change.kind for changes in periods for change in changes]
    return replace(
        condition,
        compared_with=since[0],
        grown_cracks=kinds.count(ChangeKind.GROWN),
        new_cracks=kinds.count(ChangeKind.NEW),
        growth_m_per_year=round(sum(rates), 4),
    )


def _quantities(structure: str, current: Mapping[str, Inspection]) -> tuple[list[Row], list[Row]]:
    """Returns the rows of the elements, and of their quantities, as each current survey itself exports them.

    An element that one survey assessed is not listed again for another that saw nothing of it.
    """
    assessed = {
        name: {row.element for row in each.quantities if row.state != Condition.NOT_ASSESSABLE}
        for name, each in current.items()
    }
    listed = {element for own in assessed.values() for element in own}
    elements, quantities = [], []
    for name, inspection in current.items():
        own = assessed[name] | ({row.element for row in inspection.quantities} - listed)
        listed |= own
        names = {"structure": structure, "survey": name}
        quantities += [names | row for row in rows_of(quantity_columns(inspection.quantities)) if row["element"] in own]
        if has_condition_states(inspection.standard):
            metric, us = (element_columns(inspection, units) for units in (Units.METRIC, Units.US))
            both = metric | {f"{column}_us": values for column, values in us.items()}
            elements += [names | row for row in rows_of(both) if row["element"] in own]
    return elements, quantities
