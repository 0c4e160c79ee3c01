"""Takes a mapped survey to its published GeoPackage, with all that earlier runs and surveys hand on to it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from crackgis.assessment.grading import assess
from crackgis.assessment.intake import inspection_of
from crackgis.errors import AnotherSurvey, InputError, NothingInCommon
from crackgis.files import require_replaceable
from crackgis.growth.following_bridge import with_bridge_of
from crackgis.growth.inheritance import check_order, inherit
from crackgis.growth.registration import Registration, register
from crackgis.growth.rerun import carry_over, is_rerun, of_another_date, rerun_registration, with_ids
from crackgis.inputs.orthomosaic import raster_kind
from crackgis.orthophoto.images import image_path
from crackgis.pipeline.cache import file_facts
from crackgis.pipeline.drafts import publish_together
from crackgis.pipeline.loading import load
from crackgis.pipeline.planning import Plan, own_images
from crackgis.pipeline.regrading import with_bridge
from crackgis.records.inspection import Inspection
from crackgis.records.survey import Survey
from crackgis.store.database import compact, copy_database, refuse_if_open
from crackgis.store.geopackage import Content, content_of, drafted, opened
from crackgis.store.schema import CRACK_LAYERS
from crackgis.store.surveys import write_inspection

_MOST_ATTEMPTS = 3
_NOTED_SHARE = 0.02  # of the area, that was not searched


def check_earlier_files(plan: Plan) -> None:
    """Refuses, before any photo is searched, what is already known to be wrong with `--previous` or the output."""
    if plan.options.previous:
        check_order(load(plan.options.previous, pictures=False), plan.date)
    if plan.existing is not None:
        images = [path for path in own_images(plan.output) if plan.image and raster_kind(path) == "ours"]
        require_replaceable([plan.output, *images])
        old, source = load(plan.output, pictures=False), plan.existing.provenance.source_digest
        if source not in (None, plan.provenance.source_digest) and of_another_date(old.date, plan.date):
            _refuse_if_worked_on(old)


def publish_survey(survey: Survey, plan: Plan, drafts: Path) -> Inspection:
    """Writes the GeoPackage, and moves it and the drafted images into place."""
    output, draft = plan.output, drafts / "survey.gpkg"
    fresh = inspection_of(survey, output, drafts, plan.provenance, plan.standard)
    for _ in range(_MOST_ATTEMPTS):
        refuse_if_open(output)
        before = file_facts([output])
        inspection = _write_draft(fresh, plan, draft)
        refuse_if_open(output)
        if file_facts([output]) == before:  # or a mark was saved meanwhile, which the draft lacks
            break
    else:
        raise InputError(f"{output} is being edited in another program. Save and close it there, then try again.")

    earlier = own_images(output) if output.exists() and content_of(output) else set()
    images = sorted(drafts.glob("*.tif"))
    publish_together(draft, output, images)
    statistics = [output.with_name(f"{image.name}.aux.xml") for image in images]  # QGIS's, of the old images
    unused = earlier - own_images(output) - {image_path(output, 0)}  # of faces that are no longer there
    for path in [*statistics, *(path for path in unused if raster_kind(path) == "ours")]:
        with suppress(OSError):  # the survey is whole, whether or not another program lets these go
            path.unlink()
    return inspection


def _write_draft(fresh: Inspection, plan: Plan, draft: Path) -> Inspection:
    draft.unlink(missing_ok=True)
    replacing = plan.output.exists()
    old = load(plan.output) if replacing and content_of(plan.output) else None
    inspection = _finished(fresh, plan, old)
    if replacing:
        copy_database(plan.output, draft)
    with drafted(draft, plan.output, Content.SURVEY) as package:
        write_inspection(package, inspection)
    if replacing:
        compact(draft)
    return inspection


def _finished(inspection: Inspection, plan: Plan, old: Inspection | None) -> Inspection:
    """Takes over the work done on an earlier run of this survey, and then what the previous survey hands on."""
    onto_old = old and rerun_registration(old, inspection)
    if old and not (onto_old and is_rerun(old, inspection, onto_old)):
        _refuse_if_worked_on(old)
        rerun = None
    else:
        rerun = old
        inspection = replace(inspection, date=inspection.date or (old.date if old else None))
    previous, registration, notes = _previous_survey(inspection, plan)

    if rerun and onto_old:
        inspection = carry_over(rerun, inspection, onto_old, inherits_next=previous is not None)
    if previous and registration:
        inspection = with_bridge_of(previous, inherit(previous, inspection, registration), registration)
    if old and onto_old and (previous is None or _has_own_bridge(old, previous)):
        drift = inspection.drift
        inspection = with_bridge_of(old, inspection, onto_old)
        inspection = replace(inspection, drift=drift) if previous else inspection
    inspection = replace(inspection, warnings=[*_cautions(inspection), *inspection.warnings, *notes, *plan.notes])
    return assess(with_bridge(with_ids(inspection), plan.bridge))


def _has_own_bridge(old: Inspection, previous: Inspection) -> bool:
    """Says whether the output's bridge is a later word than the previous survey's."""
    return bool(old.bridge) and (old.previous_date is not None or old.bridge.digest != previous.bridge.digest)


def _previous_survey(inspection: Inspection, plan: Plan) -> tuple[Inspection | None, Registration | None, list[str]]:
    """Returns the survey to take over from, laid on this one, and a note for each visit that could not be."""
    notes: list[str] = []
    for path in [plan.options.previous] if plan.options.previous else plan.visit.earlier if plan.visit else ():
        previous = load(path)
        check_order(previous, inspection.date)
        try:
            return previous, register(previous, inspection), notes
        except NothingInCommon:
            if plan.options.previous:
                raise
            notes.append(f"Not compared with {path.name}: they show no surface in common.")
    return None, None, notes


def _refuse_if_worked_on(old: Inspection) -> None:
    with opened(old.path, Content.SURVEY) as package:
        if (
            old.defects
            or old.particulars
            or old.judgements
            or any(crack.worked_on for crack in old.cracks)
            or package.has_users_work(apart_from=CRACK_LAYERS)
        ):
            raise AnotherSurvey(
                f"{old.path} holds reviews or other work on another survey{f' ({old.date})' if old.date else ''}, "
                "which --overwrite would destroy. Choose another output. If this is a later survey of the same "
                f"structure, add --previous {old.path.name} to carry the reviews on.",
                option="previous",
            )


def _cautions(inspection: Inspection) -> Iterator[str]:
    """Yields what keeps "nothing found" from meaning "sound"."""
    area_m2, searched_m2 = sum(face.area_m2 for face in inspection.faces), inspection.searched[:, 0].sum()
    if searched_m2 and area_m2 - searched_m2 > _NOTED_SHARE * area_m2:
        yield (
            f"{area_m2 - searched_m2:,.1f} m2 was photographed but not searched, being hidden, too slanted, "
            "too coarse, blurred or dark, or taken for sky, water or vegetation. It is hatched in the coverage layer."
        )
    if inspection.date is None:
        yield "The survey's date is unknown. Give it with --date YYYY-MM-DD."
