"""What each command does and prints."""

import sys
from dataclasses import asdict, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crackgis.cli.progress import emit, reporter
from crackgis.errors import InputError
from crackgis.files import as_text
from crackgis.text import counted

if TYPE_CHECKING:
    from crackgis.reporting.flight_check import Check
    from crackgis.training.setup import Settings

_SOME_FAILED = 3  # the exit status of an archive in which a survey failed
_DECLINED = 4  # the exit status of learning from a review that gave no better model


def run_map(inputs: list[Path], output: Path, progress: str, **options: Any) -> int:
    """Maps a survey or an archive, prints the summary or the plan, and returns the exit status."""
    from crackgis.pipeline.mapping import Plan, map_survey
    from crackgis.reporting.summary import Summary, files_in_words, in_words, skipped_lines

    with reporter(progress) as report:
        result = map_survey(
            inputs, output, progress=report, on_check=_emit_check if progress == "json" else None, **options
        )
    event, status = "plan" if options.get("dry_run") else "summary", 0
    if isinstance(result, Summary):
        facts = asdict(result) | {"findings": in_words(result)}
        text = f"{in_words(result)}\n\n{files_in_words(result)}"
        if options.get("dropped"):
            text += f"\nThe candidates that were dropped are listed in {options['dropped']}."
    elif not isinstance(result, Plan):
        from crackgis.pipeline.archive import summary

        event, status = "archive", _SOME_FAILED if result.failed else 0
        facts, text = summary.facts(result), summary.in_words(result)
    else:
        photos, ortho = list(result.inputs.photos), result.inputs.orthomosaic
        writes = [] if result.already_done else [str(path) for path in (result.output, result.image) if path]
        writes += [str(result.options.dropped)] if result.options.dropped else []
        facts = {"photos": photos, "orthomosaic": ortho, "skipped": result.inputs.skipped, "writes": writes}
        lines = [f"Would map {counted(len(photos), 'photo') if photos else ortho}."]
        lines.append(f"Would write {' and '.join(writes)}." if writes else f"{result.output} already holds the result.")
        text = "\n".join(lines + skipped_lines(result.inputs.skipped))
    if progress == "json":
        emit(event, **facts, text=text)
    else:
        print(as_text(text))
    return status


def run_clear_cache() -> None:
    """Removes the work of stopped runs, and says how much room that freed."""
    from crackgis.pipeline.cache import cache_root, trim_cache

    print(f"Freed {trim_cache() / 1e6:,.0f} MB in {cache_root()}.")


def run_check(inputs: list[Path], progress: str, **options: Any) -> None:
    """Prints the flight check, and raises `InputError` if `map` would refuse the flight."""
    from crackgis.pipeline.check import check
    from crackgis.reporting.flight_check import in_words

    with reporter(progress) as report:
        result = check(inputs, progress=report, **options)
    if progress == "json":
        _emit_check(result)
    else:
        print(in_words(result))
    if result.problem:
        raise InputError(result.problem, option=result.problem_option)


def _emit_check(result: "Check") -> None:
    from crackgis.reporting.flight_check import in_words

    emit("check", **asdict(result), text=in_words(result))


def run_trace(survey: Path, face: str, points: str) -> None:
    """Measures a roughly drawn crack, and prints it as one event."""
    from crackgis.pipeline.tracing import trace_drawn

    emit("crack", **trace_drawn(survey, face, points))


def run_edit() -> None:
    """Answers each line of standard input with one event, until the input ends."""
    from crackgis.pipeline.editing.session import Session

    session = Session()
    for line in sys.stdin.buffer:
        try:
            emit("reply", **session.answer(line))
        except InputError as error:
            emit("error", message=str(error), option=error.option)


def run_regrade(**options: Any) -> None:
    """Grades a survey again, and prints its summary."""
    from crackgis.pipeline.regrading import regrade
    from crackgis.reporting.portfolio import summary as portfolio_summary
    from crackgis.reporting.summary import files_in_words, in_words

    summary = regrade(**options)
    if isinstance(summary, portfolio_summary.Portfolio):
        print(as_text(portfolio_summary.in_words(summary)))
        return
    print(as_text(f"{in_words(summary)}\n\n{files_in_words(summary)}"))


def run_track(progress: str, **options: Any) -> None:
    """Compares surveys, and prints what changed."""
    from crackgis.pipeline.tracking import track
    from crackgis.reporting.growth_summary import in_words

    result = track(**options)
    if progress == "json":
        emit("growth", **asdict(result), text=in_words(result))
    else:
        print(in_words(result))


def run_describe(judge: list[tuple[str, str]] | None, **options: Any) -> None:
    """Stores the report's particulars, and prints them all."""
    from crackgis.pipeline.describing import describe

    particulars = describe(judge=dict(judge or ()), **options)
    for name, value in vars(particulars).items():
        print(f"{name + ':':18}{'' if value is None else 'kept' if isinstance(value, bytes) else value}")


def run_report(**options: Any) -> None:
    """Writes the report, and says where it is."""
    from crackgis.pipeline.exporting import report

    print(f"Wrote {report(**options)}.")


def run_export(**options: Any) -> None:
    """Writes an export, and says where it is."""
    from crackgis.pipeline.exporting import export

    print(f"Wrote {export(**options)}.")


def run_demo(output: Path, next_year: bool) -> None:
    """Simulates a flight, maps it, and prints the truth. With `next_year` it only simulates a later flight."""
    from crackgis.simulation.girder_bridge import DEMO_BRIDGE, write_girder_bridge
    from crackgis.simulation.girder_elements import write_bridge_file

    later = replace(DEMO_BRIDGE, aged=True, date=DEMO_BRIDGE.date.replace(year=DEMO_BRIDGE.date.year + 1))
    photos = output / ("simulated-photos" + "-next-year" * next_year)  # no real photos would lie under that name
    print("This is a SIMULATED flight round a simulated bridge. None of it is a real structure.", flush=True)
    with reporter("bar") as report:
        truth = write_girder_bridge(photos, later if next_year else DEMO_BRIDGE, partial(report, "Simulating photos"))
    if next_year:
        print(as_text(f"Wrote {photos}. Map it with --previous {output / 'demo.gpkg'}."))
    else:
        write_bridge_file(output / "simulated-elements.geojson", DEMO_BRIDGE)
        run_map([photos], output / "demo.gpkg", "bar", overwrite=True)
    print(f"\nThe simulation drew {len(truth.cracks)} cracks, {truth.length_m:.2f} m in all.")


def run_self_test(device: str, progress: str) -> None:
    """Maps a tiny simulated flight, and says that the installation works."""
    from crackgis.simulation.self_test import self_test

    result = self_test(device)
    if progress == "json":
        emit("self-test", **asdict(result), text=result.text)
    else:
        print(result.text)


def run_train(output: Path, device: str, overwrite: bool, minutes: float | None, progress: str, **options: Any) -> int:
    """Trains a model, prints its scores, and returns the exit status."""
    from crackgis.segmentation.devices import choose_device, require_torch

    require_torch("Training")
    from crackgis.training.learning import is_survey, learn
    from crackgis.training.setup import Settings

    settings, (device, notes) = Settings(**options), choose_device(device)
    for note in notes:
        print(note, file=sys.stderr)
    if not any(map(is_survey, settings.data)):
        if minutes is not None:
            raise InputError("--minutes limits learning from a survey. For labelled images, give --steps or --epochs.")
        _train_on_images(settings, output, device, overwrite, progress)
        return 0
    with reporter(progress) as report:
        try:
            result = learn(settings, output, minutes=minutes, device=device, overwrite=overwrite, progress=report)
        except KeyboardInterrupt as stop:
            raise KeyboardInterrupt("Learning from a review starts from the beginning when it is run again.") from stop
    if progress == "json":
        emit("learnt", **asdict(result), text=result.text)
    else:
        print(as_text(result.text))
    return 0 if result.output else _DECLINED


def _train_on_images(settings: "Settings", output: Path, device: str, overwrite: bool, progress: str) -> None:
    """Trains on labelled images, and prints the scores as they come."""
    from crackgis.training.loop import Entry, train

    def say(event: str, text: str, **facts: object) -> None:
        if progress == "json":
            emit(event, **facts, text=text)
        else:
            print(text, flush=True)

    def show(measure: str, entry: Entry) -> None:
        scores = ", ".join(f"{name} {score:.3f}" for name, score in entry["val"].items())
        text = f"Step {entry['step']}: loss {entry['loss']:.3f}" + f"; {measure} on val: {scores}" * bool(scores)
        say("validation", text, **entry)

    with reporter(progress) as report:
        history = train(
            settings, output, device=device, overwrite=overwrite, on_step=partial(report, "Training"), on_entry=show
        )
    pictures = [output.with_suffix(".curves.png")] + [output.with_suffix(".worst.jpg")] * bool(history[-1]["val"])
    say("trained", f"Wrote {output}. Look at {' and '.join(map(str, pictures))}.", output=output)


def run_evaluate(
    data: list[Path],
    split: str | None,
    label: list[str],
    sheet: Path | None,
    json: bool,
    no_structure_filter: bool,
    **options: Any,
) -> None:
    """Prints a model's scores on each labelled set, and draws its worst cases if asked."""
    from crackgis.pipeline.one_image import segment
    from crackgis.segmentation.segmenter import checked_model
    from crackgis.training.data import each_labelled, split_folder
    from crackgis.training.metrics import count, in_words
    from crackgis.training.pictures import WorstCases

    if sheet and sheet.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf"):
        raise InputError(f"{sheet}: the sheet is a picture. End its name with .png, .jpg or .pdf.")
    if sheet and not find_spec("matplotlib"):
        raise InputError("--sheet needs matplotlib. Install that, or the extra crackgis[torch], which has it.")
    target, worst = checked_model(options["model"], options["tiling"]).target, WorstCases()
    for root in data:
        chosen = split or ("val" if split_folder(root, "val") and not split_folder(root, "test") else "test")
        examples = each_labelled(root, chosen, label)
        counts = count(partial(segment, structure_filter=not no_structure_filter, **options), examples, worst)
        if json:
            emit("scores", folder=split_folder(root, chosen), images=counts.images, **counts.scores())
        else:
            print(f"{split_folder(root, chosen)} ({counts.images:,} images)\n{in_words(counts)}", flush=True)
    if target == "centreline" and not json:
        print(
            "This model draws a 5 px band along each crack, whatever its width, so judge it by the centreline scores."
        )
    if sheet:
        sheet.parent.mkdir(parents=True, exist_ok=True)
        worst.save(sheet)
