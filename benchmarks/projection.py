"""Maps a flight on one core, timing each task, and projects from that what many workers would take.

The serial share is the critical path over the whole: what is done between the graphs, and each graph's longest chain
of tasks. The projection is for a cluster. It lays the measured tasks on the workers, longest chain first, and adds
what passes through the calling machine: every argument and every result that is asked for, at 1 Gbit/s. What the
workers pass among themselves is not counted.

Usage: python benchmarks/projection.py [WORD ...] [--stages]
"""

import heapq
import pickle
import resource
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from math import ceil
from pathlib import Path
from typing import Any
from unittest.mock import patch

from inputs import REAL, named, source_of
from timing import commanded, heading, parser_of, row

from crackgis.pipeline import schedulers
from crackgis.pipeline.mapping import map_survey
from crackgis.pipeline.tasks import Workers, dask_graph, silent

FLIGHTS = ["60 photos of 21 MP, 80% and 70% overlap", "600 photos of 1 MP", "the girder bridge", *REAL]
WORKERS = 16, 100
CALLING_CORES = 8  # of the machine that runs the command, which draws the images
BYTES_A_SECOND = 125e6
SCHEDULING_S = 1e-3  # a task, by Dask's own documentation
ARCHIVE_SURVEYS = 200


@dataclass
class Graph:
    """One graph that was handed to the workers. Its tasks are in an order in which they can run."""

    local: bool
    awaited: dict[str, tuple[str, ...]]
    cpu_s: dict[str, float] = field(default_factory=dict)
    kept_s: float = 0  # in saving results, which a cluster leaves to the calling machine
    sent_bytes: int = 0

    def chains_s(self) -> dict[str, float]:
        """The longest chain from the start of each task."""
        after_s = defaultdict(float)
        for key in reversed(self.cpu_s):
            for earlier in self.awaited[key]:
                after_s[earlier] = max(after_s[earlier], self.cpu_s[key] + after_s[key])
        return {key: own_s + after_s[key] for key, own_s in self.cpu_s.items()}

    def on_cluster_s(self, workers: int) -> float:
        free_s, ends_s, chains_s = [0.0] * (CALLING_CORES if self.local else workers), {}, self.chains_s()
        for key in sorted(self.cpu_s, key=lambda key: -chains_s[key]):
            ends_s[key] = max([free_s[0], *map(ends_s.get, self.awaited[key])]) + self.cpu_s[key]
            heapq.heapreplace(free_s, ends_s[key])
        if self.local:
            return max(free_s)
        return max(*free_s, SCHEDULING_S * len(self.cpu_s), self.kept_s) + self.sent_bytes / BYTES_A_SECOND


@dataclass(frozen=True)
class Timed(Workers):
    """Runs the tasks one by one, and notes their CPU seconds and sizes."""

    graphs: list[Graph] = field(default_factory=list)
    weighing_s: list[float] = field(default_factory=list)  # which is no part of the run
    local: bool = False

    @property
    def here(self) -> "Timed":
        return replace(self, local=True)

    def run(self, tasks: Any, on_result: Any, keep: Any = None) -> None:
        specified, names = dask_graph(tasks.values()), {each.key: name for name, each in tasks.items()}
        self.graphs.append(graph := Graph(self.local, {key: call[1:] for key, call in specified.items()}))
        results, needed = {}, {key for keys in graph.awaited.values() for key in keys}
        for key in TopologicalSorter(graph.awaited).static_order():
            call, start = specified[key][0], time.process_time()
            result = call(*map(results.get, graph.awaited[key]))
            graph.cpu_s[key] = (ended := time.process_time()) - start
            graph.sent_bytes += len(pickle.dumps((call, result if key in names else None)))
            self.weighing_s.append((weighed := time.process_time()) - ended)
            if key in needed:
                results[key] = result
            if key in names:
                on_result(names[key], keep(names[key], result) if keep else result)
                graph.kept_s += time.process_time() - weighed


def measured(source: Path) -> tuple[list[Graph], float]:
    """The graphs of a run, and the CPU seconds outside them."""
    workers = Timed(None, 1, silent)
    with tempfile.TemporaryDirectory() as scratch, patch.object(schedulers, "Workers", lambda *_: workers):
        start = time.process_time()
        map_survey(source, Path(scratch, "a.gpkg"), workers=1)
        whole_s = time.process_time() - start - sum(workers.weighing_s)
    return workers.graphs, whole_s - sum(sum(graph.cpu_s.values()) + graph.kept_s for graph in workers.graphs)


def by_stage(graphs: list[Graph]) -> None:
    cpu_s, longest_s = Counter(), Counter()
    for graph in graphs:
        for key, own_s in graph.cpu_s.items():
            cpu_s[work := key.partition("-")[0]] += own_s
            longest_s[work] = max(longest_s[work], own_s)
    heading("Task", "CPU, s", "Longest, s")
    for work, own_s in cpu_s.items():
        row(work, f"{own_s:.2f}", f"{longest_s[work]:.2f}")


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--stages", action="store_true", help="list each kind of task as well")
    given = parser.parse_args()
    commanded(sys.executable, "-c", "import crackgis.pipeline.mapping, crackgis.segmentation.openvino_runtime")
    starting_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    counts = [f"{count} workers, s" for count in WORKERS]
    names = "Photos", "CPU, s", "Serial share", "Sent, MB", *counts, *(f"{ARCHIVE_SURVEYS} such, {c}" for c in counts)
    for n, name in enumerate(named(given.words) if given.words else FLIGHTS):
        graphs, between_s = measured(source_of(name))
        between_s += starting_s
        whole_s = between_s + sum(sum(graph.cpu_s.values()) + graph.kept_s for graph in graphs)
        serial_s = between_s + sum(max(graph.chains_s().values(), default=0) for graph in graphs)
        flight_s = (between_s + sum(graph.on_cluster_s(count) for graph in graphs) for count in WORKERS)
        archive_s = (ceil(ARCHIVE_SURVEYS / count) * whole_s for count in WORKERS)  # each worker takes whole surveys
        if given.stages:
            by_stage(graphs)
        if given.stages or not n:
            heading(*names)
        sent_mb = sum(graph.sent_bytes for graph in graphs if not graph.local) / 1e6
        row(name, whole_s, f"{serial_s / whole_s:.1%}", sent_mb, *flight_s, *archive_s)


if __name__ == "__main__":
    main()
