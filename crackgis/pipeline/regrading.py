"""`regrade`: assesses a stored survey again, after a review or by another standard or bridge."""

from dataclasses import replace
from pathlib import Path

from crackgis.assessment.edits import apply_edits
from crackgis.assessment.grading import assess
from crackgis.assessment.standard import load_standard
from crackgis.errors import InputError, file_errors_explained
from crackgis.files import PathLike
from crackgis.garbage import seldom_collected
from crackgis.growth.following_bridge import with_drawn_bridge
from crackgis.inputs.bridge_file import BridgeFile
from crackgis.pipeline.archive.index import refresh_index
from crackgis.pipeline.cache import content_digest
from crackgis.pipeline.drafts import held
from crackgis.pipeline.options import parse_options
from crackgis.records.inspection import Inspection
from crackgis.records.standard import Standard
from crackgis.reporting.portfolio.summary import Portfolio
from crackgis.reporting.summary import Summary, summarise
from crackgis.store.geopackage import Content, content_of, edited
from crackgis.store.surveys import read_inspection, write_inspection

_UNUSED_FEATURES = "Not used from the bridge file: "


@seldom_collected()
def regrade(
    survey: PathLike, standard: str | Path | None = None, bridge: PathLike | None = None, structure: str | None = None
) -> Summary | Portfolio:
    """Does as `crackgis regrade` does, in place. Whatever is not given stays as it is.

    An archive's index takes in the latest reviews of its surveys, and gives a `Portfolio`.
    """
    path, options = Path(survey).resolve(), parse_options({"bridge": bridge, "structure": structure})
    with file_errors_explained(path):
        if content_of(path) is Content.INDEX:
            if standard or bridge:
                raise InputError(f"{path} is an index. Give --standard or --bridge to each survey that it lists.")
            return Portfolio(path, refresh_index(path))
        drawn = BridgeFile(options.bridge, structure) if options.bridge else None
        return summarise(rewrite(path, load_standard(standard) if standard else None, drawn))


def rewrite(path: Path, standard: Standard | None, bridge: BridgeFile | None) -> Inspection:
    """Reads, grades and writes in one transaction, so that no edit can be saved in between and lost."""
    with held(path), edited(path, Content.SURVEY) as package:
        stored = read_inspection(package)
        inspection = assess(with_bridge(with_standard(apply_edits(stored), standard), bridge))
        write_inspection(package, inspection, stored)
    return inspection


def with_standard(inspection: Inspection, standard: Standard | None) -> Inspection:
    """Returns the inspection under another standard, without the earlier severities if those are on another scale."""
    if standard is None:
        return inspection
    changes = inspection.changes
    if standard.scale != inspection.standard.scale:
        changes = [replace(change, old=replace(change.old, severity=None)) for change in changes]
    comparable = inspection.previous_quantities if standard.tables == inspection.standard.tables else ()
    return replace(inspection, standard=standard, changes=changes, previous_quantities=comparable)


def with_bridge(inspection: Inspection, file: BridgeFile | None) -> Inspection:
    if file is None:
        return inspection
    drawn = file.placed(inspection.frame, inspection.crs)
    warnings = [note for note in inspection.warnings if not note.startswith(_UNUSED_FEATURES)]
    if file.unused:
        warnings.append(f"{_UNUSED_FEATURES}{', '.join(file.unused)}. Elements are polygons, and the axis is one line.")
    return with_drawn_bridge(replace(inspection, warnings=warnings), replace(drawn, digest=bridge_digest(file)))


def bridge_digest(bridge: BridgeFile) -> str:
    return content_digest(bridge.path) + (bridge.structure or "")
