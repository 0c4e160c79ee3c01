"""The graph of an archive. Structures run side by side, and each one's visits in the order of their dates.

    first visit - second visit - ... - growth
    (one task a survey, which runs that survey's own graph on its worker's threads)

A survey that fails is a result like any other, so it stops nothing.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from crackgis.errors import InputError
from crackgis.pipeline.archive.index import Entry
from crackgis.pipeline.archive.keys import run_keys
from crackgis.pipeline.archive.visits import Outcome, follow_inputs, is_whole, map_visit, track_growth
from crackgis.pipeline.options import Options, parse_options
from crackgis.pipeline.schedulers import Claim, archive_workers
from crackgis.pipeline.tasks import Progress, Task, WorkerLost, task

_STAGE = "Mapping surveys"
_SURVEY, _GROWTH = "survey", "growth"
_LOST = "Its worker stopped, perhaps for lack of memory. Run the same command again, with fewer --workers."
_UNSEEN = "{} was written where this machine cannot see it. Choose a folder that the workers share with it."

Step = tuple[str, str]  # `_SURVEY` with the survey's name, or `_GROWTH` with the structure's

log = logging.getLogger(__name__)


def map_surveys(
    entries: Sequence[Entry],
    given: dict[str, Any],
    indexed: Mapping[str, str | None],
    options: Options,
    progress: Progress,
    folder: Path,
) -> list[Entry]:
    """Maps an archive's surveys, which are in the order of their dates, and returns them with how each fared.

    `given` has the command's options for each survey. `indexed` has the surveys that the last index vouches for, with
    the keys of those that it had finished. The growth is written into `folder`.
    """
    keyed = {entry.plan.name: _with_key(entry, given, indexed) for entry in entries}
    archive = _Archive(keyed, given, indexed, options, progress, folder)
    archive.report()
    archive.compute(archive.steps())
    return list(archive.entries.values())


@dataclass
class _Archive:
    """An archive's surveys as they stand, from which the graph of the remaining work is made."""

    entries: dict[str, Entry]
    given: dict[str, Any]
    indexed: Mapping[str, str | None]
    options: Options
    progress: Progress
    folder: Path
    ended: set[Step] = field(default_factory=set)

    def graph(self, claim: Claim) -> dict[Step, Task]:
        """Returns a task for each step that has not ended. Those that have are given to it as plain results."""
        tasks: dict[Step, Task] = {}
        for structure, visits in self._structures().items():
            outcomes: list[tuple[Entry, Task | Outcome]] = []
            for entry in visits:
                name, options = entry.plan.name, self.given | entry.plan.options
                if entry.status == "planned":
                    earlier = [outcome for other, outcome in outcomes if _is_before(other, entry)]
                    tasks[_SURVEY, name] = task(map_visit, entry, options, name in self.indexed, claim, *earlier)
                outcomes.append((entry, tasks.get((_SURVEY, name), Outcome([entry]))))
            if len(visits) > 1 and (_GROWTH, structure) not in self.ended:
                tasks[_GROWTH, structure] = task(
                    track_growth, self.folder, claim, *(outcome for _, outcome in outcomes)
                )
        return tasks

    def steps(self) -> set[Step]:
        """Returns all that there is to do."""
        surveys = {(_SURVEY, name) for name, entry in self.entries.items() if entry.status == "planned"}
        return surveys | {(_GROWTH, name) for name, visits in self._structures().items() if len(visits) > 1}

    def compute(self, steps: Collection[Step], alone: bool = False) -> None:
        """Computes these steps. If a worker dies with several under way, each is tried alone, to find the cause."""
        while left := set(steps) - self.ended:
            changed = (self.entries[name] for kind, name in left if kind == _SURVEY)
            busy = len({entry.plan.structure for entry in changed if not entry.unchanged})
            try:
                with archive_workers(self.options, busy, self.progress, apart=alone) as (workers, claim):
                    workers.run({step: each for step, each in self.graph(claim).items() if step in left}, self._record)
            except WorkerLost as lost:
                if len(lost.suspects) == 1:
                    self._give_up(*lost.suspects)
                for step in lost.suspects:
                    self.compute([step], alone=True)

    def report(self) -> None:
        """Reports how many surveys have ended."""
        self.progress(_STAGE, sum(entry.status != "planned" for entry in self.entries.values()), len(self.entries))

    def _record(self, step: Step, outcome: Outcome) -> None:
        self.ended.add(step)
        for traceback in outcome.faults:
            log.error("A fault in the %s %s:\n%s", *step, traceback)
        for entry in outcome.entries:
            if entry.status == "done" and not entry.output.exists():
                entry = replace(entry, status="failed", message=_UNSEEN.format(entry.output))
            # A cluster may report a structure's growth ahead of the visit that it waited for.
            if step[0] == _GROWTH or self.entries[entry.plan.name].status == "planned":
                self.entries[entry.plan.name] = entry
        if step[0] == _SURVEY:
            self.report()

    def _give_up(self, step: Step) -> None:
        kind, name = step
        if kind == _SURVEY:
            entries = [replace(self.entries[name], status="failed", message=_LOST, unchanged=False)]
        else:
            done = (entry for entry in self._structures()[name] if entry.status == "done")
            entries = [replace(entry, message=f"No growth: {_LOST}") for entry in done]
        self._record(step, Outcome(entries))

    def _structures(self) -> dict[str, list[Entry]]:
        structures = defaultdict(list)
        for entry in self.entries.values():
            structures[entry.plan.structure].append(entry)
        return structures


def _with_key(entry: Entry, given: dict[str, Any], indexed: Mapping[str, str | None]) -> Entry:
    """Returns a survey with the key of its inputs, marked as unchanged if an earlier run mapped those very inputs."""
    if entry.plan.finished:
        return entry
    try:
        options = parse_options(given | entry.plan.options)
        keys = run_keys(entry.plan, options)
        unchanged = indexed.get(entry.plan.name) in keys and not options.overwrite and is_whole(entry.output)
        if unchanged:
            follow_inputs(entry)
    except InputError as error:
        return replace(entry, status="failed", message=str(error))
    return replace(entry, key=keys[0], unchanged=unchanged)


def _is_before(entry: Entry, other: Entry) -> bool:
    return bool(entry.date and other.date and entry.date < other.date)
