"""Keeps BLAS to one thread while training."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS has to be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def single_threaded_algebra() -> AbstractContextManager[Any]:
    """On matrices this small, BLAS's threads cost more than they give, and they make rounding
    depend on the number of cores. Records and restarts use the cores instead."""
    return _libraries().limit(limits=1, user_api="blas")
