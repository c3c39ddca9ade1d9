"""Gated cells, with PyTorch's equations and order of gates."""

from typing import Any

import numpy as np

from nncontrol.arrays import count, generator
from nncontrol.blocks.initial_weights import Seed, check_weights, random_weights
from nncontrol.blocks.mlp import logistic
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Port
from nncontrol.recurrent.network import Network, read_out


class GRU(Network):
    """A gated recurrent unit (Cho et al.), followed by a linear read-out unless `outputs` is None."""

    gates, states_per_unit = 3, 1
    biases: tuple[str, ...] = ("b", "c")

    def __init__(
        self, inputs: int, outputs: int | None, units: int = 10, *, seed: Seed = 0
    ) -> None:
        random, rows = generator(seed), self.gates * count(units, "units")
        check_weights(rows * (count(inputs, "inputs", 0) + units))
        shapes = {"A": (rows, inputs), "W": (rows, units)} | dict.fromkeys(self.biases, (rows,))
        ports = {"A": Port("b", inputs)}
        parameters = {
            key: random_weights(random, shape, units, port=ports.get(key))
            for key, shape in shapes.items()
        }
        states = self.states_per_unit * units
        cell = Diagram("cell", self.cell, inputs=inputs, states=states, parameters=parameters)
        super().__init__(type(self).__name__, read_out(cell, outputs, random))

    @staticmethod
    def cell(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        fed, recalled = (np.split(v, [2 * len(x)]) for v in (p.A @ u + p.b, p.W @ x + p.c))
        reset, keep = np.split(logistic(fed[0] + recalled[0]), 2)
        new = np.tanh(fed[1] + reset * recalled[1])
        return (new + keep * (x - new),) * 2


class LSTM(GRU):
    """Long short-term memory (Hochreiter and Schmidhuber), with the arguments of `GRU`."""

    gates, states_per_unit = 4, 2
    biases = ("b",)

    @staticmethod
    def cell(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        hidden, stored = np.split(x, 2)
        admit, keep, new, show = np.split(p.A @ u + p.W @ hidden + p.b, 4)
        stored = logistic(keep) * stored + logistic(admit) * np.tanh(new)
        hidden = logistic(show) * np.tanh(stored)
        return np.concatenate([hidden, stored]), hidden
