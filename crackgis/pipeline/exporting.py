"""`report` and `export`. Both grade the survey afresh in memory, so they follow a review at once."""

from dataclasses import replace
from pathlib import Path

import pyproj

from crackgis.assessment.national_elements import has_condition_states
from crackgis.errors import InputError, file_errors_explained
from crackgis.files import PathLike, as_text, publishing
from crackgis.garbage import seldom_collected
from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.pipeline.archive.index import current_index
from crackgis.pipeline.loading import load
from crackgis.records.change import History
from crackgis.records.inspection import Inspection
from crackgis.reporting.document.blocks import Document
from crackgis.reporting.document.writing import ENDINGS, is_our_page, write_document
from crackgis.reporting.portfolio.tables import INDEX_TABLES, PLACED_INDEX_TABLES, index_table
from crackgis.reporting.tables import TABLES, Table, change_table, survey_table, with_places, write_csv, write_geojson
from crackgis.reporting.units import Units, converted, parse_units
from crackgis.store.geopackage import Content, content_of
from crackgis.store.histories import read_history

_LAYERS: dict[Content, dict[str, tuple[str, ...]]] = {  # that each format can hold, the default first
    Content.SURVEY: {
        ".dxf": ("cracks",),
        ".csv": TABLES,
        ".geojson": ("cracks", "changes", "defects", "photos"),
        ".xlsx": TABLES,
        ".glb": ("cracks",),
    },
    Content.HISTORY: dict.fromkeys((".csv", ".geojson", ".xlsx"), ("changes",)),
    Content.INDEX: {".csv": INDEX_TABLES, ".geojson": PLACED_INDEX_TABLES, ".xlsx": INDEX_TABLES},
}


@seldom_collected()
def report(
    survey: PathLike, output: PathLike, *, title: str | None = None, units: str | None = None, overwrite: bool = False
) -> Path:
    """Writes the report of a survey, of the result of `track` with its last survey, or of an archive's index."""
    from crackgis.reporting.portfolio.report import portfolio_report

    path, target, system = Path(survey).resolve(), _target(output, ENDINGS, overwrite), parse_units(units)
    with file_errors_explained(target):
        if content_of(path) is Content.INDEX:
            with current_index(path) as package:
                document = portfolio_report(title or "Bridge portfolio", package, system, target.parent)
        else:
            document = _survey_report(path, title, system)
        with publishing(target) as draft:
            write_document(draft, document)
    return target


def _survey_report(path: Path, title: str | None, units: Units) -> Document:
    from crackgis.reporting.report.contents import inspection_report

    inspection: Inspection | None
    if content_of(path) is Content.HISTORY:
        inspection, history = _with_last_survey(path)
        changes = history.changes
    else:
        inspection = load(path)
        changes = inspection.changes
    name = title or (inspection and inspection.particulars.structure_name) or as_text(path.stem)
    return inspection_report(name, inspection, [c for c in changes if not c.withdrawn], units)


@seldom_collected()
def export(
    survey: PathLike,
    output: PathLike,
    *,
    face: str | None = None,
    layer: str | None = None,
    decimal_comma: bool = False,
    units: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Writes a layer in the format of the output's ending. Rejected cracks are left out."""
    path, target = Path(survey).resolve(), _target(output, tuple(_LAYERS[Content.SURVEY]), overwrite)
    kind, content, system = target.suffix.lower(), content_of(path), parse_units(units)
    held = _LAYERS[content or Content.SURVEY].get(kind, ())
    every, face = kind == ".xlsx" and not layer, face and face.upper()
    layer = (layer or (held or ["cracks"])[0]).lower()
    if layer not in held:
        choice = f"Choose from: {', '.join(held)}." if held else "Give a survey."
        raise InputError(f"{path.name}: '{layer}' cannot be written as {kind}. {choice}")
    if face and (layer != "cracks" or every or content is Content.INDEX):
        raise InputError("--face chooses among a survey's cracks. Leave it out for any other layer.")
    with file_errors_explained(target), publishing(target) as draft:
        if content is Content.INDEX:
            with current_index(path) as package:
                tables = {name: index_table(package, name, system) for name in (held if every else [layer])}
            _write_tables(draft, tables, LocalFrame(WGS84), WGS84, decimal_comma)
            return target
        source = read_history(path) if content is Content.HISTORY else _on_face(load(path, pictures=False), face)
        if isinstance(source, Inspection) and kind == ".dxf":
            from crackgis.reporting.dxf.writing import write_dxf

            write_dxf(draft, source, face, system, target.with_name(f"{target.stem}_images"))
        elif isinstance(source, Inspection) and kind == ".glb":
            from crackgis.reporting.model_3d import write_glb

            write_glb(draft, source, face, system)
        elif kind == ".geojson" and source.crs.geodetic_crs is None:
            raise InputError(
                f"{path.name} is on a local grid, and GeoJSON needs a place on the map. Export DXF or CSV."
            )
        else:
            names = _sheets(source) if every and isinstance(source, Inspection) else [layer]
            tables = {name: _table(source, name, system) for name in names}
            _write_tables(draft, tables, source.frame, source.crs, decimal_comma)
    return target


def _write_tables(
    path: Path, tables: dict[str, Table], frame: LocalFrame, crs: pyproj.CRS, decimal_comma: bool
) -> None:
    """Writes the tables in the format of the path's ending. Only a workbook is given more than one."""
    kind, first = path.suffix.lower(), next(iter(tables.values()))
    if kind == ".xlsx":
        from crackgis.reporting.workbook import write_workbook

        write_workbook(path, {name: with_places(table, frame, crs) for name, table in tables.items()})
    elif kind == ".csv":
        write_csv(path, with_places(first, frame, crs), decimal_comma)
    else:
        write_geojson(path, first, frame)


def _table(source: Inspection | History, name: str, units: Units) -> Table:
    if isinstance(source, Inspection):
        return survey_table(source, name, units)
    table = change_table(source.changes)
    return replace(table, columns=converted(table.columns, units))


def _sheets(inspection: Inspection) -> list[str]:
    """Returns the tables that a survey has anything to say in."""
    filled = {
        "elements": has_condition_states(inspection.standard),
        "defects": inspection.defects,
        "changes": inspection.changes,
    }
    return [name for name in TABLES if filled.get(name, True)]


def _on_face(inspection: Inspection, face: str | None) -> Inspection:
    """Keeps only the cracks and defects that lie on one face, if one is given."""
    if not face:
        return inspection
    if face not in (names := [each.face_id for each in inspection.faces]):
        raise InputError(f"--face {face}: {inspection.path.name} has only {', '.join(names)}.")
    cracks = [crack for crack in inspection.cracks if face in crack.face_ids]
    return replace(inspection, cracks=cracks, defects=[each for each in inspection.defects if each.face_id == face])


def _with_last_survey(path: Path) -> tuple[Inspection | None, History]:
    """Returns a result of `track`, and its last survey under the lasting IDs if that is still beside it."""
    history = read_history(path)
    last = history.surveys[-1]
    if not (source := (path.parent / last.file).resolve()).is_file() or content_of(source) is not Content.SURVEY:
        return None, history
    inspection = load(source)
    if inspection.provenance.fingerprint != last.survey_fingerprint:
        raise InputError(f"{path}: its last survey has been mapped again since. Run crackgis track again first.")
    history, counting = read_history(path, inspection.frame), {crack.crack_id for crack in inspection.counted}
    latest = [change for change in history.changes if change.new.date == last.survey_date]
    lasting = {change.new_crack_id: change.crack_id for change in reversed(latest)}
    cracks = [replace(crack, crack_id=lasting.get(crack.crack_id, f"{crack.crack_id}+")) for crack in inspection.cracks]
    # A crack may have been rejected since it was tracked.
    changes = [
        c for c in history.changes if c.new.date != last.survey_date or c.new_crack_id in counting or not c.new_crack_id
    ]
    return _following(replace(inspection, cracks=cracks), history), replace(history, changes=changes)


def _following(inspection: Inspection, history: History) -> Inspection:
    """Gives a survey that was mapped without --previous the quantities of the one that it was tracked after."""
    source = history.path.parent / history.surveys[-2].file
    if inspection.previous_date or not source.is_file() or content_of(source) is not Content.SURVEY:
        return inspection
    earlier = load(source, pictures=False)
    if earlier.standard.tables != inspection.standard.tables:
        return inspection
    defects = [replace(defect, inherited={}) for defect in inspection.defects]  # none is known to be new
    return replace(inspection, previous_date=earlier.date, previous_quantities=earlier.quantities, defects=defects)


def _target(output: PathLike, endings: tuple[str, ...], overwrite: bool) -> Path:
    """Checks the output. A file that is there may have been worked on since, as drawings and spreadsheets are."""
    target = Path(output).resolve()
    if target.suffix.lower() not in endings or target.is_dir():
        raise InputError(f"{target}: the output's name must end in {' or '.join(endings)}.")
    with file_errors_explained(target):
        if target.exists() and not overwrite and not (endings is ENDINGS and is_our_page(target)):
            raise InputError(f"{target} already exists. Choose another name, or add --overwrite.")
        target.parent.mkdir(parents=True, exist_ok=True)
    return target
