"""Reads and writes the GeoPackage of one survey."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import date as Date
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from crackgis.assessment.elevations import cracks_laid_flat
from crackgis.assessment.standard import load_standard, parse_standard
from crackgis.errors import InputError
from crackgis.geometry.frames import SITE_GRID
from crackgis.records.change import Change, ChangeKind
from crackgis.records.crack import Crack, Edit, Evidence, Grade, Origin, Place, Size, Standing, id_number
from crackgis.records.inspection import Inspection, Provenance
from crackgis.records.review import Review, ReviewState
from crackgis.records.standard import Standard
from crackgis.store import schema
from crackgis.store.blobs import to_multilines
from crackgis.store.change_rows import read_changes, write_changes
from crackgis.store.crack_rows import aside_columns, crack_columns, layer_of, read_cracks, width_columns
from crackgis.store.defect_rows import read_defects, write_defects
from crackgis.store.geopackage import Content, GeoPackage, Only, edited, opened
from crackgis.store.report_rows import read_judgements, read_particulars, read_previous_quantities, write_report_rows
from crackgis.store.site_rows import read_bridge, read_faces, read_photos, write_bridge, write_faces, write_photos
from crackgis.store.styles import survey_styles, write_styles
from crackgis.store.syncing import NewRows, fids_of, fits, onto_map, write_heading, write_layer
from crackgis.store.values import typed

_KEEPS_HISTORY_SINCE = 3  # the format


@dataclass(frozen=True)
class Heading:
    """What a survey's file says of itself, which is enough to plan a run."""

    provenance: Provenance
    date: Date | None
    previous_date: Date | None
    standard: Standard
    bridge_digest: str | None
    photo_folder: str | None
    images: Sequence[str | None]  # of each face


def read_heading(path: Path) -> Heading:
    with opened(path, Content.SURVEY) as package:
        row = _survey_row(package)
        images = package.read(schema.FACES, without=schema.FACES.fields.keys() - {"image"})["image"]
        previous_date = _previous_date(package, row)
    return Heading(
        _provenance(row, path),
        row["survey_date"],
        previous_date,
        _standard(row, path),
        row["bridge_digest"],
        row["photo_folder"],
        images,
    )


def read_site(package: GeoPackage) -> Inspection:
    """Reads a survey without its cracks, photos and changes. It still knows which IDs have been given."""
    row, path = _survey_row(package), package.path
    faces, frame, crs = read_faces(package)
    standard = _standard(row, path)
    mentioned = [
        name
        for layer in (*schema.CRACK_LAYERS, schema.WIDTHS, schema.CHANGES)
        for column in ("crack_id", "merged_ids")
        for names in package.distinct(layer, column)
        for name in str(names).split(",")
    ]
    return Inspection(
        path=path,
        frame=frame,
        crs=crs,
        provenance=_provenance(row, path),
        date=row["survey_date"],
        height_datum=row["height_datum"],
        scale_source=row["scale_source"],
        scale_sigma_percent=row["scale_sigma_percent"],
        photo_folder=row["photo_folder"],
        faces=faces,
        photos=(),
        cracks=(),
        standard=standard,
        bridge=read_bridge(package, frame, crs, row["bridge_digest"]),
        warnings=(row["warnings"] or "").splitlines(),
        previous_date=_previous_date(package, row),
        retired_number=max([row["last_crack_number"] or 0, *map(id_number, mentioned)]),
        carried_defect_ids=frozenset(_json(row, "carried_defect_ids", [], path)),
        particulars=read_particulars(package),
        judgements=read_judgements(package, standard),
        previous_quantities=read_previous_quantities(package),
        drift=np.array(_json(row, "bridge_drift", np.eye(4, 3), path), float),
    )


def read_inspection(package: GeoPackage, pictures: bool = True) -> Inspection:
    """Reads a survey as its rows stand, before a reviewer's edits are applied. It has no quantities or notes yet.

    Without `pictures` it lacks the chips, and must not be written back.
    """
    site = read_site(package)
    cracks, user_columns = read_cracks(package, site.frame, site.crs, site.standard, pictures)
    changes = read_changes(package, site.frame, site.crs, pictures)
    names = {crack.crack_id for crack in cracks}
    # A drawn crack has no width points to leave behind, so only this list shows that one was deleted.
    carried = _json(_survey_row(package), "carried_ids", [], site.path)
    if package.version < _KEEPS_HISTORY_SINCE:
        cracks, carried = _with_history(cracks, changes)
    cracks += [
        Crack(name, (), origin=Origin.MANUAL, standing=Standing.REMOVED, edit=Edit.HERE)
        for name in carried
        if name not in names
    ]
    photos = read_photos(package, site.frame, site.crs)
    defects, defect_columns = read_defects(package, site)
    return replace(
        site,
        photos=photos,
        cracks=cracks,
        changes=changes,
        user_columns=user_columns,
        defects=defects,
        defect_columns=defect_columns,
    )


def write_inspection(package: GeoPackage, inspection: Inspection, stored: Inspection | None = None) -> None:
    """Writes an assessed survey. Given what is `stored` in this very file, it leaves alone what has not changed."""
    package.upgrade()
    crs = inspection.crs
    for layer in schema.CRACK_LAYERS:
        cracks = [crack for crack in inspection.cracks if layer_of(crack) is layer]
        fids = [c.saved.fid if stored and c.saved and c.saved.layer == layer.name else None for c in cracks]
        _write_cracks(package, inspection, layer, cracks, fids)
    _write_widths(package, inspection, stored)
    if stored is None:
        write_photos(package, inspection)
        write_faces(package, inspection)
    write_report_rows(package, inspection)
    _write_elevations(package, inspection)
    write_bridge(package, inspection)
    write_defects(package, inspection, [defect.fid if stored else None for defect in inspection.defects])
    write_changes(package, inspection.changes, inspection.frame, crs)
    write_heading(package, {name: [value] for name, value in _survey_fields(inspection).items()}, crs)
    _add_view(package)
    write_styles(package, survey_styles(inspection.standard))


def write_revision(package: GeoPackage, inspection: Inspection, earlier: Inspection) -> None:
    """Takes a file that holds `earlier` to a revision of it, by writing only the records that are other objects."""
    crs, names = inspection.crs, differing_ids(earlier.cracks, inspection.cracks)
    own_before = set(package.own_layers)
    revised = replace(inspection, cracks=[crack for crack in inspection.cracks if crack.crack_id in names])
    for layer in schema.CRACK_LAYERS:
        cracks = [crack for crack in revised.cracks if layer_of(crack) is layer]
        fids = fids_of(package, layer, [crack.crack_id for crack in cracks])
        _write_cracks(package, inspection, layer, cracks, fids, ("crack_id", names))
    _write_widths(package, inspection, earlier)
    _write_elevations(package, revised, ("crack_id", names))
    write_report_rows(package, inspection)
    if inspection.bridge is not earlier.bridge:
        write_bridge(package, inspection)
    if {*inspection.defects} != {*earlier.defects}:
        write_defects(package, inspection, fids_of(package, schema.DEFECTS, [d.defect_id for d in inspection.defects]))
    names = differing_ids(earlier.changes, inspection.changes)
    changes = [change for change in inspection.changes if change.crack_id in names]
    write_changes(package, changes, inspection.frame, crs, ("crack_id", names))
    write_heading(package, {name: [value] for name, value in _survey_fields(inspection).items()}, crs)
    _add_view(package)
    if package.own_layers != own_before:
        write_styles(package, survey_styles(inspection.standard))


def differing_ids(first: Sequence[Crack | Change], second: Sequence[Crack | Change]) -> set[str]:
    """Returns the IDs of the records that only one of two lists has."""
    return {record.crack_id for record in {*first} ^ {*second}}


def relink(path: Path, photo_folder: str | None, image: str | None) -> None:
    """Records where a survey's photos are now, or the orthomosaic that it was mapped from."""
    with edited(path, Content.SURVEY) as package:
        package.database.execute("UPDATE survey SET photo_folder = ?1 WHERE ?1 NOTNULL", [photo_folder])
        package.database.execute("UPDATE faces SET image = ?1 WHERE ?1 NOTNULL", [image])


def _previous_date(package: GeoPackage, row: dict[str, Any]) -> Date | None:
    if package.version >= _KEEPS_HISTORY_SINCE:
        return row["previous_date"]
    return max(filter(None, typed(package.distinct(schema.CHANGES, "old_date"), schema.DATE)), default=None)


def _survey_row(package: GeoPackage) -> dict[str, Any]:
    rows = package.read(schema.SURVEY)
    return {name: rows[name][-1] for name in schema.SURVEY.fields}


def _json(row: dict[str, Any], name: str, default: Any, path: Path) -> Any:
    try:
        return json.loads(row[name]) if row[name] else default
    except ValueError:
        raise InputError(f"{path}: in survey, {name} has been changed. Undo that, or empty it.") from None


def _provenance(row: dict[str, Any], path: Path) -> Provenance:
    return Provenance(
        **{each.name: row[each.name] for each in fields(Provenance)} | {"options": _json(row, "options", {}, path)}
    )


def _standard(row: dict[str, Any], path: Path) -> Standard:
    """Format 1 knew only the default standard."""
    return parse_standard(row["standard_toml"], row["material"], path) if row["standard_toml"] else load_standard(None)


def _survey_fields(inspection: Inspection) -> dict[str, Any]:
    datum, standard = inspection.frame.crs.datum, inspection.standard
    carried = [
        c.crack_id for c in inspection.cracks if c.present and c.origin is Origin.MANUAL and c.edit is Edit.EARLIER
    ]
    return vars(inspection.provenance) | {
        "options": json.dumps(inspection.provenance.options),
        "standard": standard.table.name,
        "standard_toml": standard.text,
        "material": standard.material,
        "bridge_digest": inspection.bridge.digest,
        "bridge_drift": None
        if np.array_equal(inspection.drift, np.eye(4, 3))
        else json.dumps(inspection.drift.tolist()),
        "survey_date": inspection.date,
        "previous_date": inspection.previous_date,
        "last_crack_number": inspection.last_number,
        "carried_ids": json.dumps(carried) if carried else None,
        "carried_defect_ids": json.dumps(sorted(inspection.carried_defect_ids))
        if inspection.carried_defect_ids
        else None,
        "horizontal_datum": datum.name if datum else None,
        "height_datum": inspection.height_datum,
        "photo_folder": inspection.photo_folder,
        "scale_source": inspection.scale_source,
        "scale_sigma_percent": inspection.scale_sigma_percent,
        "warnings": "\n".join(inspection.warnings),
        "assessment_notes": "\n".join(inspection.notes),
    }


def _write_cracks(
    package: GeoPackage,
    inspection: Inspection,
    layer: schema.Layer,
    cracks: Sequence[Crack],
    fids: Sequence[int | None],
    only: Only = None,
) -> None:
    rows = NewRows(
        fields=crack_columns(cracks, inspection.standard) | ({} if layer is schema.CRACKS else aside_columns(cracks)),
        shapes=to_multilines([crack.lines for crack in cracks], onto_map(inspection.frame, inspection.crs)),
        fids=fids,
        user_values=[crack.review.user_values for crack in cracks],
        user_types=inspection.user_columns,
    )
    write_layer(package, layer, rows, inspection.crs, only)


def _write_widths(package: GeoPackage, inspection: Inspection, stored: Inspection | None) -> None:
    """Width points are most of the rows, and few of them change with a review."""
    cracks, changed = [crack for crack in inspection.cracks if crack.standing is Standing.CURRENT], None
    if stored is not None and fits(package, schema.WIDTHS, inspection.crs):
        before = {crack.crack_id: crack.widths for crack in stored.cracks if crack.standing is Standing.CURRENT}
        same = {crack.crack_id for crack in cracks if before.get(crack.crack_id) is crack.widths}
        changed = {crack.crack_id for crack in (*stored.cracks, *cracks)} - same
        cracks = [crack for crack in cracks if crack.crack_id not in same]
    columns, widths = width_columns(cracks)
    points = shapely.points(onto_map(inspection.frame, inspection.crs)(widths.points) if len(widths) else widths.points)
    write_layer(
        package,
        schema.WIDTHS,
        NewRows(columns, points),
        inspection.crs,
        None if changed is None else ("crack_id", changed),
    )
    package.database.execute("CREATE INDEX IF NOT EXISTS widths_by_crack ON widths (crack_id)")


def _write_elevations(package: GeoPackage, inspection: Inspection, only: Only = None) -> None:
    """Writes the cracks of the faces whose images are elevations, and not maps, in those faces' own metres."""
    in_plan = {face.face_id for face in inspection.faces if face.face.drawn_in_plan}
    cracks = [c for c in inspection.cracks if c.standing is Standing.CURRENT and not in_plan.issuperset(c.face_ids)]
    drawn = [
        (face.face_id, cracks[i], tuple(lines))
        for face, own in zip(inspection.faces, cracks_laid_flat(cracks, inspection.faces), strict=True)
        for i, lines in own
        if face.face_id not in in_plan
    ]
    columns = crack_columns([crack for _, crack, _ in drawn], inspection.standard) | {
        "face_id": [each[0] for each in drawn]
    }
    shapes = to_multilines([lines for *_, lines in drawn], onto_map(None, SITE_GRID))
    write_layer(package, schema.ELEVATIONS, NewRows(columns, shapes), SITE_GRID, only)


def _add_view(package: GeoPackage) -> None:
    view = schema.VIEW
    for statement in (
        f"CREATE VIEW IF NOT EXISTS {view} AS SELECT * FROM cracks WHERE {schema.NOT_REJECTED}",
        f"""INSERT OR REPLACE INTO gpkg_contents (table_name, data_type, identifier, min_x, min_y, max_x, max_y, srs_id)
            SELECT '{view}', data_type, '{view}', min_x, min_y, max_x, max_y, srs_id
            FROM gpkg_contents WHERE table_name = 'cracks'""",
        f"""INSERT OR REPLACE INTO gpkg_geometry_columns SELECT '{view}', column_name, geometry_type_name, srs_id, z, m
            FROM gpkg_geometry_columns WHERE table_name = 'cracks'""",
    ):
        package.database.execute(statement)


def _with_history(cracks: Sequence[Crack], changes: Sequence[Change]) -> tuple[list[Crack], list[str]]:
    """Recovers from the changes what format 2 did not keep. Returns the cracks, and the IDs of those carried over."""
    unseen = [change for change in changes if change.kind in (ChangeKind.NOT_FOUND, ChangeKind.NOT_OBSERVED)]
    carried = {change.new_crack_id: change.old.date for change in unseen if change.new_crack_id}
    compared, rejection = {change.new_crack_id for change in changes}, Review(ReviewState.REJECTED).digests()
    recovered = []
    for crack in cracks:
        if crack.origin is Origin.MANUAL and crack.crack_id in carried:
            evidence = replace(crack.evidence, survey_date=carried[crack.crack_id])
            crack = replace(crack, edit=Edit.EARLIER, evidence=evidence)
        elif changes and crack.origin is Origin.MODEL and crack.standing is Standing.CURRENT:
            # Only a crack that had inherited a rejection was left out of the changes.
            crack = crack if crack.crack_id in compared else replace(crack, inherited=rejection)
        recovered.append(crack)
    return recovered + [_dormant(change) for change in unseen if change.new_crack_id is None], list(carried)


def _dormant(change: Change) -> Crack:
    old = change.old
    return Crack(
        crack_id=change.crack_id,
        lines=change.lines,
        standing=Standing(change.kind.value),
        size=Size(old.length_m, old.width_mean_mm, old.width_max_mm, old.width_sigma_mm),
        evidence=Evidence(survey_date=old.date),
        place=Place(face=change.face, element=change.element),
        grade=Grade(severity=old.severity),
    )
