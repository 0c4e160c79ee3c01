"""Worker processes on this machine. They talk through pipes, so nothing listens on a port."""

import gc
import os
import signal
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from crackgis.lifetime import end_with


@dataclass(frozen=True)
class Allowance:
    """What one worker process may use."""

    cores: int = 1
    gpu: str | None = None  # as `CUDA_VISIBLE_DEVICES` names it


_claimed: list[tuple[Allowance, filelock.BaseFileLock]] = []  # in a worker, its own


@contextmanager
def own_cores() -> Iterator[int]:
    """Yields the number of cores that the worker process which runs the calling task may use."""
    yield _claimed[0][0].cores if _claimed else 1


@contextmanager
def process_pool(allowances: Sequence[Allowance]) -> Iterator[Executor]:
    """Starts one process for each allowance. Leaving the block ends them, whatever they are doing.

    Unlike the standard library's, loky's processes do not run the calling script again.
    """
    from loky import ProcessPoolExecutor

    with tempfile.TemporaryDirectory(prefix="crackgis-", ignore_cleanup_errors=True) as claims:
        settings = Path(claims), allowances, os.getpid(), gc.get_threshold()
        pool = ProcessPoolExecutor(len(allowances), initializer=_start_worker, initargs=settings)
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


def _start_worker(
    claims: Path, allowances: Sequence[Allowance], parent_pid: int, gc_thresholds: tuple[int, ...]
) -> None:
    """Takes the first allowance that no living worker has, since loky replaces a worker whose memory grows."""
    for number, allowance in enumerate(allowances):
        with suppress(filelock.Timeout):
            _claimed.append((allowance, filelock.FileLock(claims / str(number), timeout=0).acquire().lock))
            os.environ.update({"CUDA_VISIBLE_DEVICES": allowance.gpu} if allowance.gpu else {})
            break
    gc.set_threshold(*gc_thresholds)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C the parent ends us, with one message
    end_with(parent_pid)
