"""The structures of an archive side by side: the condition of each, and the order in which they need attention."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum

import shapely


class NoGrade(StrEnum):
    """The conditions of a structure that are no grade of a standard."""

    NOT_GRADED = "Not graded"
    NOTHING_FOUND = "No crack found"
    NOT_ASSESSED = "Not assessed"


@dataclass(frozen=True)
class StructureCondition:
    """One structure as it was last seen. The fields have the names of their columns, and None means unknown."""

    place: shapely.Point  # in WGS 84; empty for a structure on a site grid
    structure: str
    name: str
    condition: str  # the name of the worst grade, or a `NoGrade`
    surveys: int
    structure_number: str | None = None
    rank: int | None = None
    level: int | None = None  # of the worst grade on its own standard's scale, from 1 to 4; 0 where none was given
    worst_severity: int | None = None
    standard: str | None = None
    survey_date: date | None = None
    searched_m2: float | None = None
    cracks: int | None = None
    length_m: float | None = None
    worst_length_m: float | None = None  # of the cracks in the worst grade
    widest_mm: float | None = None
    unreviewed: int | None = None
    defects: int | None = None
    defects_m2: float | None = None
    compared_with: date | None = None
    grown_cracks: int | None = None
    new_cracks: int | None = None
    growth_m_per_year: float | None = None
    message: str | None = None
    geopackage: str | None = None  # of its latest survey, from the index's folder
    files_digest: str | None = None  # by which it is known that a survey has been reviewed since


def ranked(structures: Iterable[StructureCondition]) -> list[StructureCondition]:
    """Numbers the structures, the worst grade first and within a grade the fastest growing.

    One that was not assessed gets no rank, since last place would read as the best, and is listed after the others.
    """

    def urgency(each: StructureCondition) -> tuple[float, ...]:
        changed = (each.grown_cracks or 0) + (each.new_cracks or 0)  # a crack that only widened adds no length
        figures = each.level, each.growth_m_per_year, changed, each.worst_length_m, each.length_m, each.defects_m2
        return each.level is None, *(-(figure or 0) for figure in figures)

    in_order = sorted(structures, key=lambda each: (urgency(each), each.structure))
    return [replace(each, rank=None if each.level is None else n) for n, each in enumerate(in_order, 1)]
