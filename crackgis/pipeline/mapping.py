"""`map`: from the user's inputs to a published GeoPackage, under the rules for reruns."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crackgis.errors import InputError, NoBlock, file_errors_explained
from crackgis.files import PathLike
from crackgis.inputs.orthomosaic import Orthomosaic
from crackgis.pipeline.cache import RunCache
from crackgis.pipeline.close_ups.graph import map_close_ups
from crackgis.pipeline.drafts import drafts_for, take_back
from crackgis.pipeline.dropped import check_dropped_file
from crackgis.pipeline.flight.graph import map_flight
from crackgis.pipeline.job import Job
from crackgis.pipeline.loading import load
from crackgis.pipeline.options import parse_options
from crackgis.pipeline.orthomosaic import map_orthomosaic
from crackgis.pipeline.planning import Plan, Visit, input_paths, plan_survey
from crackgis.pipeline.publishing import check_earlier_files, publish_survey
from crackgis.pipeline.regrading import rewrite
from crackgis.pipeline.schedulers import survey_workers
from crackgis.pipeline.tasks import Progress, silent
from crackgis.records.inspection import Inspection
from crackgis.records.survey import Survey
from crackgis.reporting.flight_check import Check
from crackgis.reporting.summary import Summary, summarise

if TYPE_CHECKING:
    from crackgis.pipeline.archive.summary import Archive


def map_survey(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    progress: Progress | None = None,
    on_check: Callable[[Check], None] | None = None,
    dry_run: bool = False,
    only_finished: bool = False,
    **options: Any,
) -> "Summary | Plan | Archive":
    """Does as `crackgis map` does. The options are the command's, with `_` for `-`.

    Returns a `Summary`, or with `dry_run` the `Plan`; if the output is a folder, an `Archive`. Raises `InputError`
    for a mistake that the user can put right.
    """
    paths, target, report = input_paths(inputs), Path(output).resolve(), progress or silent
    with file_errors_explained(output):
        if target.suffix.lower() != ".gpkg" and (target.is_dir() or not target.suffix[1:].isalpha()):
            from crackgis.pipeline.archive.run import map_archive

            return map_archive(paths, target, options, report, dry_run, only_finished)
        if only_finished:
            raise InputError("--only-finished makes an archive's index. Give a folder as the output.")
        take_back(target)
        plan = plan_survey(paths, target, parse_options(options))
        check_dropped_file(plan.options)
        if dry_run:
            return plan
        inspection = _carry_out(plan, report, on_check)
    return summarise(inspection, plan.already_done)


def map_on_worker(paths: list[Path], output: Path, options: dict[str, Any], visit: Visit, cores: int) -> None:
    """Maps one survey of an archive, on so many cores."""
    plan = plan_survey(paths, output, parse_options(options | {"workers": cores}), visit)
    if not plan.already_done:
        _carry_out(plan, silent, None)


def _carry_out(plan: Plan, progress: Progress, on_check: Callable[[Check], None] | None) -> Inspection:
    searches = not (plan.only_grading or plan.already_done)
    if plan.options.dropped:
        plan.options.dropped.parent.mkdir(parents=True, exist_ok=True)
        if not searches:  # the search is repeated for the list alone
            with _mapped(replace(plan, options=replace(plan.options, no_ortho=True)), progress, None):
                pass
    if not searches:
        return (
            load(plan.output, pictures=False) if plan.already_done else rewrite(plan.output, plan.standard, plan.bridge)
        )
    check_earlier_files(plan)
    with _mapped(plan, progress, on_check) as (survey, drafts):
        progress("Writing", 0, 1)
        inspection = publish_survey(survey, plan, drafts)
        progress("Writing", 1, 1)
    return inspection


@contextmanager
def _mapped(plan: Plan, progress: Progress, on_check: Callable[[Check], None] | None) -> Iterator[tuple[Survey, Path]]:
    """Yields the survey and the folder of its drafted images. Its cache is kept unless the block ends well."""
    with (
        drafts_for(plan.output) as drafts,
        survey_workers(plan.options.workers, progress, plan.options.scheduler) as workers,
    ):
        # Steps that were saved without their dropped candidates are of no use to a run that lists them.
        listing = f" listing, {plan.options.no_ortho=}" if plan.options.dropped else ""
        cache = RunCache(plan.output, f"{plan.provenance.fingerprint}{listing}")
        job = Job(plan.inputs, plan.options, workers, cache, plan.output, drafts, on_check)
        yield _survey(job, plan.orthomosaic), drafts
        cache.clear()


def _survey(job: Job, orthomosaic: Orthomosaic | None) -> Survey:
    if orthomosaic is not None and not job.inputs.photos:
        return map_orthomosaic(job, orthomosaic)
    if not job.inputs.close_ups:
        try:
            return map_flight(job, orthomosaic)
        except NoBlock:
            if not job.options.scale_bars:
                raise
    return map_close_ups(job)
