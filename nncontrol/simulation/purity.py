"""Whether a python-control `nlsys` is a plain function of its state, and so can be compiled."""

import pickle
import random
from types import FunctionType
from typing import Any

import numpy as np

from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import free_run
from nncontrol.diagrams.systems import as_diagram
from nncontrol.graph.symbols import TraceError
from nncontrol.simulation.compiled_loop import Trace

CHECKED_SAMPLES = 12


def traced_copy(system: Any) -> tuple[Diagram, Any] | None:
    """The system as a diagram, and the private copy that was traced, if tracing left no mark.

    Working on a copy keeps the user's own counters and generators where they were.
    """
    import cloudpickle

    generators = np.random.get_state(), random.getstate()

    def snapshot(of: Any) -> bytes:
        return cloudpickle.dumps([_by_value(of.updfcn), _by_value(of.outfcn), of.params])

    try:
        twin = system.copy(system.name)
        twin.updfcn, twin.outfcn, twin.params = pickle.loads(snapshot(system))
        before = snapshot(twin)
        diagram, again = as_diagram(twin), as_diagram(twin)
        drew = pickle.dumps(generators) != pickle.dumps((np.random.get_state(), random.getstate()))
        pure = not drew and diagram.structure == again.structure and snapshot(twin) == before
        return (diagram, twin) if pure else None
    except (TraceError, TypeError, pickle.PicklingError):
        return None
    finally:
        np.random.set_state(generators[0])
        random.setstate(generators[1])


def _by_value(function: Any) -> Any:
    """A function that cloudpickle copies with the globals that it uses, and not by its name."""
    if not isinstance(function, FunctionType):
        return function
    twin = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def agrees_with_plain_calls(diagram: Diagram, system: Any, trace: Trace, dt: float) -> bool:
    """Whether the graph gives what the system's own functions give, at points along a run."""
    finite = np.flatnonzero(np.isfinite(np.hstack([trace.x, trace.v])).all(axis=1))
    n = system.nstates
    for k in finite[:: max(1, len(finite) // CHECKED_SAMPLES)]:
        x, v = trace.x[k], trace.v[k]
        step = free_run(diagram, v[None], x)
        with np.errstate(all="ignore"):
            plain = np.append(
                system.dynamics(k * dt, x[:n].copy(), v.copy()),
                system.output(k * dt, x[:n].copy(), v.copy()),
            )
        if not np.allclose(
            np.append(step.final[0, :n], step.y),
            plain,
            1e-7,
            1e-9 * np.abs(plain).max(),
            equal_nan=True,
        ):
            return False
    return True
