"""What the released formats held, so that their files are read whole and upgraded in place.

| Format | Added |
|-|-|
| 1 | `cracks`, `widths`, `photos`, `faces`, `coverage` and `survey` |
| 2 | the review's fields, the bridge, quantities, elevations and growth |
| 3 | the list of our own layers, defects, what a reviewer removed, and what was last saved of each crack |
| 4 | the report's particulars, judged states, the previous survey's quantities, cameras, and the review of changes |

A field that an older file lacks is read as NULL.
"""

import sqlite3
from collections.abc import Iterable, Mapping

from crackgis.store.database import quoted
from crackgis.store.schema import Layer
from crackgis.store.tables import shape_of

_LAYERS_SINCE = {
    **dict.fromkeys(("cracks", "widths", "photos", "faces", "coverage", "survey"), 1),
    **dict.fromkeys(("defects", "set_aside", "withdrawn_changes", "unplaced_values"), 3),
    **dict.fromkeys(("particulars", "judged_states", "previous_quantities"), 4),
}
_FORMAT_OF_OTHER_LAYERS = 2
# A user may have had a column of one of these names before it was ours.
_FIELDS_SINCE = {
    3: {
        *("width_graded_mm", "severity_name", "edited_in", "other_overrides", "as_saved", "sigma_mm", "own_layers"),
        *("source_digest", "bridge_drift", "previous_date", "last_crack_number", "carried_ids"),
        *("searched_m2", "identity", "appearance", "min_length_px", "carried_defect_ids", "element_number"),
    },
    4: {"judged_severity", "camera", "change_review", "change_reviewer", "change_review_date"},
}


def own_fields(layer: Layer, version: int) -> list[str]:
    """Returns the fields of a layer that are ours in a file of that format."""
    later = {name for since, names in _FIELDS_SINCE.items() if since > version for name in names}
    return [name for name in layer.fields if name not in later]


def inferred_own_layers(database: sqlite3.Connection, layers: Iterable[Layer], version: int) -> set[str]:
    """Says which layers are ours in a file of format 1 or 2, which kept no list: those that have all our fields."""
    found = set()
    for layer in layers:
        since, shape = _LAYERS_SINCE.get(layer.name, _FORMAT_OF_OTHER_LAYERS), shape_of(database, layer.name)
        if shape and (since == 1 or (since <= version and shape.columns.keys() >= set(own_fields(layer, version)))):
            found.add(layer.name)
    return found


def user_columns(layer: Layer, columns: Iterable[str], version: int) -> dict[str, str]:
    """Returns the user's columns of a table, each with the name that it has once the file is upgraded."""
    ours, taken = {name.lower() for name in own_fields(layer, version)}, {name.lower() for name in layer.fields}
    theirs = [name for name in columns if name.lower() not in ours]
    names, used = {}, {name.lower() for name in theirs}
    for name in theirs:
        names[name] = name
        while names[name].lower() in taken or (names[name] != name and names[name].lower() in used):
            names[name] += "_own"
    return names


def upgrade(database: sqlite3.Connection, layer: Layer, columns: Mapping[str, str], version: int) -> None:
    """Gives a table the fields that it lacks, after renaming any column of the user's that is in the way."""
    present = {name.lower() for name in columns}
    for name, new_name in user_columns(layer, columns, version).items():
        if new_name != name:
            database.execute(f"ALTER TABLE {quoted(layer.name)} RENAME COLUMN {quoted(name)} TO {quoted(new_name)}")
            present.remove(name.lower())
    for name, kind in layer.fields.items():
        if name.lower() not in present:
            database.execute(f"ALTER TABLE {quoted(layer.name)} ADD COLUMN {quoted(name)} {kind.sql}")
