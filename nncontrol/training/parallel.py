"""Shares work out over the cores, as `joblib.parallel_config` says. By default that is all of
them, on threads, since compiled code and BLAS release the interpreter."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from nncontrol.training.threads import single_threaded_algebra

T = TypeVar("T")


def in_workers(function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
    """`map` on joblib's backend, for jobs long enough to be worth sending to another process."""
    from joblib import Parallel, delayed, wrap_non_picklable_objects

    backend, cores = _configured()
    if min(cores, len(items)) < 2:
        return map(partial(_job, function, cores), items)
    job = partial(_job, function, cores // len(items))
    # The "multiprocessing" backend cannot pickle a closure by itself, nor return results one by one.
    jobs = (
        delayed(wrap_non_picklable_objects(partial(job, item), keep_wrapper=False))()
        for item in items
    )
    return_as = "generator" if backend.supports_return_generator else "list"
    return iter(Parallel(cores, prefer="threads", return_as=return_as)(jobs))


def in_threads(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """`map` on threads whatever the backend, for jobs of milliseconds, on which joblib's polling
    would take as long as the work."""
    _, cores = _configured()
    if min(cores, len(items)) < 2:
        return [_job(function, cores, item) for item in items]
    pool = ThreadPoolExecutor(cores)
    try:
        return list(pool.map(partial(_job, function, cores // len(items)), items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _configured() -> tuple[Any, int]:
    """The backend, and how many jobs may run at once."""
    from joblib.parallel import get_active_backend

    # Asked with a preference, joblib answers 1 for `n_jobs` whatever the user has set.
    backend, n_jobs = get_active_backend(prefer="threads")[0], get_active_backend()[1]
    return backend, backend.effective_n_jobs(-1 if n_jobs is None else n_jobs)


def _job(function: Callable[[Any], T], cores: int, item: Any) -> T:
    """A job keeps to its share of the cores, and rounds alike in any thread or process."""
    from joblib import parallel_config

    with parallel_config(n_jobs=max(cores, 1)), single_threaded_algebra():
        return function(item)
