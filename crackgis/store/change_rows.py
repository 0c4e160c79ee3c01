"""Changes as the rows of `changes`, `new_stretches` and `withdrawn_changes`, and back."""

import json
from collections.abc import Sequence
from operator import attrgetter

import numpy as np
import pyproj

from crackgis.geometry.frames import LocalFrame
from crackgis.geometry.polylines import line_length
from crackgis.records.change import Change, ChangeKind, ChangeReview, Difference, Measures
from crackgis.store.blobs import to_multilines
from crackgis.store.crack_rows import words
from crackgis.store.geopackage import Columns, GeoPackage, Only
from crackgis.store.schema import CHANGES, MEASURES, NEW_STRETCHES, WITHDRAWN_CHANGES
from crackgis.store.syncing import NewRows, onto_map, write_layer

_PLAIN = ("new_crack_id", "face", "element", "old_picture", "new_picture")
_SIGNATURE = {"change_reviewer": "reviewer", "change_review_date": "review_date"}
_DIFFERENCES = {
    "length": ("length_change_m", "length_lod_m", "length_rate_m_per_year"),
    "width": ("width_change_mm", "width_lod_mm", "width_rate_mm_per_year"),
}


def change_columns(changes: Sequence[Change]) -> Columns:
    """Returns the fields of `changes`."""
    paths = {name: name for name in ("crack_id", *_PLAIN)} | {"change": "kind", "change_review": "review"}
    paths |= _SIGNATURE
    paths |= {f"{when}_{name}": f"{when}.{name}" for name in MEASURES for when in ("old", "new")}
    for part, names in _DIFFERENCES.items():
        paths |= {
            name: f"{part}.{each}" for name, each in zip(names, ("amount", "level", "rate_per_year"), strict=True)
        }
    columns: Columns = {name: list(map(attrgetter(path), changes)) for name, path in paths.items()}
    return columns | {"merged_ids": [",".join(change.merged_ids) or None for change in changes]}


def write_changes(
    package: GeoPackage, changes: Sequence[Change], frame: LocalFrame, crs: pyproj.CRS, only: Only = None
) -> None:
    move, standing = onto_map(frame, crs), [change for change in changes if not change.withdrawn]
    shapes = to_multilines([change.lines for change in standing], move)
    write_layer(package, CHANGES, NewRows(change_columns(standing), shapes), crs, only)

    longer = [change for change in standing if change.new_stretch]
    columns = change_columns(longer) | {"length_m": [round(sum(map(line_length, c.new_stretch)), 3) for c in longer]}
    shapes = to_multilines([change.new_stretch for change in longer], move)
    write_layer(package, NEW_STRETCHES, NewRows(columns, shapes), crs, only)

    withdrawn = [change for change in changes if change.withdrawn]
    stretches = [json.dumps([line.round(5).tolist() for line in change.new_stretch]) for change in withdrawn]
    columns = change_columns(withdrawn) | {"stretch_json": stretches}
    shapes = to_multilines([change.lines for change in withdrawn], move)
    write_layer(package, WITHDRAWN_CHANGES, NewRows(columns, shapes), crs, only)


def read_changes(package: GeoPackage, frame: LocalFrame, crs: pyproj.CRS, pictures: bool) -> list[Change]:
    rows = package.read(NEW_STRETCHES)
    stretches = dict(zip(rows.records(*CHANGES.key), rows.bundles(frame, crs), strict=True))
    changes = []
    for layer in (CHANGES, WITHDRAWN_CHANGES):
        rows = package.read(layer, without=() if pictures else ("old_picture", "new_picture"))
        parts = {
            when: [Measures(*values) for values in rows.records(*(f"{when}_{name}" for name in MEASURES))]
            for when in ("old", "new")
        }
        differences = {
            part: [Difference(*each) for each in rows.records(*names)] for part, names in _DIFFERENCES.items()
        }
        kinds, bundles = words(rows, "change", ChangeKind, ChangeKind.NOT_OBSERVED), rows.bundles(frame, crs)
        reviews = words(rows, "change_review", ChangeReview, ChangeReview.UNREVIEWED)
        signatures = {name: rows[name] for name in _SIGNATURE}
        listed = zip(rows.records(*CHANGES.key, "merged_ids", "stretch_json"), rows.records(*_PLAIN), strict=True)
        changes += [
            Change(
                crack_id=name or "",
                kind=kinds[i],
                lines=bundles[i],
                old=parts["old"][i],
                new=parts["new"][i],
                merged_ids=tuple(merged.split(",")) if merged else (),
                length=differences["length"][i],
                width=differences["width"][i],
                new_stretch=tuple(map(np.array, json.loads(stretch))) if stretch else stretches.get((name, day), ()),
                withdrawn=layer is WITHDRAWN_CHANGES or reviews[i] is ChangeReview.DISMISSED,
                review=reviews[i],
                **{part: signatures[field][i] for field, part in _SIGNATURE.items()},
                **dict(zip(_PLAIN, plain, strict=True)),
            )
            for i, ((name, day, merged, stretch), plain) in enumerate(listed)
        ]
    return changes
