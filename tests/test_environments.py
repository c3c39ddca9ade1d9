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
from pathlib import Path

import joblib
import numpy as np
import pytest
from experiments import SMALL, controller, model, plant, record

import nncontrol as nc
from nncontrol.backends.native.jit import MachineCode
from nncontrol.identification.search import Search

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


def test_worker_processes_give_the_same_as_threads():
    data, scenario = record(300), nc.Scenario(noise=0.01)

    def results():
        found = nc.identify(data, SMALL, delay=1, effort=0.05).model
        runs = nc.study(plant(), controller(), np.ones(50), scenarios=scenario, seeds=3).runs
        return np.append(found.parameters, runs.tracking_error)

    with joblib.parallel_config("loky", inner_max_num_threads=1):
        in_processes = results()
    np.testing.assert_array_equal(in_processes, results())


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
