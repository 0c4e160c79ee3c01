"""Words the figures, places and grades of one survey alike throughout its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from crackgis.records.crack import Crack
from crackgis.records.defect import Defect
from crackgis.records.inspection import Inspection
from crackgis.reporting.document.blocks import Colour, Column, Span
from crackgis.reporting.elements import ElementStates, element_states, state_names
from crackgis.reporting.face_sheets import FaceSheet, face_sheets, worst_first
from crackgis.reporting.units import Units, in_units
from crackgis.store.styles import UNGRADED_COLOUR, severity_colours

_DIGITS = {"in": 3}


@dataclass(frozen=True)
class Figures:
    """Shows metric values in the report's units."""

    units: Units

    def unit(self, metric: str) -> str:
        return printed(in_units(metric, self.units)[1])

    def bare(self, value: float | None, metric: str, digits: int | None = None, sign: str = "") -> str | None:
        factor, unit = in_units(metric, self.units)
        digits = _DIGITS.get(unit, 2) if digits is None else digits
        return None if value is None else f"{round(value * factor, digits) + 0.0:{sign},.{digits}f}"

    def of(self, value: float | None, metric: str, digits: int | None = None, sign: str = "") -> str:
        """Returns the value with its unit."""
        return f"{self.bare(value, metric, digits, sign) or '–'} {self.unit(metric)}"

    def column(self, title: str, metric: str) -> Column:
        return Column(f"{title}, {self.unit(metric)}", "number")


@dataclass(frozen=True, eq=False)
class Subject:
    """A survey, with what several parts of its report need of it."""

    inspection: Inspection
    figures: Figures

    @cached_property
    def cracks(self) -> list[Crack]:
        """The cracks that count, the worst first."""
        return worst_first(self.inspection.counted)

    @cached_property
    def defects(self) -> list[Defect]:
        """The defects that count, the worst first."""
        return sorted((d for d in self.inspection.defects if d.face_id), key=lambda d: -(self.severity_of(d) or 0))

    @cached_property
    def sheets(self) -> dict[str, FaceSheet]:
        """Each face's sheet by its ID, in the order of the elements."""
        order = {element.name: n for n, element in enumerate(self.inspection.bridge.elements)}
        sheets = sorted(face_sheets(self.inspection), key=lambda s: order[s.elements[0]] if s.elements else len(order))
        return {sheet.face.face_id: sheet for sheet in sheets}

    @cached_property
    def elements(self) -> list[ElementStates]:
        return element_states(self.inspection, self.figures.units)

    @cached_property
    def states(self) -> dict[int | None, str]:
        return state_names(self.inspection.standard)

    @cached_property
    def _colours(self) -> dict[int, Colour]:
        return severity_colours(self.inspection.standard)

    def colour(self, severity: int | None) -> Colour:
        return UNGRADED_COLOUR if severity is None else self._colours.get(severity, UNGRADED_COLOUR)

    def grade(self, severity: int | None, after: str = "") -> Span:
        """Returns a grade's name behind its colour."""
        name = "Not graded" if severity is None else self.states.get(severity, f"Severity {severity}")
        return Span(name + after, swatch=self.colour(severity))

    def severity_of(self, defect: Defect) -> int | None:
        return defect.review.overrides.get(self.inspection.standard.scale)

    def element_name(self, name: str) -> str:
        """Returns an element's name. Where none was drawn, each face is one, and goes by its sheet's title."""
        return name if self.inspection.bridge.elements or name not in self.sheets else self.sheets[name].title

    def where(self, crack: Crack) -> str:
        """Returns a crack's element and face, and its station if there is an axis."""
        place, face_id = crack.place, crack.face_ids[0]
        words = f"{place.element} ({face_id})" if place.element else self.sheets[face_id].title
        return words if place.station_m is None else f"{words}, station {self.figures.of(place.station_m, 'm', 1)}"


def printed(unit: str) -> str:
    return unit.replace("2", "²")


def amount(value: float, sign: str = "") -> str:
    """Returns a filed quantity, which has decimals only where it is a float."""
    return f"{value:{sign},}" if isinstance(value, int) else f"{value:{sign},.2f}"


def listed(words: Sequence[str], most: int = 6) -> str:
    """Returns "a, b and c", with a count in place of any past the first few."""
    shown = [*words[: most - 1], f"{len(words) - most + 1:,} more"] if len(words) > most else list(words)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
