"""Keeps BLAS to one thread while training."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

# The limit belongs to the process, so the first caller in sets it and the last one out lifts it.
_lock = threading.Lock()
_limit = ExitStack()
_callers = 0


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS has to be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def single_threaded_algebra() -> Iterator[None]:
    """On matrices this small, BLAS's threads cost more than they give, and they make rounding
    depend on the number of cores. Records and restarts use the cores instead."""
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
