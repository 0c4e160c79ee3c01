"""A graph gives the same results on threads and in processes, reports progress, frees memory and can be stopped."""

import os
import threading
import time
import weakref
from dataclasses import dataclass

import numpy as np
import psutil
import pytest

import crackgis
from crackgis.pipeline.cache import RunCache
from crackgis.pipeline.job import Job
from crackgis.pipeline.processes import Allowance, own_cores, process_pool
from crackgis.pipeline.schedulers import survey_workers
from crackgis.pipeline.tasks import WorkerLost, Workers, shared, silent, task
from tests.archives import wait_for


def listed(*arguments):
    return list(arguments)


def assert_random_graphs_come_out_as_plain_calls(workers):
    """Some of the fixed arguments are what Dask would take for tasks of its own."""
    for seed in range(3):
        rng, tasks, expected = np.random.default_rng(seed), [], []
        common = shared((abs, -1))
        for n in range(12):
            before = rng.choice(n, min(n, 2), replace=False).tolist()
            tasks.append(task(listed, n, *(tasks[k] for k in before), (len, "ab"), common))
            expected.append([n, *(expected[k] for k in before), (len, "ab"), (abs, -1)])
        wanted = rng.permutation(12)[:7].tolist()
        assert workers.compute("Listing", [tasks[n] for n in wanted]) == [expected[n] for n in wanted]


@pytest.mark.parametrize("scheduler", [None, "threads", "processes"])
def test_a_graph_runs_unchanged_with_progress_and_opens_no_port(scheduler):
    events, this = [], psutil.Process()
    ports_before = this.net_connections()
    with survey_workers(2, lambda *event: events.append(event), scheduler) as workers:
        assert_random_graphs_come_out_as_plain_calls(workers)
        assert (workers.compute("Asking", [task(os.getpid)]) == [this.pid]) == (scheduler != "processes")
        ports = [port for each in (this, *this.children(recursive=True)) for port in each.net_connections()]
    assert not set(ports) - set(ports_before)
    assert events[:24] == [("Listing", done, 7) for done in range(8)] * 3


def test_no_more_tasks_run_at_once_than_there_are_workers():
    together, threads = threading.Barrier(3, timeout=30), set()

    def meet():
        threads.add(threading.get_ident())
        together.wait()

    with survey_workers(3, silent) as workers:
        workers.compute("Meeting", [task(meet) for _ in range(12)])
    assert len(threads) == 3


def test_a_result_is_let_go_as_soon_as_it_has_been_kept():
    @dataclass(eq=False)
    class Bulky:
        number: int

    alive, most = weakref.WeakSet(), []

    def make(number):
        alive.add(made := Bulky(number))
        most.append(len(alive))
        return made

    with survey_workers(2, silent) as workers:
        kept = workers.compute_named("Making", {n: task(make, n) for n in range(200)}, lambda n, made: n + made.number)
    assert kept == {n: 2 * n for n in range(200)} and max(most) <= 6


def test_after_ctrl_c_no_task_starts_and_none_is_left_running():
    started, ended = [], []

    def slow(number):
        started.append(number)
        time.sleep(0.01 if len(started) == 1 else 0.2)
        ended.append(number)

    def stop(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), survey_workers(2, stop) as workers:
        workers.compute("Sleeping", [task(slow, n) for n in range(50)])
    assert sorted(ended) == sorted(started)
    assert len(started) <= 3  # one on each thread, and the one that ended before the stop


def test_tasks_start_in_the_order_in_which_they_were_made():
    started = []
    with survey_workers(1, silent) as workers:
        workers.compute_named("Noting", {n: task(started.append, n) for n in range(30)}, lambda name, result: result)
    assert started == list(range(30))


def test_only_the_steps_that_the_cache_lacks_are_computed(tmp_path):
    computed = []

    def square(number):
        computed.append(number)
        if len(computed) == 4:
            raise MemoryError
        return number**2 or None

    def resumed():
        with survey_workers(1, silent) as workers:
            job = Job(None, None, workers, RunCache(tmp_path / "o.gpkg", "same"), tmp_path, tmp_path, None)
            return job.resume("Squaring", {f"step{n}": task(square, n) for n in range(6)})

    with pytest.raises(MemoryError):
        resumed()
    assert resumed() == resumed() == {f"step{n}": n**2 or None for n in range(6)}
    assert sorted(computed) == sorted([*range(6), computed[3]])


def test_a_worker_names_a_file_that_it_cannot_see_another_version_and_its_own_death(tmp_path, monkeypatch):
    with survey_workers(1, silent, "processes") as workers:
        with pytest.raises(crackgis.InputError, match="DJI_0001.JPG: a worker cannot see it"):
            workers.compute("Reading", [task(dict, reads=[tmp_path / "DJI_0001.JPG"])])
        with monkeypatch.context() as patch, pytest.raises(crackgis.InputError, match="this machine 99. Install"):
            patch.setattr(crackgis, "__version__", "99")
            workers.compute("Reading", [task(dict)])
        with pytest.raises(WorkerLost, match="fewer --workers") as lost:
            workers.compute_named("Dying", {"doomed": task(os._exit, 1)})
    assert lost.value.suspects == ["doomed"]


def allowance_when_both_have_come(folder):
    (folder / str(os.getpid())).touch()
    wait_for(lambda: len(list(folder.iterdir())) == 2)
    with own_cores() as cores:
        return Allowance(cores, os.environ["CUDA_VISIBLE_DEVICES"])


def test_each_process_has_its_own_gpu_and_cores(tmp_path):
    allowances = [Allowance(2, "0"), Allowance(3, "1")]
    with process_pool(allowances) as executor:
        tasks = [task(allowance_when_both_have_come, tmp_path) for _ in allowances]
        assert set(Workers(executor, 2, silent).compute("Asking", tasks)) == set(allowances)
