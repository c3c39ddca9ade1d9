"""Linear, neural and block-oriented state-space structures, and the default mixture of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nncontrol.blocks.mlp import MLP
from nncontrol.diagrams.sampling import zero_order_hold
from nncontrol.identification.linear import LinearStart, with_integrator
from nncontrol.identification.state_space import has_direct_term, linear_part, state_space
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
    integrator: bool = False,
) -> Candidate:
    """The linear model of this order, with silent networks of these widths in the named places."""

    def draw(random: np.random.Generator) -> Trial:
        linear = with_integrator(start.best.batch, order) if integrator else start.fits[order]
        inputs, outputs = linear.diagram.ninputs, linear.diagram.noutputs
        sizes = {
            "input_net": (inputs, inputs),
            "state_net": (order - integrator + inputs, order),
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
            diagram = state_space(
                matrices, start.direct, nets, pace, reach=reach, integrator=integrator
            )
        return replace(linear, diagram=diagram, stiffness=stiffness, trained=False)

    parts = [
        f"{name.replace('_', ' ')} {np.ravel(width).tolist()}" for name, width in hidden.items()
    ]
    extras = ["integrator"] * integrator + [f"decay x{stiffness:g}"] * (stiffness != 1)
    return Candidate(", ".join([f"order {order}", *(parts or ["linear"]), *extras]), draw)


def _as_rates(model: Matrices, dt: float) -> Matrices:
    """The continuous system that samples to this one, with poles too fast for that slowed down."""
    poles, modes = np.linalg.eig(model.A)
    poles = np.where((abs(poles) < 0.05) | ((poles.imag == 0) & (poles.real < 0)), 0.05, poles)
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
    lean = {
        next(n for n in tried if start.fits[n].error < f * start.best.error) for f in (1.2, 1.7)
    }
    return sorted({*lean, start.order, *[n for n in tried if n > start.order][:1]})[:3]


@dataclass(frozen=True)
class LinearStateSpace(ModelStructure):
    """x(k+1) = A x + B u and y = C x + D u, with offsets, fitted to the free-run error."""

    states: int | None = None
    continuous: bool = False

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

    @property
    def holds_linear(self) -> bool:
        return not self.continuous

    def candidates(self, start: LinearStart) -> list[Candidate]:
        width = 8 if self.hidden is None else self.hidden
        layouts = [{"state_net": width}, {"state_net": width, "readout_net": self.hidden or 4}]
        return [
            around(start, order, layouts[layout], stiffness, self.continuous)
            for layout, stiffness in [(0, 1), (1, 20), (0, 0.03), (1, 1), (0, 20), (1, 0.03)]
            for order in orders_near(start, self.states)
        ]

    def larger(self, trial: Trial, random: np.random.Generator) -> Trial | None:
        return None if self.hidden is not None or self.continuous else widened(trial, random)


@dataclass(frozen=True)
class Hammerstein(ModelStructure):
    """A static network, then linear dynamics: a nonlinear actuator."""

    states: int | None = None
    hidden: Hidden = 6
    places = ("input_net",)
    holds_linear = True

    def candidates(self, start: LinearStart) -> list[Candidate]:
        layout = dict.fromkeys(self.places, self.hidden)
        return [
            around(start, n, layout, s) for s in (1, 0.03) for n in orders_near(start, self.states)
        ]


@dataclass(frozen=True)
class Wiener(Hammerstein):
    """Linear dynamics, then a static network: a nonlinear sensor."""

    places = ("output_net",)


def widened(trial: Trial, random: np.random.Generator) -> Trial | None:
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
    direct, integrator = has_direct_term(trial.diagram), not weights.parameters["K"].trainable.all()
    start = linear_part(trial.diagram)._replace(A=weights["A0"])
    diagram = state_space(
        start, direct, nets, weights["pace"], reach=float(weights["reach"]), integrator=integrator
    )
    diagram = diagram.with_weights({key: weights[key] for key in ("K", "sensed")})
    return replace(trial, diagram=diagram, settled=False) if nets else None
