"""Severity by the crack widths of AASHTO's Manual for Bridge Element Inspection, defect 1130."""

from dataclasses import dataclass

STANDARD = "AASHTO reinforced concrete"
MODERATE_FROM_MM = 0.012 * 25.4
WIDE_ABOVE_MM = 0.05 * 25.4
GRADES = {1: "CS1 good", 2: "CS2 fair", 3: "CS3 poor"}


@dataclass(frozen=True)
class Grade:
    severity: int
    label: str
    borderline: bool  # two sigmas either way would change the grade


def grade(width_max_mm: float, width_sigma_mm: float) -> Grade:
    severity = _severity(width_max_mm)
    borderline = _severity(width_max_mm - 2 * width_sigma_mm) != _severity(width_max_mm + 2 * width_sigma_mm)
    return Grade(severity, f"{GRADES[severity]} ({STANDARD})", borderline)


def _severity(width_mm: float) -> int:
    return 1 + (width_mm >= MODERATE_FROM_MM) + (width_mm > WIDE_ABOVE_MM)
