"""Candidates that start as a linear model, with silent networks around it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nncontrol.diagrams.sampling import zero_order_hold
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.state_space import linear_part, state_space
from nncontrol.identification.structures.structure import (
    USUAL,
    Candidate,
    Hidden,
    silent_net,
)
from nncontrol.identification.subspace import Matrices
from nncontrol.identification.trial import Trial

# The linear part stays linear out to this many times the states' range in the record.
REACH = 2
# A time constant of a third of a sample, which two Runge-Kutta steps still follow.
FASTEST_POLE = 0.05
# Networks also start from the lowest orders whose errors are within these factors of the best one's.
LEAN = (1.2, 1.7)


def around(
    start: LinearStart,
    order: int,
    hidden: Mapping[str, Hidden],
    decay: float = USUAL,
    continuous: bool = False,
    affine: bool = False,
) -> Candidate:
    """The linear model of this order, with silent networks of these widths in the named places.

    If `affine`, the state net does not see the input, as for a force on a mass.
    """

    def draw(random: np.random.Generator) -> Trial:
        linear = start.fits[order]
        inputs, outputs = linear.diagram.ninputs, linear.diagram.noutputs
        sizes = {
            "input_net": (inputs, inputs),
            "state_net": (order + inputs * (not affine), order),
            "output_net": (outputs, outputs),
            "readout_net": (order + inputs * start.direct, outputs),
        }
        nets = {
            name: silent_net(*sizes[name], width, random)
            for name, width in hidden.items()
            if sizes[name][0]
        }
        matrices, pace, dt = (
            linear_part(linear.diagram),
            linear.diagram.weights["pace"],
            linear.batch.dt,
        )
        reach = REACH * max(REACH, np.abs(linear.states_along()).max())
        if continuous:
            diagram = state_space(
                _as_rates(matrices, dt), start.direct, nets, pace / dt, 0, reach
            ).discretize(dt, 2)
        else:
            diagram = state_space(matrices, start.direct, nets, pace, reach=reach)
        return replace(linear, diagram=diagram, decay=decay, trained=False)

    parts = [
        f"{name.replace('_', ' ')} {np.ravel(width).tolist()}" for name, width in hidden.items()
    ]
    extras = ["linear in the input"] * affine + [f"decay x{decay:g}"] * (decay != USUAL)
    return Candidate(", ".join([f"order {order}", *(parts or ["linear"]), *extras]), draw)


def _as_rates(model: Matrices, dt: float) -> Matrices:
    """The continuous system that samples to this one, with poles too fast for that slowed down."""
    poles, modes = np.linalg.eig(model.A)
    poles = np.where(
        (abs(poles) < FASTEST_POLE) | ((poles.imag == 0) & (poles.real < 0)), FASTEST_POLE, poles
    )
    rates = (modes * np.log(poles.astype(complex)) @ np.linalg.pinv(modes)).real / dt
    _, held = zero_order_hold(rates, dt)
    return model._replace(
        A=rates, B=np.linalg.solve(held, model.B), a=np.linalg.solve(held, model.a)
    )


def orders_near(start: LinearStart, fixed: int | None) -> list[int]:
    """A linear fit spends states on imitating a nonlinearity, or cannot see some. So try around it."""
    if fixed:
        return [fixed]
    tried = sorted(start.fits)
    lean = {next(n for n in tried if start.fits[n].error < f * start.best.error) for f in LEAN}
    # Several outputs need a state each, and most likely two.
    if (outputs := start.best.diagram.noutputs) > 1 and 2 * outputs < start.order:
        lean = {n for n in lean if n >= outputs} | {max(n for n in tried if n <= 2 * outputs)}
    return sorted({*lean, start.order, *[n for n in tried if n > start.order][:1]})[:3]
