"""Signals whose derivatives are not their own: a plant's from its identifier, or none at all."""

from typing import Any

from nncontrol.arrays import count
from nncontrol.blocks.equations import parameters_of, run_inside
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.graph.symbols import elementwise


def surrogate(value: Any, stand_in: Any) -> Any:
    """`value`, with the derivatives of `stand_in`."""
    return elementwise("surrogate", value, stand_in)


class StraightThrough(Diagram):
    """y = `value`, with the derivatives of `model`: its two input ports, each `width` wide.

    It puts a measured output in a loop with an identifier's prediction of it.
    """

    def __init__(self, width: int = 1, *, name: str = "straight through") -> None:
        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return x, surrogate(u[:width], u[width:])

        super().__init__(
            name, step, inputs=dict.fromkeys(("value", "model"), count(width, "width"))
        )


class StopGradient(Diagram):
    """y = u, through which no gradient passes."""

    def __init__(self, width: int = 1, *, name: str = "stop gradient") -> None:
        super().__init__(name, lambda x, u, p: (x, surrogate(u, 0)), inputs=count(width, "width"))


class Surrogate(Diagram):
    """The values of `plant` with the derivatives of `identifier`, as indirect control needs.

    Both are frozen. They take the same inputs and, if they have one, the same state.
    """

    def __init__(self, plant: Block, identifier: Block, name: str = "plant") -> None:
        plant, identifier = as_diagram(plant), as_diagram(identifier)
        blocks = {"plant.": plant.frozen(), "identifier.": identifier.frozen()}
        sizes = [(block.nstates, block.ninputs, block.noutputs) for block in blocks.values()]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"{plant.name!r} has {sizes[0]} states, inputs and outputs but {identifier.name!r} "
                f"has {sizes[1]}; put any delays outside the two"
            )

        def step(x: Any, u: Any, p: Any) -> Any:
            true, learnt = (run_inside(block, key, p, x, u) for key, block in blocks.items())
            return tuple(map(surrogate, true, learnt))

        parameters: dict[str, Any] = {}
        for key, block in blocks.items():
            parameters |= parameters_of(block, key)
        options: dict[str, Any] = {"inputs": plant.ninputs, "states": plant.nstates, "dt": plant.dt}
        super().__init__(name, step, parameters=parameters, x0=plant.x0, **options)
