"""Lays the quantities out as an agency files them: one row an element, with states that add up to its total."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from crackgis.assessment.national_elements import CRACKING_CODES, DEFECT_CODES, has_condition_states
from crackgis.errors import InputError
from crackgis.records.bridge import Unit
from crackgis.records.inspection import Condition, Inspection, Quantity
from crackgis.records.standard import Standard
from crackgis.reporting.units import Units, in_units
from crackgis.store.geopackage import Columns

_STATES = ("cs1", "cs2", "cs3", "cs4", "not_assessed")
_STEPS_A_METRE = 100  # metric quantities are given to two decimals


@dataclass(frozen=True)
class ElementStates:
    """One element's quantities as they are filed. They are whole numbers in US units, and add up to the total."""

    element: str
    number: str | None
    unit: str
    total: float
    amounts: Sequence[float]  # in the order of `state_names`
    judged: float  # how much of them the photos could not assess, and the inspector gave a state


def state_names(standard: Standard) -> dict[int | None, str]:
    """Returns the name of each state by its severity, the best first. What was not assessed comes last, under None.

    Sound area is CS1 under AASHTO. Under another standard it is a state of its own, with the key -1.
    """
    sound: dict[int | None, str] = {} if has_condition_states(standard) else {-1: "Sound"}
    grades = {severity: name for table in standard.tables.values() for severity, name in table.labels.items()}
    return {**sound, **dict(sorted(grades.items())), None: "Not assessed"}


def element_states(inspection: Inspection, units: Units, previous: bool = False) -> list[ElementStates]:
    """Returns a row for each element, of this survey or of the `previous` one."""
    by_element: dict[str, list[Quantity]] = defaultdict(list)
    for row in inspection.previous_quantities if previous else inspection.quantities:
        by_element[row.element].append(row)
    numbers = {element.name: element.number for element in inspection.bridge.elements if element.number}
    states, result = list(state_names(inspection.standard)), []
    for name, rows in by_element.items():
        factor, unit = in_units(rows[0].unit, units)
        steps = 1 if units is Units.US or rows[0].unit is Unit.EACH else _STEPS_A_METRE
        amounts = np.bincount([_state(row, states) for row in rows], [row.quantity for row in rows], len(states))
        whole = _apportioned((amounts * factor * steps).tolist())
        judged = sum(
            min(round(row.quantity * factor * steps), whole[_state(row, states)])
            for row in rows
            if row.judged_severity is not None
        )
        total, judged_part, *parts = (each if steps == 1 else each / steps for each in (sum(whole), judged, *whole))
        result.append(ElementStates(name, numbers.get(name), unit, total, parts, judged_part))
    return result


def summed(rows: Sequence[ElementStates], name_of: Callable[[ElementStates], str]) -> list[ElementStates]:
    """Adds up the rows that have one name and unit, as an inventory does with all the girders of a bridge."""
    groups: dict[tuple[str, str], list[ElementStates]] = defaultdict(list)
    for row in rows:
        groups[name_of(row), row.unit].append(row)
    result = []
    for (name, unit), own in groups.items():
        columns = zip(*((row.total, row.judged, *row.amounts) for row in own), strict=True)
        total, judged, *amounts = (round(sum(column), 2) for column in columns)
        result.append(ElementStates(name, own[0].number, unit, total, amounts, judged))
    return result


def element_columns(inspection: Inspection, units: Units) -> Columns:
    """Returns the table `elements`. Sound area is CS1, and what was neither seen nor judged is `not_assessed`."""
    if not has_condition_states(inspection.standard):
        raise InputError(
            f"{inspection.path.name} is graded by {inspection.standard.name}, which has no states CS1 to CS4. "
            "Export --layer quantities, or regrade a copy with --standard aashto."
        )
    rows = element_states(inspection, units)
    return {
        "element": [row.element for row in rows],
        "element_number": [row.number for row in rows],
        "unit": [row.unit for row in rows],
        "total": [row.total for row in rows],
        **{state: [row.amounts[n] for row in rows] for n, state in enumerate(_STATES)},
        "defect_codes": [defect_codes(inspection, row.element) for row in rows],
        "judged": [row.judged for row in rows],
    }


def defect_codes(inspection: Inspection, element: str) -> str | None:
    """Returns AASHTO's codes of the damage that an element has, parted by spaces."""
    own = (defect for defect in inspection.defects if element == (defect.element or defect.face_id))
    codes = {DEFECT_CODES.get(defect.kind) for defect in own}
    codes |= {
        CRACKING_CODES.get(row.material) for row in inspection.quantities if row.element == element and row.cracks
    }
    return " ".join(map(str, sorted(filter(None, codes)))) or None


def _state(row: Quantity, states: list[int | None]) -> int:
    severity = row.severity if row.judged_severity is None else row.judged_severity
    return 0 if row.state == Condition.SOUND else states.index(severity if severity in states else None)


def _apportioned(amounts: Sequence[float]) -> list[int]:
    """Rounds the states so that they add up to the rounded total. No damage is rounded away."""
    whole = [round(amount) for amount in amounts]
    for state in range(1, len(amounts) - 1):
        whole[state] = max(whole[state], int(amounts[state] > 0))
    total = max(round(sum(amounts)), 1)
    while excess := sum(whole) - total:  # it goes to or from the largest state, and the best of equals
        whole[int(np.argmax(whole if excess > 0 else amounts))] -= 1 if excess > 0 else -1
    return whole
