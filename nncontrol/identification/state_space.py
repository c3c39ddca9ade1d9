"""The diagram behind linear, neural and block-oriented state-space models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.blocks.equations import Discrete, parameters_of
from nncontrol.blocks.mlp import MLP
from nncontrol.diagrams.connections import wire
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter, Weights, constant
from nncontrol.identification.subspace import Matrices

# Above this order A is trained through output injection, A0 + K C0. That reaches the same
# models, with a number of parameters that grows with the order and not with its square.
LARGEST_FULL_ORDER = 6
CORE = "dynamics"


def state_space(
    start: Matrices,
    direct: bool,
    nets: Mapping[str, Diagram] = {},
    pace: Array | float = 1.0,
    dt: float | None = None,
    reach: float = 10.0,
    integrator: bool = False,
) -> Diagram:
    """A linear system with networks around it, each of which may be absent:

        v = u + input_net(u)
        x(k+1) = A x + B v + a + pace * state_net(x, u)
        z = C x + D v + c + readout_net(x, u)
        y = z + output_net(z)

    The state net may leave u out. D, and the u of the readout, are there only if `direct`.
    `pace` is the usual size of each state's change. With a `dt` of 0 the second equation gives dx/dt.

    A is the start's A0 plus a trained change. With networks, that change sees the state only up
    to `reach`, so all but A0 x is bounded and a stable start cannot be trained into divergence.
    With `integrator`, the last state only sums: no state's change depends on it.
    """
    (order, inputs), outputs = start.B.shape, len(start.C)
    sensed = np.eye(order) if integrator or order <= max(LARGEST_FULL_ORDER, outputs) else start.C
    felt = order - integrator
    if integrator:
        start = start._replace(A=np.column_stack([start.A[:, :felt], np.eye(order)[-1]]))
    step_size = np.broadcast_to(pace, order)

    # The networks of the state read the input as it was before its own network.
    inner = {name: net for name, net in nets.items() if name in ("state_net", "readout_net")}
    reads_both = "input_net" in nets and bool(inner)

    def update(x: Any, both: Any, p: Any) -> Any:
        v, u = both[:inputs], both[inputs * reads_both :]
        trusted = np.clip(x, -p.reach, p.reach) if nets else x
        injected = p.K @ (p.sensed @ trusted if sensed is start.C else trusted)
        following = p.A0 @ x + injected + p.B @ v + p.a
        if "state_net" not in nets:
            return following
        return following + p.pace * p.state_net(x[:felt], u[: nets["state_net"].ninputs - felt])

    def output(x: Any, both: Any, p: Any) -> Any:
        v, u = both[:inputs], both[inputs * reads_both :]
        y = p.C @ x + p.c + (p.D @ v if direct else 0)
        return y + p.readout_net(x, u[: inputs * direct]) if "readout_net" in nets else y

    parameters = {
        "A0": constant(start.A),
        "sensed": constant(sensed),
        "reach": constant(reach),
        "pace": constant(step_size),
        "K": Parameter(
            np.zeros(sensed.T.shape),
            trainable=np.arange(len(sensed)) < felt,
            scale=step_size[:, None],
        ),
        "B": Parameter(start.B, scale=step_size[:, None]),
        "a": Parameter(start.a, scale=step_size),
        "C": Parameter(start.C, scale=1),
        "D": Parameter(start.D * direct, trainable=direct, scale=1),
        "c": Parameter(start.c, scale=1),
    }
    sizes: dict[str, Any] = {"states": order, "inputs": inputs * (1 + reads_both), "dt": dt}
    core = Discrete(update, output, parameters=parameters | inner, name=CORE, **sizes)
    return _between_networks(core, nets, inputs) if len(nets) > len(inner) else core


def _between_networks(core: Diagram, nets: Mapping[str, Diagram], inputs: int) -> Diagram:
    """Narendra's configuration 1 with an input net, and 2 with an output net as well."""
    blocks, sources, signal = list[Diagram](), list[list[int]](), list(range(inputs))
    front, back = (
        [_residual(x, nets[x])] if x in nets else [] for x in ("input_net", "output_net")
    )
    for block in (*front, core, *back):
        first = inputs + sum(earlier.noutputs for earlier in blocks)
        blocks.append(block)
        sources.append([*signal, *range(inputs)][: block.ninputs])
        signal = list(range(first, first + block.noutputs))
    wired = wire("state space", blocks, sources, inputs, signal)
    # The matrices have the same names with networks around them as without.
    entries = (w._replace(name=w.name.removeprefix(f"{CORE}.")) for w in wired.weights.entries())
    return wired.replace(weights=Weights(entries))


def _residual(name: str, net: Diagram) -> Diagram:
    """y = u + net(u)."""

    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        return x, u + net.step(x, u, p)[1]

    return Diagram(name, step, inputs=net.ninputs, parameters=parameters_of(net, ""))


def nets_of(weights: Mapping[str, Array]) -> list[str]:
    """The networks of a diagram from `state_space`, if each has one hidden layer."""
    if "pace" not in weights or any(key.endswith(".W3") for key in weights):
        return []
    return [key.removesuffix(".W2") for key in weights if key.endswith("net.W2")]


def rebuilt(like: Diagram, weights: Mapping[str, Array], direct: bool = False) -> Diagram:
    """A diagram of the same kind, of the sizes that these weights have."""
    nets = {}
    for name in nets_of(weights):
        (units, inputs), outputs = weights[f"{name}.W1"].shape, len(weights[f"{name}.b2"])
        nets[name] = MLP(inputs, outputs, units)
    start = Matrices(*(weights[key] for key in ("A0", "B", "C", "D", "a", "c")))
    direct = direct or has_direct_term(like)
    diagram = state_space(start, direct, nets, weights["pace"], integrator=has_integrator(like))
    return diagram.with_weights(weights)


def with_direct_term(diagram: Diagram) -> Diagram:
    weights = dict(diagram.weights)
    if (first := "readout_net.W1") in weights:
        weights[first] = np.pad(weights[first], [(0, 0), (0, diagram.ninputs)])
    return rebuilt(diagram, weights, direct=True)


def linear_part(diagram: Diagram) -> Matrices:
    w = diagram.weights
    return Matrices(w["A0"] + w["K"] @ w["sensed"], w["B"], w["C"], w["D"], w["a"], w["c"])


def has_direct_term(diagram: Diagram) -> bool:
    return bool(diagram.weights.parameters["D"].trainable.any())


def has_integrator(diagram: Diagram) -> bool:
    """Of a black box. In a user's equations these names could mean anything."""
    parameters = diagram.weights.parameters
    return {"A0", "K", "pace"} <= set(parameters) and not parameters["K"].trainable.all()
