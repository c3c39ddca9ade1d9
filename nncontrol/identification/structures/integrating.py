"""Models of a plant whose one output sums its own changes, such as a position or a level.

The changes are fitted first. Their errors do not pile up, so dry friction is found from any start.
No network sees the sum, by which it could learn the record's path by heart.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from nncontrol.diagrams.batch import Batch
from nncontrol.identification.linear import (
    LinearStart,
    kept_stable,
    linear_trial,
    subspaces_of,
    whitened,
)
from nncontrol.identification.screening import filled
from nncontrol.identification.state_space import linear_part, state_space
from nncontrol.identification.structures.around import around
from nncontrol.identification.structures.structure import (
    USUAL,
    WEAK,
    Candidate,
    Hidden,
    silent_net,
)
from nncontrol.identification.subspace import Matrices
from nncontrol.identification.trial import Trial

# Two units draw dry friction in each direction, and settle within these iterations.
WIDTH, ITERATIONS = 4, 50
# A record shorter than this many time constants cannot tell a lag from an integrator.
TIME_CONSTANTS = 8
# A network that sees the input must cut the error of the changes to this share, because the sum
# gathers all its mistakes on larger inputs. Above that error the changes are too noisy to tell.
CLEAR_GAIN, TOO_NOISY = 0.6, 0.3


def with_integrators(
    others: list[Candidate],
    start: LinearStart,
    states: int | None = None,
    hidden: Hidden | None = None,
) -> list[Candidate]:
    """These models if the plant clearly integrates, the others if it does not, and in doubt both."""
    linear, longest = start.best.diagram, np.diff(start.best.batch.spans).max()
    if linear.noutputs > 1 or not linear.ninputs or states == 1 or start.is_unstable:
        return others
    if start.criterion.span:
        return _candidates(start, states, hidden, (WEAK, USUAL))
    # Friction makes an integrator look like a slow lag.
    lag = start.fits.get(1, start.best).diagram
    is_slow = (1 - linear_part(lag).radius) * longest < TIME_CONSTANTS
    return (_candidates(start, states, hidden, (WEAK,))[:2] if is_slow else []) + others


def _candidates(
    start: LinearStart, states: int | None, hidden: Hidden | None, decays: tuple[float, ...]
) -> list[Candidate]:
    """The best at the changes come first."""
    batch, hidden = start.best.batch, WIDTH if hidden is None else hidden
    changes = np.diff(filled(batch.y), axis=0, append=np.nan)
    changes[batch.spans[:, 1] - 1] = np.nan
    size = float(np.nanstd(changes))
    rates, fits = batch._replace(y=changes / size), {}
    # The input sets the change through a lag, at once, or through two lags.
    forms = [(1, False), (1, True), (2, False)]
    for order, direct in [(states - 1, False), (states - 1, True)] if states else forms:
        delays = np.full_like(start.delays, not direct)
        linear = replace(start, fits={order: _linear(rates, order, direct)}, delays=delays)
        affine, general = (_nonlinear(linear, order, hidden, affine) for affine in (True, False))
        net, driven = np.ravel(hidden).tolist(), "driven " * direct
        label = f"order {order + 1}, state net {net}, {driven}integrator"
        fits[f"{label}, linear in the input"] = affine
        if general.error < CLEAR_GAIN * affine.error or affine.error > TOO_NOISY:
            fits[label] = general
    return [
        Candidate(f"{label}, decay x{decay:g}", partial(_summed, fit, start, size, hidden, decay))
        for label, fit in sorted(fits.items(), key=lambda item: item[1].error)
        for decay in decays
    ]


def _linear(rates: Batch, order: int, direct: bool) -> Trial:
    starts = (
        subspace.model(order, direct).stabilised() for subspace in subspaces_of(rates, order + 1)
    )
    fits = (
        kept_stable(linear_trial(start, direct, rates).improved(ITERATIONS // 5))
        for start in starts
    )
    return whitened(min(fits, key=lambda trial: trial.error))


def _nonlinear(start: LinearStart, order: int, hidden: Hidden, affine: bool) -> Trial:
    draw = around(start, order, {"state_net": hidden}, WEAK, affine=affine).draw
    fits = (draw(np.random.default_rng(seed)).improved(ITERATIONS) for seed in range(2))
    return min(fits, key=lambda trial: trial.error)


def _summed(
    rates: Trial,
    start: LinearStart,
    size: float,
    hidden: Hidden,
    decay: float,
    random: np.random.Generator,
) -> Trial:
    """The model of the changes, which are in units of `size`, with a last state that adds them up."""
    batch = start.best.batch
    own, order = rates.diagram.weights, rates.diagram.nstates + 1
    _, B, C, D, a, c = linear_part(rates.diagram)
    last = np.eye(order)[-1:]
    A0 = np.hstack([np.vstack([own["A0"], size * C]), last.T])
    model = Matrices(A0, np.vstack([B, size * D]), last, 0 * D, np.append(a, size * c), 0 * c)
    net = {"state_net": silent_net(own["state_net.W1"].shape[1], order, hidden, random)}
    pace, reach = np.append(own["pace"], size), float(own["reach"])
    learnt = {key: value for key, value in own.items() if key.startswith("state_net.")}
    for key in list(learnt)[-2:]:
        learnt[key] = np.insert(learnt[key], order - 1, 0, axis=0)
    diagram = state_space(model, False, net, pace, reach=reach, integrator=True)
    diagram = diagram.with_weights(learnt | {"K": np.pad(own["K"], (0, 1))})
    states = np.hstack([rates.states, filled(batch.y)[batch.spans[:, 0]]])
    return start.judged(Trial(diagram, states, batch, decay=decay))
