"""Threads, workers, read-only folders, old processors, Ctrl-C, and memory over a long session."""

import _thread
import gc
import os
import platform
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from experiments import SMALL, TARGET, controller, model, plant, record
from threadpoolctl import threadpool_info, threadpool_limits

import nncontrol as nc
from nncontrol.backends.native.jit import MachineCode
from nncontrol.backends.native.loop import Loop
from nncontrol.identification.search import Search
from nncontrol.training.parallel import in_threads, in_workers

ROOT = Path(nc.__file__).parents[1]


def run_python(script, path, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))} | variables
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=path[0], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


def job(found, made, seed):
    data = record(200, seed)
    fresh = nc.Elman(1, 1, 3 + seed % 3, seed=seed)
    return np.concatenate(
        [
            found.simulate(data, 20).outputs[0],
            nc.gradient(found, data)[1],
            nc.train(fresh, data, iterations=3).model.parameters,
            nc.closed_loop(plant(), made, data.y[0], seed=seed).inputs[0],
        ]
    )


def test_threads_share_a_model_and_a_controller_while_they_compile():
    shared, interval = (model(), controller()), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(lambda seed: job(*shared, seed), range(12)))
    finally:
        sys.setswitchinterval(interval)
    for seed, result in enumerate(together):
        np.testing.assert_array_equal(result, job(*shared, seed))


@cache
def on_several_cores(backend, n_jobs):
    grey = nc.Discrete(lambda x, u, p: p.a * x + 0.4 * np.tanh(u), states=1, parameters={"a": 0.5})
    scenarios = [nc.Scenario(noise=0.01), lambda random: nc.Scenario(gain=random.uniform(0.7, 1))]
    with joblib.parallel_config(backend, n_jobs=n_jobs):
        found = [
            nc.identify(record(300), structure, delay=1, effort=0.05).model.parameters
            for structure in (SMALL, nc.GreyBox(grey))
        ]
        runs = nc.study(plant(), controller(), np.ones(50), scenarios=scenarios, seeds=2).runs
    assert runs.failure.isna().all()
    return np.concatenate([*found, runs.tracking_error])


# Python warns of every fork once there is a second thread, such as that of the progress bars.
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["threading", "multiprocessing", "loky"])
def test_every_backend_gives_the_same_as_one_core(backend):
    np.testing.assert_array_equal(on_several_cores(backend, 2), on_several_cores("threading", 1))


def test_one_job_keeps_all_work_on_the_calling_thread(monkeypatch):
    seen, call = set(), Loop.__call__

    def spy(*arguments, **options):
        seen.add(threading.get_ident())
        return call(*arguments, **options)

    found, made = model(), controller()
    records = [nc.Record(*np.ones((2, 20_000)))] * 8
    monkeypatch.setattr(Loop, "__call__", spy)
    for work in (
        lambda: nc.identify(record(200), SMALL, delay=1, effort=0.02),
        lambda: nc.design_controller(found, TARGET),
        lambda: nc.study(plant(), made, np.ones(50), seeds=4),
        lambda: nc.gradient(nc.Elman(1, 1, 10), records),
    ):
        for n_jobs in (1, 2):
            seen.clear()
            with joblib.parallel_config(n_jobs=n_jobs):
                work()
            assert (seen == {threading.get_ident()}) == (n_jobs == 1)


@pytest.mark.parametrize("share", [in_threads, in_workers])
def test_as_many_jobs_run_at_once_as_were_asked_for(share):
    three, threads = threading.Barrier(3, timeout=30), set()

    def outer(item):
        three.wait()
        threads.update(in_threads(lambda _: threading.get_ident(), range(4)))
        return item

    with joblib.parallel_config(n_jobs=3):
        assert list(share(outer, range(6))) == list(range(6))
    assert len(threads) == 3


def test_blas_gets_its_threads_back_when_trainings_overlap():
    """The first to begin is the first to end, which a stack of saved limits gets wrong."""
    first_in, second_in, first_out = (threading.Event() for _ in range(3))
    during = []

    def limits():
        return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}

    def train(entered, awaited):
        def pause(_):
            entered.set()
            assert awaited.wait(30)
            during.append(limits())
            return True

        nc.train(nc.MLP(1, 1, 2), record(50), callback=pause)

    nc.train(nc.MLP(1, 1, 2), record(50), iterations=1)
    with ThreadPoolExecutor(1) as setter:
        # From a thread that ends, since threadpoolctl ignores the others while it lives.
        original = setter.submit(threadpool_limits, 3, "blas").result()
    before = limits()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(train, first_in, second_in)
        assert first_in.wait(30)
        second = pool.submit(train, second_in, first_out)
        first.result()
        first_out.set()
        second.result()
    after = limits()
    with original:
        assert after == before
        assert [min(seen) for seen in during] == [1, 1]


def test_it_runs_where_nothing_can_be_written(tmp_path):
    """Files stand where the folders would be, which stops even the superuser."""
    shutil.copytree(ROOT / "nncontrol", tmp_path / "nncontrol", ignore=lambda *_: ["__pycache__"])
    for folder in {path.parent for path in tmp_path.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    script = """
import nncontrol as nc, numpy as np
assert nc.store([[1, -1, 1, -1]]).recall([1, -1, 1, 1]).kind == "stored"
assert nc.gradient(nc.MLP(1, 1), nc.Record([1, 2], [3, 4]))[1].any()
"""
    run_python(script, [tmp_path], HOME=str(home), XDG_CACHE_HOME=str(home), NUMBA_CACHE_DIR="")


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_code_for_a_processor_without_avx():
    script = """
from nncontrol.backends.native.jit import vector_width
from random_diagrams import check_against_casadi
assert vector_width() == 2
for seed in range(3):
    check_against_casadi(seed)
"""
    run_python(script, [ROOT, Path(__file__).parent], NNCONTROL_CPU="x86-64")


def test_ctrl_c_ends_the_search_with_its_best_model(monkeypatch):
    advance = Search.advance

    def interrupted(search, *arguments):
        if search.log:
            raise KeyboardInterrupt
        return advance(search, *arguments)

    monkeypatch.setattr(Search, "advance", interrupted)
    result = nc.identify(record(), SMALL, delay=1, effort=0.2)
    assert "interrupted" in result.notes[0]
    assert nc.validate(result.model, record(seed=1)).fit > 95


def test_ctrl_c_stops_a_run_that_would_take_minutes():
    net, data = nc.MLP(1, 1, [2000, 2000]), nc.Record(np.zeros(1_000_000))
    net.simulate(data[:1])
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        net.simulate(data)


def test_dropped_diagrams_take_their_machine_code_with_them():
    def alive_after(constants):
        for k in constants:
            nc.Static(lambda u, k=k: u + k)(0.0)
        gc.collect()
        objects = gc.get_objects()
        return np.array([sum(type(x) is MachineCode for x in objects), len(objects)])

    before, after = alive_after(range(300)), alive_after(range(300, 500))
    assert after[0] <= before[0]
    assert after[1] < before[1] + 200


def test_predictive_controllers_run_in_threads_and_see_ctrl_c():
    """In a process of its own, since the failures are a crash and a swallowed signal."""
    script = """
import signal, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import nncontrol as nc
from experiments import TARGET, plant

made = nc.design_controller(plant(), TARGET, (-2, 2), design=nc.Predictive(30))
def run(_):
    return nc.closed_loop(plant(), made, np.repeat([0, 1], 20)).inputs
with ThreadPoolExecutor(4) as pool:
    assert all(np.array_equal(inputs, run(0)) for inputs in list(pool.map(run, range(4))))
for delay in np.linspace(0.02, 0.05, 8):
    try:
        threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
        for k in range(300):
            made.step(k % 2, 0)
    except KeyboardInterrupt:
        continue
    raise AssertionError("Ctrl-C was swallowed")
"""
    run_python(script, [ROOT, Path(__file__).parent])
