"""Larger state-space models that start out as the same function."""

from dataclasses import replace

import numpy as np

from nncontrol.identification.state_space import (
    LARGEST_FULL_ORDER,
    has_integrator,
    nets_of,
    rebuilt,
)
from nncontrol.identification.structures.structure import silent_net
from nncontrol.identification.trial import Trial

# Beyond this many units, Levenberg-Marquardt's solve takes longer than the record.
WIDEST = 48
# A new state is a lag as fast as the others, but of no more than 50 samples and no less than one.
PACES = (0.02, 0.7)


def widened(trial: Trial, random: np.random.Generator) -> Trial | None:
    """With half as many units again in each network."""
    weights = dict(trial.diagram.weights)
    if not (names := nets_of(weights)) or any(len(weights[f"{x}.b1"]) >= WIDEST for x in names):
        return None
    for name in names:
        (units, inputs), outputs = weights[f"{name}.W1"].shape, len(weights[f"{name}.b2"])
        extra = silent_net(inputs, outputs, (units + 1) // 2, random).weights
        for key, axis in {"W1": 0, "b1": 0, "W2": 1}.items():
            weights[f"{name}.{key}"] = np.concatenate([weights[f"{name}.{key}"], extra[key]], axis)
    return replace(trial, diagram=rebuilt(trial.diagram, weights), settled=False)


def deepened(trial: Trial, random: np.random.Generator) -> Trial | None:
    """With one more state, a lag of the others and of the input, which nothing reads yet.

    A nonlinearity can hide states from the linear start, or have a memory of its own.
    """
    weights, n = dict(trial.diagram.weights), trial.diagram.nstates
    if not nets_of(weights) or n >= LARGEST_FULL_ORDER or has_integrator(trial.diagram):
        return None
    pace = float(np.clip(np.median(weights["pace"]), *PACES))
    drive = pace * random.normal(size=n + trial.diagram.ninputs) / np.sqrt(n + 1)
    for key, axes in _STATE_AXES.items():
        for axis in axes if key in weights else ():
            weights[key] = np.insert(weights[key], n, 0, axis)
    weights["A0"][n, n], weights["sensed"][n, n], weights["pace"][n] = 1 - pace, 1, pace
    weights["K"][n, :n], weights["B"][n] = drive[:n], drive[n:]
    states = np.pad(trial.states, [(0, 0), (0, 1)])
    if (predictor := trial.predictor) and predictor.gain is not None:
        predictor = predictor._replace(gain=np.pad(predictor.gain, [(0, 1), (0, 0)]))
    diagram = rebuilt(trial.diagram, weights)
    return replace(trial, diagram=diagram, states=states, predictor=predictor, settled=False)


_STATE_AXES = {
    **dict.fromkeys(["A0", "K", "sensed"], (0, 1)),
    **dict.fromkeys(["B", "a", "pace", "state_net.W2", "state_net.b2"], (0,)),
    **dict.fromkeys(["C", "state_net.W1", "readout_net.W1"], (1,)),
}
