"""The particulars, the judged states and the quantities as rows, and back."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from crackgis.records.bridge import Unit
from crackgis.records.inspection import Inspection, Quantity
from crackgis.records.particulars import Judgement, Particulars
from crackgis.records.standard import Standard
from crackgis.store import schema
from crackgis.store.crack_rows import words
from crackgis.store.geopackage import Columns, GeoPackage
from crackgis.store.syncing import NewRows, write_layer


def quantity_columns(quantities: Sequence[Quantity]) -> Columns:
    return _columns(Quantity, quantities)


def write_report_rows(package: GeoPackage, inspection: Inspection) -> None:
    tables = {
        schema.QUANTITIES: quantity_columns(inspection.quantities),
        schema.PREVIOUS_QUANTITIES: quantity_columns(inspection.previous_quantities),
        schema.JUDGED_STATES: _columns(Judgement, inspection.judgements),
        schema.PARTICULARS: _columns(Particulars, [inspection.particulars] * bool(inspection.particulars)),
    }
    for layer, columns in tables.items():
        write_layer(package, layer, NewRows(columns), inspection.crs)


def read_particulars(package: GeoPackage) -> Particulars:
    """Reads the one row. If a user has added more, the last value in each column holds."""
    rows = package.read(schema.PARTICULARS)
    given = {
        name: [value for value in rows[name] if value not in (None, "", b"")] for name in schema.PARTICULARS.fields
    }
    return Particulars(**{name: values[-1] for name, values in given.items() if values})


def read_judgements(package: GeoPackage, standard: Standard) -> list[Judgement]:
    """Reads the judged states. A row that names no scale was typed in under the survey's present one."""
    rows, judgements = package.read(schema.JUDGED_STATES), []
    for i, (element, severity, scale, reason) in enumerate(rows.records(*schema.JUDGED_STATES.fields)):
        if element and severity is not None:
            if scale in (None, "", standard.scale) and severity not in standard.table.labels:
                raise rows.mistake(i, "severity", severity, f"Give one of the standard's: {standard.scale}.")
            judgements.append(Judgement(element, severity, scale or standard.scale, reason or None))
    return judgements


def read_previous_quantities(package: GeoPackage) -> list[Quantity]:
    rows = package.read(schema.PREVIOUS_QUANTITIES)
    rows.fields["unit"] = words(rows, "unit", Unit, Unit.AREA)
    names = [each.name for each in fields(Quantity)]
    return [Quantity(*values) for values in rows.records(*names) if values[names.index("quantity")] is not None]


def _columns(record: Any, rows: Sequence[Any]) -> Columns:
    return {each.name: [getattr(row, each.name) for row in rows] for each in fields(record)}
