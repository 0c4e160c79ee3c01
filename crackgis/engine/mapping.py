"""`map`: from the user's inputs to a published GeoPackage, under the rules for reruns."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import filelock
import numpy as np

import crackgis
from crackgis.assessment.reviews import carry_reviews
from crackgis.assessment.severity import MODERATE_FROM_MM
from crackgis.engine.cache import RunCache, cache_root, digest, file_facts
from crackgis.engine.flight import map_flight
from crackgis.engine.job import Job
from crackgis.engine.options import Options, parse_options
from crackgis.engine.orthomosaic import map_orthomosaic
from crackgis.engine.tasks import Progress, local_workers
from crackgis.errors import InputError, file_errors_explained
from crackgis.files import publish
from crackgis.geometry.views import COARSEST_SEARCHED_MM
from crackgis.inputs.orthomosaic import Orthomosaic, open_orthomosaic, raster_kind
from crackgis.inputs.survey import SurveyInputs, gather
from crackgis.outputs.geopackage import read_layer, refuse_if_open, stored_survey, write_geopackage
from crackgis.outputs.rows import survey_rows
from crackgis.outputs.schema import LAYERS, Row
from crackgis.outputs.summary import Summary, counted, read_summary
from crackgis.records import Survey
from crackgis.segmentation.runtimes import resolve_device
from crackgis.segmentation.segmenter import checked_model

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Plan:
    """What a run would do, known from headers alone."""

    inputs: SurveyInputs
    orthomosaic: Orthomosaic | None
    options: Options
    output: Path
    image: Path | None  # the image that it would write
    provenance: Row
    already_done: bool


def map_survey(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    progress: Progress | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Summary | Plan:
    """Maps one survey, as `crackgis map` does; the options are the command's, with `_` for `-`.

    Returns a `Summary`, or with `dry_run` the `Plan`. Raises `InputError` for a mistake that the user can put right.
    """
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not paths:
        raise InputError("No input was given. Name photos, a folder of photos or an orthomosaic.")
    with file_errors_explained(output):
        plan = _plan([Path(os.path.abspath(path)) for path in paths], Path(output).resolve(), parse_options(options))
        if dry_run:
            return plan
        if not plan.already_done:
            _run(plan, progress or (lambda stage, done, total: None))
    return read_summary(plan.output, plan.already_done)


def _plan(paths: list[Path], output: Path, options: Options) -> Plan:
    if output.suffix.lower() != ".gpkg" or output.is_dir():
        raise InputError(f"{output}: the output must be a GeoPackage file, such as -o bridge.gpkg.")
    model_version = checked_model(options.model, options.tiling).version
    inputs = gather(paths)
    ortho = None
    if inputs.orthomosaic is not None:
        ortho = open_orthomosaic(inputs.orthomosaic, None if inputs.photos else options.input_crs)
        if ortho.path.resolve() == output:
            raise InputError(f"{output} is the input. Choose another name for the output.")
    if options.distance and not inputs.photos:
        raise InputError("--distance is for photos. An orthomosaic has its own scale, so leave the option out.")
    image = output.with_suffix(".ortho.tif") if ortho is None and not options.no_ortho else None
    sources = [photo.path for photo in inputs.photos.values()] + list(ortho.files if ortho else ())
    settings = options.affecting_result()
    provenance = {
        "product_version": crackgis.__version__,
        "model_version": model_version,
        "options": json.dumps(settings),
        "fingerprint": digest([crackgis.__version__, model_version, settings, file_facts(sources)]),
    }

    stored = stored_survey(output) if output.exists() else None
    same_run = stored is not None and stored["fingerprint"] == provenance["fingerprint"]
    already_done = same_run and not options.overwrite and (image is None or image.exists())
    if not already_done:
        if output.exists() and not same_run and not options.overwrite:
            what = "holds a run with other inputs or options" if stored else "already exists"
            raise InputError(f"{output} {what}. Choose another name, or add --overwrite, which keeps its reviews.")
        if image is not None and not options.overwrite and raster_kind(image) == "foreign":
            raise InputError(f"{image} exists and is not from crackgis. Choose another name, or add --overwrite.")
        refuse_if_open(output)
    options = replace(options, device=resolve_device(options.device))
    return Plan(inputs, ortho, options, output, image, provenance, already_done)


def _run(plan: Plan, progress: Progress) -> None:
    output = plan.output
    with _drafts(output) as drafts, local_workers(plan.options.workers, progress) as workers:
        cache = RunCache(output, plan.provenance["fingerprint"])
        job = Job(plan.inputs, plan.options, workers, cache, output.with_suffix(".ortho.tif"), drafts / "image.tif")
        if plan.inputs.photos or plan.orthomosaic is None:
            survey = map_flight(job, plan.orthomosaic)
        else:
            survey = map_orthomosaic(job, plan.orthomosaic)
        progress("Writing", 0, 1)
        refuse_if_open(output)
        _write(drafts / "survey.gpkg", replace(survey, warnings=[*_cautions(survey), *survey.warnings]), plan)
        refuse_if_open(output)
        if plan.image is not None:
            publish(job.image_draft, plan.image)
            Path(f"{plan.image}.aux.xml").unlink(missing_ok=True)  # QGIS's statistics of the image replaced
        publish(drafts / "survey.gpkg", output)
        cache.clear()
        progress("Writing", 1, 1)


@contextmanager
def _drafts(output: Path) -> Iterator[Path]:
    """An empty folder on the output's disk, held by one run at a time. The lock dies with its process."""
    drafts = output.with_name(f".{output.name}.draft")
    try:
        lock = filelock.FileLock(cache_root() / f"{digest(str(output))}.lock", timeout=0).acquire()
    except filelock.Timeout:
        raise InputError(f"Another crackgis run is writing {output}. Wait for it, or choose another name.") from None
    with lock:
        shutil.rmtree(drafts, ignore_errors=True)
        drafts.mkdir(parents=True)
        try:
            yield drafts
        finally:
            shutil.rmtree(drafts, ignore_errors=True)


def _write(draft: Path, survey: Survey, plan: Plan) -> None:
    layers, user_fields = survey_rows(survey, plan.output, plan.provenance), {}
    if plan.output.exists() and stored_survey(plan.output):
        shutil.copyfile(plan.output, draft)
        cracks, fields = read_layer(draft, "cracks", survey.frame)
        user_fields = {name: kind for name, kind in fields.items() if name not in LAYERS["cracks"][1]}
        old = {"cracks": cracks, "widths": read_layer(draft, "widths", survey.frame)[0]}
        if kept := carry_reviews(old, layers, user_fields, in_plan=survey.face.kind == "deck"):
            note = f"Kept, as reviewed or drawn but not found by this run: {counted(kept, 'crack')}."
            layers["survey"][0]["warnings"] = "\n".join([*survey.warnings, note])
    write_geopackage(draft, layers, survey.frame, survey.crs, user_fields)


def _cautions(survey: Survey) -> Iterator[str]:
    """What keeps "nothing found" from meaning "sound"."""
    parts = sorted(survey.coverage, key=lambda part: part.gsd_mm)
    areas_m2 = np.array([part.polygon_uv.area for part in parts])
    typical = parts[int(np.searchsorted(areas_m2.cumsum(), areas_m2.sum() / 2))]
    searched = np.array([part.n_views > 0 for part in parts])
    if typical.min_width_mm > MODERATE_FROM_MM:
        verdict = (
            f"Pixels over {COARSEST_SEARCHED_MM:.0f} mm are not searched. "
            if typical.gsd_mm > COARSEST_SEARCHED_MM
            else f"A crack under {typical.min_width_mm:.2f} mm is likely to be missed. "
        )
        yield (
            f"Fine cracks cannot be seen at this resolution ({typical.gsd_mm:,.2f} mm per pixel). {verdict}"
            f"The first grade's limit of {MODERATE_FROM_MM:.1f} mm needs pixels of "
            f"{MODERATE_FROM_MM * typical.gsd_mm / typical.min_width_mm:.1f} mm or finer: "
            "fly closer, or use a longer lens."
        )
    if searched.any() and areas_m2[~searched].sum() > 0.02 * areas_m2.sum():
        yield (
            f"{areas_m2[~searched].sum():,.1f} m2 was photographed but not searched, being off the main surface, "
            "too coarse, or taken for sky, water or vegetation. It is hatched in the coverage layer."
        )
    if survey.date is None:
        yield "The survey's date is unknown. Give it with --date YYYY-MM-DD."
