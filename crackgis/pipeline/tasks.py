"""The tasks of a Dask graph, and the workers that compute one.

A task is a function at the top of a module. It gets all that it needs as arguments, changes none of them, and returns
all that it finds, so that it may run on a thread, in another process or on another machine.
"""

import uuid
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import cv2
from dask.local import get_async, get_sync
from dask.utils import funcname
from threadpoolctl import threadpool_limits

import crackgis
from crackgis.errors import InputError
from crackgis.files import pickle_paths_for_any_system

Name = TypeVar("Name", bound=Hashable)
Progress = Callable[[str, int, int], None]  # stage, tasks done, tasks in all

_THIS_PROCESS = uuid.uuid4()
# Among equals, Dask starts with the greatest key. So tasks start in the order in which they were made.
_COUNTDOWN = count(10**12 - 1, -1)


def silent(stage: str, done: int, total: int) -> None:
    """Ignores the progress of a run that nobody watches."""


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """A node of a graph. `dask.delayed` would serve, but it takes time by the square of a flight's many tasks."""

    key: str
    call: Callable[..., Any]  # takes the results of the tasks that it awaits
    awaited: list["Task"]


def task(work: Callable[..., Any], *arguments: Any, reads: Sequence[Path] = ()) -> Task:
    """Returns the task that calls `work`. An argument that is itself a task stands for that task's result.

    `reads` has the files that it opens. A worker that cannot see one says so, and does not take it for damaged.
    """
    awaited = {place: each for place, each in enumerate(arguments) if isinstance(each, Task)}
    fixed = [None if place in awaited else each for place, each in enumerate(arguments)]
    call = _Call(work, fixed, list(awaited), reads, _THIS_PROCESS, crackgis.__version__)
    return Task(f"{funcname(work).strip('_')}-{next(_COUNTDOWN)}-{_THIS_PROCESS.hex}", call, list(awaited.values()))


def dask_graph(tasks: Iterable[Task]) -> dict[str, tuple[Any, ...]]:
    """Returns these tasks, and all that they await, as Dask specifies a graph."""
    graph, pending = {}, list(tasks)
    while pending:
        if (each := pending.pop()).key not in graph:
            graph[each.key] = (each.call, *(other.key for other in each.awaited))
            pending += each.awaited
    return graph


def shared(value: object) -> Task:
    """Returns a large argument as a task, so that a cluster sends it once to each worker and not with every task."""
    return task(_given, value)


def listed(tasks: Iterable[Task]) -> Task:
    """Returns the task whose result is a list of these tasks' results."""
    return task(_listed, *tasks)


def _given(value: object) -> object:
    return value


def _listed(*results: object) -> list[object]:
    return list(results)


@dataclass(frozen=True, eq=False, repr=False)
class _Call:
    """A function with its fixed arguments bound, which keeps Dask from searching through them for tasks."""

    work: Callable[..., Any]
    arguments: list[Any]
    awaited: list[int]  # the places among the arguments of other tasks' results
    reads: Sequence[Path]
    sender: uuid.UUID
    version: str

    def __call__(self, *results: Any) -> Any:
        if self.sender != _THIS_PROCESS:
            _prepare_worker(self.version)
            for path in self.reads:
                if not path.exists():
                    raise InputError(
                        f"{path}: a worker cannot see it. Keep the inputs and the output on storage that all share."
                    )
        filled = dict(zip(self.awaited, results, strict=True))
        return self.work(*(filled.get(place, each) for place, each in enumerate(self.arguments)))


@cache
def _prepare_worker(version: str) -> None:
    """Checks that this process has the sender's version, and switches its libraries' own threads off for good."""
    if version != crackgis.__version__:
        raise InputError(
            f"A worker has crackgis {crackgis.__version__}, and this machine {version}. Install the same on both."
        )
    pickle_paths_for_any_system()  # in its results
    cv2.setNumThreads(1)
    threadpool_limits(1)


@contextmanager
def one_thread_a_task() -> Iterator[None]:
    """Switches the libraries' own threads off meanwhile, since each core has a task."""
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(opencv_threads)


class WorkerLost(InputError):
    """A worker died, and no other can take over. `suspects` names the tasks that it may have been running."""

    def __init__(self, suspects: Collection[Any] = ()) -> None:
        super().__init__(
            "A worker stopped, perhaps for lack of memory. Run the same command again, with fewer --workers, or on a "
            "cluster with more memory for each."
        )
        self.suspects = suspects


@dataclass(frozen=True)
class Workers:
    """Dask's scheduler for one machine, on an executor's threads or processes, or with none on the calling thread."""

    executor: Executor | None
    count: int  # of tasks that run at once on this machine
    progress: Progress

    @property
    def here(self) -> "Workers":
        """The workers that see this machine's cache and temporary files."""
        return self

    def compute(self, stage: str, tasks: Sequence[Task]) -> list[Any]:
        """Returns the tasks' results in their order, and reports each as progress of this stage."""
        return list(self.compute_named(stage, dict(enumerate(tasks))).values())

    def compute_named(
        self, stage: str, tasks: Mapping[Name, Task], keep: Callable[[Name, Any], Any] | None = None
    ) -> dict[Name, Any]:
        """Returns the tasks' results by name, and reports each as progress of this stage.

        `keep` is called on this machine with each name and result as it comes, and only what it returns stays in
        memory. That is how a result reaches the cache.
        """
        results: dict[Name, Any] = {}

        def on_result(name: Name, result: Any) -> None:
            results[name] = result
            self.progress(stage, len(results), len(tasks))

        if tasks:
            self.progress(stage, 0, len(tasks))
            self.run(tasks, on_result, keep)
        return {name: results[name] for name in tasks}

    def run(
        self,
        tasks: Mapping[Name, Task],
        on_result: Callable[[Name, Any], None],
        keep: Callable[[Name, Any], Any] | None = None,
    ) -> None:
        """Computes the tasks, and calls `on_result` on this thread as each ends. What it raises stops the rest."""
        if keep:
            tasks = {name: task(keep, name, each) for name, each in tasks.items()}
        names, running = {each.key: name for name, each in tasks.items()}, set()

        def before(key: Hashable, *_: object) -> None:
            running.add(key)

        def after(key: Hashable, result: Any, *_: object) -> None:
            running.discard(key)
            if key in names:
                on_result(names[key], result)

        # A thread that has its next task in the queue need not wait for this one to get the GIL and hand it over.
        handed_out = 2 * self.count if isinstance(self.executor, ThreadPoolExecutor) else self.count
        get = partial(get_async, self.executor.submit, handed_out) if self.executor else get_sync
        try:
            # The callbacks are given to this graph alone, where Dask's `Callback` would reach those of other threads.
            get(dask_graph(tasks.values()), list(names), callbacks=[(None, None, before, after, None)])
        except BrokenExecutor:
            raise WorkerLost([name for key, name in names.items() if key in running]) from None
