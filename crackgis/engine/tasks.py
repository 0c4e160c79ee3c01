"""Running Dask graphs on this machine's cores, with progress."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import cv2
import dask.threaded
from dask.delayed import Delayed, delayed
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

Progress = Callable[[str, int, int], None]  # stage, tasks done, tasks in all

_MOST_DEFAULT_WORKERS = 8  # each holds a decoded photo and a network


def silent(stage: str, done: int, total: int) -> None:
    """The progress of a run that nobody watches."""


def task(work: Callable[..., Any], *fixed: Any, after: Sequence[Delayed] = ()) -> Delayed:
    """`work(*fixed, *results of after)`. Binding `fixed` first keeps Dask from searching through it for tasks."""
    return delayed(partial(work, *fixed), pure=False, traverse=False)(*after)


class Workers:
    """Threads serve because decoding, inference and warping all release the GIL, and they start at once."""

    def __init__(self, pool: ThreadPoolExecutor, count: int, progress: Progress) -> None:
        self.pool, self.count, self.progress = pool, count, progress

    def compute(self, stage: str, tasks: Sequence[Delayed]) -> list[Any]:
        def report(key: object, result: object, graph: object, state: dict[str, Any], worker: object) -> None:
            done = len(state["finished"])
            self.progress(stage, done, done + len(state["ready"]) + len(state["waiting"]) + len(state["running"]))

        if tasks:
            self.progress(stage, 0, len(tasks))
        callbacks = [(None, None, None, report, None)]
        return list(dask.compute(*tasks, scheduler=dask.threaded.get, pool=self.pool, callbacks=callbacks))


def default_cores() -> int:
    return min(CPU_COUNT, _MOST_DEFAULT_WORKERS)


@contextmanager
def local_workers(count: int | None, progress: Progress) -> Iterator[Workers]:
    """Each worker is one thread, so the libraries' own threads are switched off meanwhile."""
    count = count or default_cores()
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1), ThreadPoolExecutor(count, "crackgis") as pool:
            yield Workers(pool, count, progress)
    finally:
        cv2.setNumThreads(opencv_threads)
