"""What a design hands to the shell: a control law, in scaled units."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from nncontrol.controllers.task import Task

Memory = dict[str, Any]


class Rest(NamedTuple):
    """An operating point to start from: the plant is at `y` under `u` and `measured`, and the
    model rests in the state `x` under the manipulated input `balance`."""

    x: Any
    balance: Any
    u: Any
    y: Any
    measured: Any


class Now(NamedTuple):
    """The signals of one sample, all finite.

    Attributes:
        goal: Where the reference model is heading.
        transient: Its state, which is zero once it is there.
        target: Its present output.
        y: The measurement or, where that is not `seen`, the last good one.
        u: The input that was applied at the last sample.
        slip: By how much that differed from the one commanded.
        lowest: The lowest input that the limits allow now.
        highest: The highest.
        stirred: Whether the set point has changed of late, so that there is something to learn.
        learning: Whether adaptation is switched on and the measurements are good.
    """

    goal: Any
    transient: Any
    target: Any
    y: Any
    seen: Any
    u: Any
    slip: Any
    measured: Any
    lowest: Any
    highest: Any
    stirred: Any
    learning: Any


class Decision(NamedTuple):
    """The input, the law's next memory, and whether it has fallen back on its design."""

    u: Any
    memory: Memory
    fallen_back: Any = 0
    shown: dict[str, Any] = {}  # noqa: RUF012


class Law(ABC):
    """Its methods are written in NumPy calls, and compiled. `p` holds its parameters by name."""

    # Whether it has weights that change online.
    adapts = False

    def __init__(self, task: Task) -> None:
        self.task = task
        self.parameters: dict[str, ArrayLike] = {}

    @abstractmethod
    def at_rest(self, rest: Rest, p: Any) -> Memory:
        """The memory with which it would hold this operating point."""

    @abstractmethod
    def decide(self, memory: Memory, now: Now, p: Any) -> Decision: ...
