"""Showing progress: a bar for people, or JSON lines for programs."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as rich_progress
from rich.console import Console


def emit(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}, default=str), flush=True)


@contextmanager
def reporter(style: str) -> Iterator[Callable[[str, int, int], None]]:
    if style == "json":
        yield lambda stage, done, total: emit("progress", stage=stage, done=done, total=total)
        return
    console = Console(stderr=True)
    bars = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}"),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        redirect_stdout=sys.stdout.isatty(),
        disable=style == "none" or not console.is_terminal,
    )
    stages: dict[str, rich_progress.TaskID] = {}

    def report(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            stages[stage] = bars.add_task(stage)
            if style == "bar" and not console.is_terminal:  # a log gets one line a stage
                print(f"{stage}...", file=sys.stderr, flush=True)
        bars.update(stages[stage], completed=done, total=total)

    bars.start()
    try:
        yield report
    finally:
        if not bars.disable:
            bars.stop()
