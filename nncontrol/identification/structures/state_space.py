"""Linear, neural and block-oriented state-space structures, and the default mixture of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nncontrol.arrays import count
from nncontrol.blocks.mlp import MLP
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.state_space import linear_part, state_space
from nncontrol.identification.structures.structure import (
    Candidate,
    Hidden,
    ModelStructure,
    silent_net,
)
from nncontrol.identification.subspace import Matrices
from nncontrol.identification.trial import Trial

WIDEST = 48


def around(
    start: LinearStart,
    order: int,
    hidden: Mapping[str, Hidden],
    stiffness: float = 1.0,
    continuous: bool = False,
) -> Candidate:
    """The linear model of this order, with silent networks of these widths in the named places."""
    places = ", ".join(
        f"{name.replace('_', ' ')} {np.ravel(width).tolist()}" for name, width in hidden.items()
    )
    label = f"order {order}, {places or 'linear'}" + f", decay x{stiffness:g}" * (stiffness != 1)
    return Candidate(label, partial(_draw, start, order, hidden, stiffness, continuous))


def _draw(
    start: LinearStart,
    order: int,
    hidden: Mapping[str, Hidden],
    stiffness: float,
    continuous: bool,
    random: np.random.Generator,
) -> Trial:
    linear = start.fits[order]
    inputs, outputs = linear.diagram.ninputs, linear.diagram.noutputs
    sizes = {
        "input_net": (inputs, inputs),
        "state_net": (order + inputs, order),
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
    reach = 2 * max(2, np.abs(linear.states_along()).max())
    if continuous:
        diagram = state_space(
            _as_rates(matrices, dt), start.direct, nets, pace / dt, 0, reach
        ).discretize(dt, 2)
    else:
        diagram = state_space(matrices, start.direct, nets, pace, reach=reach)
    return replace(linear, diagram=diagram, stiffness=stiffness)


def _as_rates(model: Matrices, dt: float) -> Matrices:
    """The continuous system that samples to this one, with poles too fast for that slowed down."""
    from scipy.linalg import expm

    poles, modes = np.linalg.eig(model.A)
    poles = np.where((abs(poles) < 0.05) | ((poles.imag == 0) & (poles.real < 0)), 0.05, poles)
    rates = (modes * np.log(poles.astype(complex)) @ np.linalg.pinv(modes)).real / dt
    n = len(rates)
    held = expm(dt * np.block([[rates, np.eye(n)], [np.zeros((n, 2 * n))]]))[:n, n:]
    return model._replace(
        A=rates, B=np.linalg.solve(held, model.B), a=np.linalg.solve(held, model.a)
    )


def _orders(start: LinearStart, fixed: int | None) -> list[int]:
    """A linear fit spends states on imitating a nonlinearity, or cannot see some. So try around it."""
    if fixed:
        return [fixed]
    tried = sorted(start.fits)
    lean = next(n for n in tried if start.fits[n].error < 1.25 * start.best.error)
    above = [n for n in tried if n > start.order][:1]
    return sorted({lean, start.order, *(above if lean == start.order or start.order < 4 else [])})


@dataclass(frozen=True)
class LinearStateSpace(ModelStructure):
    """x(k+1) = A x + B u and y = C x + D u, with offsets, fitted to the free-run error."""

    states: int | None = None
    continuous: bool = False

    def __post_init__(self) -> None:
        count(1 if self.states is None else self.states, "states")

    def candidates(self, start: LinearStart) -> list[Candidate]:
        return [around(start, start.order, {}, continuous=self.continuous)]


@dataclass(frozen=True)
class NeuralStateSpace(ModelStructure):
    """A linear state-space model plus networks on its state and input. The most general structure.

    Args:
        states: The order, not counting the delay line for any dead time.
        hidden: The widths of the hidden layers.
        continuous: Whether the equations give dx/dt.
    """

    states: int | None = None
    hidden: Hidden | None = None
    continuous: bool = False
    __post_init__ = LinearStateSpace.__post_init__

    def candidates(self, start: LinearStart) -> list[Candidate]:
        width = 8 if self.hidden is None else self.hidden
        layouts = [{"state_net": width}, {"state_net": width, "readout_net": self.hidden or 4}]
        return [
            around(start, order, layout, stiffness, self.continuous)
            for stiffness in (1, 0.03)
            for order in _orders(start, self.states)
            for layout in layouts
        ]

    def larger(self, trial: Trial, random: np.random.Generator) -> Trial | None:
        return None if self.hidden is not None or self.continuous else _widened(trial, random)


@dataclass(frozen=True)
class Hammerstein(ModelStructure):
    """A static network, then linear dynamics: a nonlinear actuator."""

    states: int | None = None
    hidden: Hidden = 6
    places = ("input_net",)
    __post_init__ = LinearStateSpace.__post_init__

    def candidates(self, start: LinearStart) -> list[Candidate]:
        layout = dict.fromkeys(self.places, self.hidden)
        return [around(start, n, layout, s) for s in (1, 0.03) for n in _orders(start, self.states)]


@dataclass(frozen=True)
class Wiener(Hammerstein):
    """Linear dynamics, then a static network: a nonlinear sensor."""

    places = ("output_net",)


@dataclass(frozen=True)
class Automatic(ModelStructure):
    """The default: all of the above that the budget allows, likeliest first."""

    def candidates(self, start: LinearStart) -> list[Candidate]:
        orders, outputs = _orders(start, None), start.best.diagram.noutputs
        width, narrow = 6 + 2 * outputs, 3 + outputs
        general = {"state_net": width, "readout_net": narrow}
        return [
            *(around(start, n, general) for n in orders),
            around(start, start.order, {"input_net": narrow, "output_net": narrow}),
            *(around(start, n, {"state_net": width}, 0.03) for n in orders),
            around(start, orders[0], {"state_net": 3}),
            around(
                start,
                orders[-1],
                {"input_net": narrow, "state_net": width, "output_net": narrow},
                0.1,
            ),
            around(start, orders[0], {"input_net": narrow + 2}, 0.03),
            around(start, start.order, {"output_net": narrow + 2}, 0.03),
            around(start, orders[0], general, 0.03),
        ]

    def larger(self, trial: Trial, random: np.random.Generator) -> Trial | None:
        return _widened(trial, random)


def _widened(trial: Trial, random: np.random.Generator) -> Trial | None:
    """The same function, with half as many units again in each network."""
    weights, nets = trial.diagram.weights, {}
    for name in dict.fromkeys(key.split(".")[0] for key in weights if "net." in key):
        (units, inputs), outputs = weights[f"{name}.W1"].shape, len(weights[f"{name}.b2"])
        if units >= WIDEST:
            return None
        extra = silent_net(inputs, outputs, (units + 1) // 2, random).weights
        axes = {"W1": 0, "b1": 0, "W2": 1}
        values = {
            key: np.concatenate([weights[f"{name}.{key}"], extra[key]], axis)
            for key, axis in axes.items()
        }
        nets[name] = MLP(inputs, outputs, len(values["b1"])).with_weights(
            values | {"b2": weights[f"{name}.b2"]}
        )
    direct = bool(weights.parameters["D"].trainable.any())
    start = linear_part(trial.diagram)._replace(A=weights["A0"])
    diagram = state_space(start, direct, nets, weights["pace"], reach=float(weights["reach"]))
    diagram = diagram.with_weights({key: weights[key] for key in ("K", "sensed")})
    return replace(trial, diagram=diagram, settled=False) if nets else None
