"""Reads the layers of an archive's index as tables to export. Their coordinates are in WGS 84."""

from dataclasses import replace

import numpy as np
import shapely

from crackgis.geometry.frames import WGS84
from crackgis.reporting.tables import Table, table_of_lines
from crackgis.reporting.units import Units, converted
from crackgis.store import schema
from crackgis.store.geopackage import Columns, GeoPackage
from crackgis.store.index import read_conditions

_LAYERS = {
    "portfolio": schema.PORTFOLIO,
    "elements": schema.PORTFOLIO_ELEMENTS,
    "quantities": schema.PORTFOLIO_QUANTITIES,
    "surveys": schema.INDEX_SURVEYS,
    "cracks": schema.INDEX_CRACKS,
}
INDEX_TABLES = tuple(_LAYERS)
PLACED_INDEX_TABLES = tuple(name for name, layer in _LAYERS.items() if layer.geometry)
_BOOKKEEPING = ("files_digest", "run_key")


def index_table(package: GeoPackage, name: str, units: Units) -> Table:
    """Returns one of `INDEX_TABLES`, with the user's own columns, in the order of the structures' ranks."""
    layer, rows = _LAYERS[name], package.read(_LAYERS[name])
    ranks = {each.structure: n for n, each in enumerate(read_conditions(package))}
    order = sorted(range(len(rows)), key=lambda i: ranks.get(rows["structure"][i], len(ranks)))
    ours: Columns = {field: rows[field] for field in layer.fields if field not in _BOOKKEEPING}
    ours = _in_one_unit(ours, units) if name == "elements" else converted(ours, units)
    theirs = {field: values for field, values in rows.user_fields.items() if bytes not in map(type, values)}
    table = Table({field: [values[i] for i in order] for field, values in (ours | theirs).items()})
    if layer is schema.INDEX_CRACKS:
        bundles = rows.bundles(None, WGS84) if order else []
        return table_of_lines(table.columns, [bundles[i] for i in order])
    if layer.geometry:
        middles = shapely.centroid(rows.shapes(None, WGS84)[order]) if order else np.empty(0, object)
        return replace(table, points=np.column_stack([shapely.get_x(middles), shapely.get_y(middles)]))
    return table


def _in_one_unit(columns: Columns, units: Units) -> Columns:
    """Keeps the metric figures or the US ones, under the names that a survey's own table of elements has."""
    suffix = "_us" if units is Units.US else ""
    return {name: columns.get(name + suffix, values) for name, values in columns.items() if not name.endswith("_us")}
