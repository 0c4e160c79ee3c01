"""Converts what is reported into US units. The GeoPackage itself is always metric."""

import math
from enum import StrEnum

from crackgis.errors import InputError
from crackgis.store.geopackage import Columns

_FOOT_M, _INCH_MM = 0.3048, 25.4
_US = {"mm": (1 / _INCH_MM, "in"), "m": (1 / _FOOT_M, "ft"), "m2": (1 / _FOOT_M**2, "ft2")}
_DIGITS = 4


class Units(StrEnum):
    METRIC = "metric"
    US = "us"


def parse_units(given: str | None) -> Units:
    if (word := (given or Units.METRIC).strip().lower()) not in list(Units):
        raise InputError(f"--units {given}: use {' or '.join(Units)}.")
    return Units(word)


def in_units(unit: str, units: Units) -> tuple[float, str]:
    """Returns what a figure in a metric unit is multiplied by, and the unit that it is then in."""
    return _US.get(unit, (1.0, unit)) if units is Units.US else (1.0, str(unit))


def round_number(at_most: float) -> float:
    """Returns the greatest of 1, 2 and 5 times a power of ten that is no greater."""
    power = 10.0 ** math.floor(math.log10(at_most * 1.0001))
    return max(step * power for step in (1, 2, 5) if step * power <= at_most * 1.0001)


def converted(columns: Columns, units: Units, but: frozenset[str] = frozenset()) -> Columns:
    """Converts each column whose name holds a unit, and renames it. `quantity` goes by the column `unit`."""
    result: Columns = {}
    for name, values in columns.items():
        words = name.split("_")
        unit = next((word for word in words[1:] if word in _US), None)
        if units is Units.US and unit and name not in but:
            factor, words[words.index(unit)] = in_units(unit, units)
            values = [None if value is None else round(value * factor, _DIGITS) for value in values]
        result["_".join(words)] = values
    if units is Units.US and "quantity" in columns and "quantity" not in but:
        factors = [in_units(unit, units) for unit in columns["unit"]]
        result["quantity"] = [
            round(each * factor, 2) for each, (factor, _) in zip(columns["quantity"], factors, strict=True)
        ]
        result["unit"] = [unit for _, unit in factors]
    return result
