"""A recurrent network that learns to answer each key with another pattern."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, count, generator
from nncontrol.associative.patterns import Code
from nncontrol.blocks.equations import Discrete
from nncontrol.blocks.initial_weights import check_weights
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter
from nncontrol.engines.fixed_point import FixedPoint
from nncontrol.records.record import Record
from nncontrol.training.optimizers.descent import GradientDescent
from nncontrol.training.train import train

ENGINE = FixedPoint(1e-6)
# Short of saturation, where the gradient would vanish.
TARGET = 0.7


class Heteroassociator(NamedTuple):
    """`network` is the trained diagram, with the key as its input."""

    network: Diagram
    keys: Code
    answers: Code

    def recall(self, key: ArrayLike) -> Array:
        """The answer to one key or to a stack. Unknown bits are NaN."""
        rows, single = self.keys.rows(key)
        net = self.network
        rest = ENGINE.settle(net.structure, net.weights.stored, rows, net.x0)
        found = self.answers.patterns(rest["y"])
        return found[0] if single else found


def associate(
    keys: ArrayLike, answers: ArrayLike, *, hidden: int = 8, iterations: int = 1000, seed: int = 0
) -> Heteroassociator:
    """Train, by fixed-point learning, a net whose first units come to rest at each key's answer."""
    (key_code, u), (answer_code, y) = Code.of(keys), Code.of(answers)
    if len(u) != len(y):
        raise ValueError(f"there are {len(u)} keys but {len(y)} answers")
    random, inputs, outputs = generator(seed), u.shape[1], y.shape[1]
    n = outputs + count(hidden, "hidden", 0)
    check_weights(n * (n + inputs))
    others = 1 - np.eye(n)
    parameters = {
        "W": Parameter(0.1 * others * random.normal(size=(n, n)), trainable=others, scale=1),
        "U": Parameter(min(0.5, inputs**-0.5) * random.normal(size=(n, inputs)), scale=1),
        "b": Parameter(0.5 * random.normal(size=n), scale=1),
    }
    net = Discrete(
        lambda x, key, p: x + 0.5 * (np.tanh(p.W @ x + p.U @ key + p.b) - x),
        lambda x, key: x[:outputs],
        states=n,
        inputs=inputs,
        parameters=parameters,
    )
    record = Record(u.T, TARGET * y.T, inputs=inputs, outputs=outputs)
    fit = train(
        net,
        record,
        ENGINE,
        GradientDescent(0.02, momentum=0.9),
        iterations=iterations,
        standardise=False,
    )
    return Heteroassociator(fit.model, key_code, answer_code)
