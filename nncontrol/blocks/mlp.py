"""Multilayer perceptrons."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import check_kind, check_size, count, generator, number
from nncontrol.blocks.initial_weights import Seed, check_weights, random_weights
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Port
from nncontrol.records.channels import Channels, named

MOST_LAYERS = 1000


def logistic(v: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(0.5 * v)


ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "tanh": np.tanh,
    "logistic": logistic,
    "relu": lambda v: np.where(v <= 0, 0, v),
    "linear": lambda v: v,
}


def activation_named(name: str) -> Callable[[Any], Any]:
    if name not in ACTIVATIONS:
        raise ValueError(f"there is no activation {name!r}; choose from {list(ACTIVATIONS)}")
    return ACTIVATIONS[name]


class MLP(Diagram):
    """A static network: y = W2 tanh(W1 u + b1) + b2, with any number of hidden layers.

    Args:
        inputs: Their number or names.
        outputs: Their number or names.
        hidden: The width of each hidden layer. With none, the block is linear.
        activation: "tanh", "logistic", "relu" or "linear", for the hidden layers.
        output_activation: The same, for the output layer.
        output_gain: Scales the output layer's initial weights.
        bias: Whether units have biases.
        masks: Boolean arrays by weight name, as {"W1": mask}. Weights outside stay zero.
        seed: Fixes the initial weights.
    """

    def __init__(
        self,
        inputs: Channels,
        outputs: Channels,
        hidden: int | Sequence[int] = (10,),
        *,
        activation: str = "tanh",
        output_activation: str = "linear",
        output_gain: float = 1.0,
        bias: bool = True,
        masks: Mapping[str, ArrayLike] = {},
        seed: Seed = 0,
        name: str = "mlp",
    ) -> None:
        check_kind(masks, Mapping, "masks", 'a dictionary such as {"W1": mask}')
        widths = [count(width, "a hidden layer's width") for width in np.atleast_1d(hidden)]
        check_size(len(widths), "hidden layers", MOST_LAYERS, "give one width for each layer")
        ninputs = count(named(inputs, "inputs")[0], "inputs")
        noutputs = count(named(outputs, "outputs")[0], "outputs")
        layers = list(pairwise([ninputs, *widths, noutputs]))
        check_weights(sum(fan_in * units for fan_in, units in layers))
        functions = [activation_named(activation)] * len(widths)
        functions.append(activation_named(output_activation))
        random, parameters = generator(seed), {}
        for layer, (fan_in, units) in enumerate(layers, 1):
            last, key = layer == len(layers), f"W{layer}"
            gain, mask = number(output_gain, "output_gain") if last else 1, masks.get(key, True)
            reads, gives = fan_in * (layer == 1), last and output_activation == "linear"
            port = Port(f"b{layer}" if bias else None, reads, gives) if reads or gives else None
            parameters[key] = random_weights(random, (units, fan_in), fan_in, gain, mask, port)
            if bias:
                parameters[f"b{layer}"] = random_weights(random, (units,), fan_in, 0 if last else 1)
        if unknown := [key for key in masks if key not in parameters or key.startswith("b")]:
            raise ValueError(f"masks has {unknown}, but the weights are W1 to W{len(functions)}")

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            for layer, function in enumerate(functions, 1):
                u = function(p[f"W{layer}"] @ u + p.get(f"b{layer}", 0))
            return x, u

        super().__init__(name, step, inputs=inputs, outputs=outputs, parameters=parameters)
