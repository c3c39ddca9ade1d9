"""A model with a dead time for each pair of channels, in the form that the designs take."""

from typing import Any

import numpy as np

from nncontrol.diagrams.connections import series
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.estimation import StatePrior
from nncontrol.models.dead_time import Taps, lags_of
from nncontrol.models.model import Model

# A design costs the cube of its states, so a longer delay is stood in for by this many equal lags.
MOST_STAGES = 8


def with_one_dead_time_per_input(model: Model) -> Model:
    """What a pair's dead time exceeds its input's shortest by becomes part of the dynamics."""
    from scipy.linalg import block_diag

    (member,), (sources, lags), shared = model.members, model.taps, lags_of(model.delays)
    own = member.prior
    assert own is not None
    excess = lags - shared[sources]
    stages = np.minimum(excess, MOST_STAGES)
    # A stage with this pole is late by excess / stages on average, and with 0 it is a pure delay.
    poles = np.repeat(1 - stages / np.maximum(excess, 1), stages)
    ends = np.cumsum(stages)

    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        chains = [
            np.append(u[i], line) for i, line in zip(sources, np.split(x, ends[:-1]), strict=True)
        ]
        fed = np.concatenate([chain[:-1] for chain in chains])
        return poles * x + (1 - poles) * fed, np.array([chain[-1] for chain in chains])

    added = len(poles)
    prior = StatePrior(
        np.pad(own.starts, [(0, 0), (added, 0)]),
        block_diag(np.eye(added), own.covariance),
        block_diag(np.zeros((added, added)), own.drift),
        own.noise,
    )
    core = series(Diagram("delays", step, inputs=model.ninputs, states=added), member).replace(
        prior=prior
    )
    names = model.inputs, model.outputs
    made = Model(
        [core], model.scalings, model.delays, model.dt, names, model.domain, taps=Taps.of(shared)
    )
    return made.replace(verdict=model.verdict, settling=model.settling)
