"""`map`: from the user's inputs to a published GeoPackage, under the rules for reruns."""

import glob
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import crackgis
from crackgis.assessment.bridge import Bridge
from crackgis.assessment.grading import assess
from crackgis.assessment.growth.epoch import Epoch, read_epoch
from crackgis.assessment.growth.inheritance import check_order, inherit
from crackgis.assessment.reviews import adopt_edited_severities, carry_reviews
from crackgis.assessment.standard import Standard, load_standard
from crackgis.engine.cache import RunCache, digest, file_facts
from crackgis.engine.drafts import drafts_for
from crackgis.engine.flight.graph import map_flight
from crackgis.engine.job import Job
from crackgis.engine.options import Options, parse_options
from crackgis.engine.orthomosaic import map_orthomosaic
from crackgis.engine.regrading import bridge_digest, rewrite, stored_standard
from crackgis.engine.tasks import Progress, silent, survey_workers
from crackgis.errors import InputError, NothingInCommon, file_errors_explained
from crackgis.files import PathLike, publish
from crackgis.inputs.bridge_file import BridgeFile
from crackgis.inputs.orthomosaic import Orthomosaic, open_orthomosaic, raster_kind
from crackgis.inputs.poses.reading import read_poses
from crackgis.inputs.surface import check_surface
from crackgis.inputs.survey import SurveyInputs, gather
from crackgis.outputs.check_report import Check
from crackgis.outputs.geopackage import moved, query, read_layer, refuse_if_open, stored_survey, write_geopackage
from crackgis.outputs.images import image_path
from crackgis.outputs.rows import survey_rows
from crackgis.outputs.schema import LAYERS, Row
from crackgis.outputs.stored import read_stored
from crackgis.outputs.styles import style_rows
from crackgis.outputs.summary import Summary, counted, read_summary
from crackgis.records import Survey
from crackgis.segmentation.runtimes import checked_device, resolve_device
from crackgis.segmentation.segmenter import checked_model

if TYPE_CHECKING:
    from crackgis.engine.archive.summary import Archive


@dataclass(frozen=True)
class Visit:
    """A survey's place in an archive."""

    earlier: list[Path]  # its structure's, latest first; it takes over from the first that it can be compared with
    may_replace: bool  # the archive wrote what is there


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
    standard: Standard
    bridge: BridgeFile | None
    only_grading: bool  # the cracks are there, and only the standard or the bridge differs
    visit: Visit | None


def map_survey(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    progress: Progress | None = None,
    on_check: Callable[[Check], None] | None = None,
    dry_run: bool = False,
    **options: Any,
) -> "Summary | Plan | Archive":
    """As `crackgis map` does; the options are the command's, with `_` for `-`.

    Returns a `Summary`, or with `dry_run` the `Plan`; if the output is a folder, an `Archive`. Raises `InputError`
    for a mistake that the user can put right.
    """
    paths, target, report = input_paths(inputs), Path(output).resolve(), progress or silent
    with file_errors_explained(output):
        if target.suffix.lower() != ".gpkg" and (target.is_dir() or not target.suffix[1:].isalpha()):
            from crackgis.engine.archive.run import map_archive

            return map_archive(paths, target, options, report, dry_run)
        plan = _plan(paths, target, parse_options(options))
        if dry_run:
            return plan
        _carry_out(plan, report, on_check)
    return read_summary(plan.output, plan.already_done)


def map_on_worker(paths: list[Path], output: Path, options: dict[str, Any], visit: Visit, cores: int) -> None:
    _carry_out(_plan(paths, output, parse_options(options | {"workers": cores}), visit), silent, None)


def _carry_out(plan: Plan, progress: Progress, on_check: Callable[[Check], None] | None) -> None:
    if plan.only_grading:
        rewrite(plan.output, plan.standard, plan.bridge or Bridge(), plan.provenance)
    elif not plan.already_done:
        _run(plan, progress, on_check)


def input_paths(inputs: PathLike | Iterable[PathLike]) -> list[Path]:
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not paths:
        raise InputError("No input was given. Name photos, a folder of photos or an orthomosaic.")
    return [Path(os.path.abspath(path)) for path in paths]


def gathered(paths: list[Path], options: Options) -> SurveyInputs:
    if options.surface:
        check_surface(options.surface)
    inputs = gather(paths, read_poses(options.poses) if options.poses else None)
    for name in ("distance", "poses", "surface"):
        if getattr(options, name) and not inputs.photos:
            raise InputError(f"--{name} is for photos. An orthomosaic has its own scale, so leave the option out.")
    return inputs


def _plan(paths: list[Path], output: Path, options: Options, visit: Visit | None = None) -> Plan:
    if output.suffix.lower() != ".gpkg" or output.is_dir():
        raise InputError(
            f"{output}: the output must be a GeoPackage, such as -o bridge.gpkg, or for an archive a folder."
        )
    model_version = checked_model(options.model, options.tiling).version
    standard, bridge = load_standard(options.standard), options.bridge and BridgeFile(options.bridge, options.structure)
    if options.previous == output:
        raise InputError(f"{output} is the previous survey. Choose another name for the output.")
    inputs = gathered(paths, options)
    ortho = None
    if inputs.orthomosaic is not None:
        ortho = open_orthomosaic(inputs.orthomosaic, None if inputs.photos else options.input_crs)
        if ortho.path.resolve() == output:
            raise InputError(f"{output} is the input. Choose another name for the output.")
    image = image_path(output, 0) if ortho is None and not options.no_ortho else None
    sources = [photo.path for photo in inputs.photos.values()] + list(ortho.files if ortho else ())
    sources += [inputs.pose_file.path, *inputs.pose_file.companions] if inputs.pose_file else []
    sources += [path for path in (options.surface, options.previous) if path]
    settings = options.affecting_result()
    # By what they were mapped from, since a review changes the file but not which crack is which.
    follows = [query(path, "SELECT fingerprint FROM survey")[0][0] for path in (visit.earlier if visit else ())]
    provenance = {
        "product_version": crackgis.__version__,
        "model_version": model_version,
        "bridge_digest": bridge and bridge_digest(bridge),
        "options": json.dumps(settings),
        "fingerprint": digest([crackgis.__version__, model_version, settings, file_facts(sources), *follows]),
    }

    stored = stored_survey(output) if output.exists() else None
    same_run = same_cracks = False
    if stored is not None and stored["fingerprint"] == provenance["fingerprint"]:
        grading = standard.text, standard.material, provenance["bridge_digest"]
        same_run = grading == (stored["standard_toml"], stored["material"], stored["bridge_digest"])
        same_cracks = all(path.exists() for path in own_images(output))
    if visit and visit.may_replace and stored is not None and not same_run:
        options = replace(options, overwrite=True)
    already_done = same_run and same_cracks and not options.overwrite
    if not already_done:
        if output.exists() and not same_run and not options.overwrite:
            what = "holds a run with other inputs or options" if stored else "already exists"
            raise InputError(f"{output} {what}. Choose another name, or add --overwrite, which keeps its reviews.")
        if inputs.photos and not options.no_ortho and not options.overwrite:
            for path in [*output.parent.glob(f"{glob.escape(output.stem)}.F[0-9]*.tif"), *filter(None, [image])]:
                if raster_kind(path) == "foreign":
                    raise InputError(
                        f"{path} exists and is not from crackgis. Choose another name, or add --overwrite."
                    )
        refuse_if_open(output)
    if options.scheduler:  # whose workers have their own devices and current folders
        options = replace(options, model=options.portable().get("model"), device=checked_device(options.device))
    else:
        options = replace(options, device=resolve_device(options.device))
    return Plan(
        inputs,
        ortho,
        options,
        output,
        image,
        provenance,
        already_done,
        standard,
        bridge or None,
        same_cracks and not same_run,
        visit,
    )


def _run(plan: Plan, progress: Progress, on_check: Callable[[Check], None] | None) -> None:
    output, previous = plan.output, plan.options.previous and read_epoch(plan.options.previous)
    dates = [photo.taken.date() for photo in plan.inputs.photos.values() if photo.taken]
    if previous:  # before the work, where it can be known
        check_order(previous, plan.options.date or min(dates, default=None))
    with (
        drafts_for(output) as drafts,
        survey_workers(plan.options.workers, progress, plan.options.scheduler) as workers,
    ):
        cache = RunCache(output, plan.provenance["fingerprint"])
        job = Job(plan.inputs, plan.options, workers, cache, output, drafts, on_check)
        if plan.inputs.photos or plan.orthomosaic is None:
            survey = map_flight(job, plan.orthomosaic)
        else:
            survey = map_orthomosaic(job, plan.orthomosaic)
        progress("Writing", 0, 1)
        refuse_if_open(output)
        _write(
            drafts / "survey.gpkg",
            replace(survey, warnings=[*_cautions(survey), *survey.warnings]),
            plan,
            previous or None,
        )
        refuse_if_open(output)
        earlier = own_images(output) if output.exists() and stored_survey(output) else set()
        for draft in sorted(drafts.glob("*.tif")):
            publish(draft, output.with_name(draft.name))
            output.with_name(f"{draft.name}.aux.xml").unlink(missing_ok=True)  # QGIS's statistics of the old image
        publish(drafts / "survey.gpkg", output)
        for path in earlier - own_images(output) - {image_path(output, 0)}:  # of faces that are no longer there
            if raster_kind(path) == "ours":
                path.unlink()
        cache.clear()
        progress("Writing", 1, 1)


def own_images(output: Path) -> set[Path]:
    """The images that a GeoPackage lists and that were written with it."""
    listed = [name for (name,) in query(output, "SELECT image FROM faces")]
    return {path for i, name in enumerate(listed) if (path := image_path(output, i)).name == name}


def _write(draft: Path, survey: Survey, plan: Plan, previous: Epoch | None) -> None:
    layers, user_fields = survey_rows(survey, plan.output, plan.provenance), {}
    bridge = plan.bridge.placed(survey.frame, survey.crs) if plan.bridge else Bridge()
    notes = list(survey.warnings)
    for epoch in [previous] if previous else map(read_epoch, plan.visit.earlier if plan.visit else ()):
        check_order(epoch, survey.date)
        assess(layers, plan.standard, bridge)
        try:
            inherit(epoch, layers, survey.frame, plan.output, draft.parent)
        except NothingInCommon:
            if previous:
                raise
            notes.append(f"Not compared with {epoch.path.name}: they show no surface in common.")
            continue
        previous, fields = epoch, read_layer(epoch.path, "cracks", None, where=("0",))[1]
        user_fields = {name: kind for name, kind in fields.items() if name not in LAYERS["cracks"][1]}
        break
    if plan.output.exists() and stored_survey(plan.output):
        old = read_stored(Path(shutil.copyfile(plan.output, draft)))
        adopt_edited_severities(old.layers["cracks"], stored_standard(old))
        for rows in (old.layers[name] for name in ("cracks", "off_structure", "widths")):
            there = moved(rows, lambda xyz: survey.frame.from_map(old.frame.to_map(xyz, old.crs), old.crs))
            rows[:] = [
                row | {"geometry": geometry, "widths_json": None} for row, geometry in zip(rows, there, strict=True)
            ]
        user_fields |= old.user_fields
        in_plan = all(each.face.drawn_in_plan for each in survey.faces)
        if kept := carry_reviews(old.layers, layers, old.user_fields, in_plan, keep_ids=previous is not None):
            notes.append(f"Kept, as reviewed or drawn but not found by this run: {counted(kept, 'crack')}.")
    layers["survey"][0]["warnings"] = "\n".join(notes)
    assess(layers, plan.standard, bridge)
    write_geopackage(draft, layers, survey.frame, survey.crs, user_fields, style_rows(plan.standard))


def _cautions(survey: Survey) -> Iterator[str]:
    """What keeps "nothing found" from meaning "sound"."""
    parts = [part for face in survey.faces for part in face.coverage]
    unsearched_m2 = sum(part.polygon_uv.area for part in parts if not part.n_views)
    if 0.02 < unsearched_m2 / sum(part.polygon_uv.area for part in parts) < 1:
        yield (
            f"{unsearched_m2:,.1f} m2 was photographed but not searched, being hidden, too slanted, "
            "too coarse, or taken for sky, water or vegetation. It is hatched in the coverage layer."
        )
    if survey.date is None:
        yield "The survey's date is unknown. Give it with --date YYYY-MM-DD."
