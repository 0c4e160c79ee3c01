"""A Dask cluster that sees the same files. Paths are sent to it, and findings come back."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from distributed import Client, Future, KilledWorker, Reschedule, as_completed, get_worker

from crackgis.errors import InputError
from crackgis.files import pickle_paths_for_any_system
from crackgis.pipeline.tasks import Name, Task, WorkerLost, Workers, dask_graph

WAITING = "Waiting for the cluster's workers"
_CONNECT_S = 10
_REMEDY = "Check that `dask scheduler` runs there, or leave out --scheduler. The same command resumes."
_MOST_FETCHED = 32  # results in one round trip, since each may hold a photo's patches
_PATIENCE_S = 2.0  # for which a survey waits at a busy worker before it is offered to the others
_BUSY = threading.Lock()


@dataclass(frozen=True)
class Cluster(Workers):
    """Dask's distributed scheduler, which gives a lost worker's tasks to another."""

    client: Client
    address: str

    @property
    def here(self) -> Workers:
        return Workers(self.executor, self.count, self.progress)

    def run(
        self,
        tasks: Mapping[Name, Task],
        on_result: Callable[[Name, Any], None],
        keep: Callable[[Name, Any], Any] | None = None,
    ) -> None:
        """Computes the tasks on the cluster. One that kills every worker it is given stops only its dependents."""
        names, fatal = {each.key: name for name, each in tasks.items()}, set()
        with self._connection_watched():
            if not self.client.nthreads():
                self.progress(WAITING, 0, 1)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")  # it holds a flight's features or depth
                futures = self.client.get(dask_graph(tasks.values()), list(names), sync=False)
            for ended in as_completed(futures, loop=self.client.loop).batches():
                for start in range(0, len(ended), _MOST_FETCHED):
                    batch = ended[start : start + _MOST_FETCHED]
                    for future, result in zip(batch, self._fetched(batch), strict=True):
                        if isinstance(result, KilledWorker):
                            fatal.add(result.task)
                        else:
                            on_result(name := names[future.key], keep(name, result) if keep else result)
                            future.release()  # so that its worker may forget the result
        if fatal:
            raise WorkerLost([name for key, name in names.items() if key in fatal])

    def _fetched(self, futures: Sequence[Future]) -> list[Any]:
        """Returns the results, with the error in place of any that a killed worker has left undone."""
        try:
            return self.client.gather(futures)
        except KilledWorker as killed:
            return [killed] if len(futures) == 1 else [self._fetched([future])[0] for future in futures]

    @contextmanager
    def _connection_watched(self) -> Iterator[None]:
        try:
            yield
        except Exception:  # Dask raises several kinds, by how far the closing has got
            if self.client.status != "running":
                raise InputError(f"--scheduler {self.address}: the connection was lost. {_REMEDY}") from None
            raise


@contextmanager
def whole_worker() -> Iterator[int]:
    """Keeps other surveys off the worker that runs the calling task, and yields its number of threads."""
    if not _BUSY.acquire(timeout=_PATIENCE_S):
        raise Reschedule
    try:
        yield get_worker().state.nthreads
    finally:
        _BUSY.release()


@contextmanager
def connected(address: str, here: Workers) -> Iterator[Cluster]:
    """Connects to a scheduler. Leaving the block cancels whatever has not been computed."""
    pickle_paths_for_any_system()
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--scheduler {address}: cannot connect ({error}). {_REMEDY}") from None
    # It would log a lost connection with a traceback, ahead of our one message.
    log = logging.getLogger("distributed.client")
    was_disabled, log.disabled = log.disabled, True
    try:
        with client:
            yield Cluster(here.executor, here.count, here.progress, client, address)
    finally:
        log.disabled = was_disabled
