"""Shares trials out over the cores, and shows progress."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from nncontrol.identification.trial import Method, Trial
from nncontrol.training.parallel import in_workers

T = TypeVar("T")


class Workers:
    def __init__(self, bar: Any) -> None:
        self.bar = bar

    def map(self, function: Callable[..., T], items: Sequence[Any]) -> list[T]:
        results = []
        for result in in_workers(function, items):
            results.append(result)
            self.bar.update()
        return results

    def improve(self, trials: Sequence[Trial], iterations: int, method: Method) -> list[Trial]:
        return self.map(partial(Trial.improved, iterations=iterations, method=method), trials)
