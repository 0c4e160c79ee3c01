"""Choosing where a graph runs: on threads, in processes or on a cluster, by `--scheduler` and `--workers`."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext

from dask.system import CPU_COUNT

from crackgis.pipeline.options import Options
from crackgis.pipeline.processes import Allowance, own_cores, process_pool
from crackgis.pipeline.tasks import Progress, Workers, one_thread_a_task
from crackgis.segmentation.devices import choose_device

Claim = Callable[[], AbstractContextManager[int]]  # reserves the calling task's worker, and yields its cores

THREADS, PROCESSES = "threads", "processes"  # any other scheduler is a cluster's address

_MOST_DEFAULT_CORES = 8  # each holds a decoded photo and a network


def default_cores() -> int:
    """Returns how many cores are used without `--workers`."""
    return min(CPU_COUNT, _MOST_DEFAULT_CORES)


@contextmanager
def survey_workers(cores: int | None, progress: Progress, scheduler: str | None = None) -> Iterator[Workers]:
    """Yields the workers for one survey's graphs, each with one core.

    Threads are the default, because decoding, inference and warping all release the GIL, and they start at once.
    Dask is handed an executor, since its built-in one would go on writing drafts after an error or Ctrl-C.
    """
    cores = cores or default_cores()
    pool = process_pool([Allowance()] * cores) if scheduler == PROCESSES else _thread_pool(cores)
    with one_thread_a_task(), pool as executor:
        here = Workers(executor, cores, progress)
        if scheduler in (None, THREADS, PROCESSES):
            yield here
        else:
            from crackgis.pipeline.cluster import connected  # importing `distributed` is slow

            with connected(str(scheduler), here) as cluster:
                yield cluster


@contextmanager
def _thread_pool(cores: int) -> Iterator[Executor]:
    """Yields a pool that, as it closes, finishes the tasks that have started and no others."""
    pool = ThreadPoolExecutor(cores, "crackgis")
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def archive_workers(
    options: Options, most: int, progress: Progress, apart: bool = False
) -> Iterator[tuple[Workers, Claim]]:
    """Yields the workers for an archive, of which `most` can be kept busy, and the means by which a task claims one.

    Each maps a whole survey at a time, on its own threads. A single one is this process, unless it must stand `apart`.
    """
    cores = options.workers or default_cores()
    here = Workers(None, 1, progress)
    if options.scheduler not in (None, THREADS, PROCESSES):
        from crackgis.pipeline.cluster import connected, whole_worker

        with connected(str(options.scheduler), here) as cluster:
            yield cluster, whole_worker
        return
    gpus = _gpus_by_process(options, cores)[: max(min(most, cores), 1)]
    if options.scheduler == THREADS or (len(gpus) == 1 and not apart and options.scheduler != PROCESSES):
        yield here, lambda: nullcontext(cores)
        return
    with process_pool([Allowance((cores + n) // len(gpus), gpu) for n, gpu in enumerate(gpus)]) as executor:
        yield Workers(executor, len(gpus), progress), own_cores


def _gpus_by_process(options: Options, cores: int) -> list[str | None]:
    """Lists the processes that the device can feed, each by its CUDA device if it has one."""
    if (device := choose_device(options.device, options.model).name) != "cuda":
        return [None] * (cores if device == "cpu" else 1)
    import torch

    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [*allowed.split(",")] if allowed else [str(n) for n in range(torch.cuda.device_count())]
