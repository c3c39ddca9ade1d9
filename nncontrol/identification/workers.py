"""Shares trials out over the cores, through joblib, and shows progress."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from nncontrol.identification.trial import Method, Trial

T = TypeVar("T")


class Workers:
    """Threads by default, since compiled code and BLAS release the interpreter and share one
    cache of machine code. `joblib.parallel_config` chooses another backend."""

    def __init__(self, bar: Any) -> None:
        self.bar = bar

    def map(self, function: Callable[..., T], items: Sequence[Any]) -> list[T]:
        from joblib import Parallel, delayed

        parallel = Parallel(-1 if len(items) > 1 else 1, prefer="threads", return_as="generator")
        results = []
        for result in parallel(delayed(function)(item) for item in items):
            results.append(result)
            self.bar.update()
        return results

    def improve(self, trials: Sequence[Trial], iterations: int, method: Method) -> list[Trial]:
        return self.map(partial(Trial.improved, iterations=iterations, method=method), trials)
