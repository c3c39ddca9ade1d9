"""Keeps BLAS to one thread while training."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_restore = ExitStack()
_callers = 0


@cache
def _libraries() -> tuple[Any, Any]:
    """Those with one limit for the whole process, and those (MKL, OpenMP) with one for each thread."""
    import scipy.linalg  # noqa: F401  (its BLAS has to be loaded to be found)
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    others = [x["filepath"] for x in blas.info() if x.get("threading_layer") != "pthreads"]
    return blas.select(threading_layer="pthreads"), blas.select(filepath=others)


@contextmanager
def single_threaded_algebra() -> Iterator[None]:
    """On matrices this small, BLAS's threads cost more than they give, and they make rounding
    depend on the number of cores. Records and restarts use the cores instead.

    A limit for the whole process is set by the first caller in, and lifted by the last one out.
    """
    global _callers
    shared, own = _libraries()
    with _lock:
        if not _callers:
            _restore.callback(shared.limit(limits=1).restore_original_limits)
            _hand_over(shared)
        _callers += 1
    try:
        with own.limit(limits=1):
            yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _restore.close()
                _hand_over(shared)


def _hand_over(libraries: Any) -> None:
    """threadpoolctl ignores all threads but the one that set a limit, until that leaves a `with`."""
    with libraries.limit():
        pass
