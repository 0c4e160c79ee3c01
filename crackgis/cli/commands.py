"""What each command does and prints."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from crackgis.cli.progress import emit, reporter


def run_map(inputs: list[Path], output: Path, progress: str, **options: Any) -> None:
    from crackgis.engine.mapping import map_survey
    from crackgis.outputs.summary import Summary, counted, in_words, skipped_lines

    with reporter(progress) as report:
        result = map_survey(inputs, output, progress=report, **options)
    if isinstance(result, Summary):
        facts, text = asdict(result), in_words(result)
    else:
        photos, ortho = list(result.inputs.photos), result.inputs.orthomosaic
        writes = [] if result.already_done else [str(path) for path in (result.output, result.image) if path]
        facts = {"photos": photos, "orthomosaic": ortho, "skipped": result.inputs.skipped, "writes": writes}
        lines = [f"Would map {counted(len(photos), 'photo') if photos else ortho}."]
        lines.append(f"Would write {' and '.join(writes)}." if writes else f"{result.output} already holds the result.")
        text = "\n".join(lines + skipped_lines(result.inputs.skipped))
    if progress == "json":
        emit("plan" if options.get("dry_run") else "summary", **facts, text=text)
    else:
        print(text)


def run_demo(output: Path) -> None:
    from crackgis.simulation.flight import Flight, write_flight
    from crackgis.simulation.scene import Cracking

    photos = output / "simulated-photos"  # not a name under which real photos would be lying
    print("This is a SIMULATED flight over a simulated deck. None of it is a real structure.", flush=True)
    with reporter("bar") as report:
        flight = Flight(photos_per_strip=8, cracking=Cracking(per_m2=1.6, width_mm=(0.3, 3.0), length_m=(0.4, 1.6)))
        truth = write_flight(photos, flight, partial(report, "Simulating photos"))
    run_map([photos], output / "demo.gpkg", "bar", overwrite=True)
    print(f"\nThe simulation drew {len(truth.cracks)} cracks, {truth.length_m:.2f} m in all.")


def run_train(data: list[Path], output: Path, steps: int, **options: Any) -> None:
    from crackgis.training.loop import train

    def show_scores(step: int, scores: dict[str, float]) -> None:
        listed = ", ".join(f"{name} {f1:.3f}" for name, f1 in scores.items())
        print(f"Step {step}: saved." + (f" Centreline F1 on val: {listed}" if scores else ""), flush=True)

    with reporter("bar") as report:
        train(
            data,
            output,
            steps=steps,
            on_step=lambda step: report("Training", step, steps),
            on_scores=show_scores,
            **options,
        )
    print(f"Use it with: crackgis map INPUT -o NAME.gpkg --model {output}")


def run_evaluate(data: list[Path], split: str | None, model: str | None, device: str) -> None:
    from crackgis.api import segment
    from crackgis.training.data import read_split, split_folder
    from crackgis.training.metrics import TOLERANCE_PX, centreline_score

    print(f"Centrelines within {TOLERANCE_PX:.0f} px, at threshold 0.5, pooled over each set")
    for root in data:
        chosen = split or ("val" if split_folder(root, "val") and not split_folder(root, "test") else "test")
        examples = read_split(root, chosen)
        score = centreline_score(partial(segment, model=model, device=device), examples)
        print(
            f"{split_folder(root, chosen)} ({len(examples)} images): "
            f"F1 {score.f1:.3f}, precision {score.precision:.3f}, recall {score.recall:.3f}"
        )
