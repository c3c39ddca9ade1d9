"""Side-by-side timing on one thread. Import this before NumPy, JAX or PyTorch."""

import os
from collections.abc import Callable, Sequence
from time import perf_counter

os.environ.setdefault(
    "XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
)
os.environ.setdefault("JAX_ENABLE_X64", "1")


def use_one_core() -> None:
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def once(call: Callable[[], object]) -> float:
    began = perf_counter()
    call()
    return perf_counter() - began


def fastest(calls: Sequence[Callable[[], object]], seconds: float = 0.1) -> list[float]:
    """The best time of each call after a first one, taken in turns so that all meet the same load."""
    best = [(call(), once(call))[1] for call in calls]
    for _ in range(3):
        for index, call in enumerate(calls):
            repeats = max(1, int(seconds / 3 / best[index]))
            best[index] = min(best[index], *(once(call) for _ in range(repeats)))
    return best
