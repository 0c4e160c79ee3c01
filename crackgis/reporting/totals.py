"""Adds up a survey's cracks and other defects by state, for the drawing and the 3D model alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from crackgis.records.crack import Crack
from crackgis.records.defect import Defect
from crackgis.reporting.report.wording import Subject
from crackgis.reporting.summary import total_length_m


@dataclass(frozen=True)
class Total:
    cracks: int
    length_m: float
    defects: int
    defects_m2: float

    @classmethod
    def of(cls, cracks: Sequence[Crack], defects: Sequence[Defect]) -> "Total":
        return cls(len(cracks), total_length_m(cracks), len(defects), sum(each.area_m2 or 0.0 for each in defects))


def totals_by_severity(subject: Subject) -> dict[int | None, Total]:
    """Returns the total of each severity that occurs, the worst first. What has no grade comes last, under None."""
    found: dict[int | None, tuple[list[Crack], list[Defect]]] = defaultdict(lambda: ([], []))
    for crack in subject.cracks:
        found[crack.grade.severity][0].append(crack)
    for defect in subject.defects:
        found[subject.severity_of(defect)][1].append(defect)
    return {each: Total.of(*found[each]) for each in sorted(found, key=lambda each: 1 if each is None else -each)}
