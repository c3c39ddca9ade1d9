"""Memories: cascades of equal linear stages, with a trainable mu for each channel. Below, a = 1 - mu.

The outputs are the taps, each `width` channels wide. Tap 0 is the input itself.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_size, count, vector
from nncontrol.blocks.delays import check_states
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter

# A change of mu moves the poles of every stage at once, so it learns slower than a weight.
PACE = 0.1
SMALLEST_MU = 0.02
HIGHEST_ORDER = 1000


def _slow(value: Array, lower: ArrayLike, upper: ArrayLike, trainable: bool) -> Parameter:
    """Training keeps it within these bounds, widened to take in where it starts."""
    return Parameter(
        value, np.minimum(value, lower), np.maximum(value, upper), trainable=trainable, scale=PACE
    )


class Memory(Diagram, ABC):
    """`order` stages on each of `width` channels. It is stable for 0 < mu < 2."""

    states_per_stage = 1

    def __init__(
        self,
        order: int,
        mu: ArrayLike = 0.5,
        width: int = 1,
        *,
        trainable: bool = True,
        **more: Any,
    ) -> None:
        rows = self.states_per_stage * count(order, "order", 0)
        check_size(order, "stages", HIGHEST_ORDER, "get the depth from a smaller mu")
        check_states(max(rows, 1) * count(width, "width"))
        rates = vector(mu, width, "mu")
        if not ((rates > 0) & (rates < 2)).all():
            raise ValueError(f"mu must be between 0 and 2 for the memory to be stable, not {rates}")

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return self.stages(x.reshape(rows, width), u, p) if rows else (x, u)

        name, parameters = type(self).__name__.lower(), self.learnt(rates, trainable, **more)
        super().__init__(name, step, inputs=width, states=rows * width, parameters=parameters)
        self.memories = np.ones(self.nstates, bool)

    def learnt(self, mu: Array, trainable: bool) -> dict[str, Parameter]:
        return {"mu": _slow(mu, SMALLEST_MU, 1, trainable)}

    @abstractmethod
    def stages(self, x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        """The next state and the taps, with a row for each stage."""

    def for_width(self, width: int) -> Self:
        """A new memory like this one's first channel."""
        first = {name: value[0] for name, value in self.weights.items()}
        trainable = bool(self.weights.parameters["mu"].trainable.any())
        return type(self)(order=self.order, width=width, trainable=trainable, **first)

    @property
    def order(self) -> int:
        return self.nstates // (self.states_per_stage * self.ninputs)

    @property
    def depth(self) -> Array:
        """The mean delay of the last tap's impulse response, in samples."""
        return self.order / self.weights["mu"]

    @property
    def resolution(self) -> Array:
        """Stages per sample of depth."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.order / self.depth


class Context(Memory):
    """y(k) = a y(k-1) + mu u(k), its only output. Its depth counts the present sample as 1."""

    def __init__(
        self, mu: ArrayLike = 0.5, width: int = 1, *, trainable: bool = True, order: int = 1
    ) -> None:
        super().__init__(1, mu, width, trainable=trainable)

    def stages(self, x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        y = x[0] + p.mu * (u - x[0])
        return y, y


class Gamma(Memory):
    """Each stage is mu / (z - a). At mu = 1 it is a tap line, and below it trades resolution for depth."""

    def stages(self, x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        taps = np.vstack([u, x])
        return x + p.mu * (taps[:-1] - x), taps


class Laguerre(Memory):
    """The span of a gamma memory with orthonormal taps, which train faster. Its depth is nominal.

    The first stage is sqrt(1 - a^2) / (z - a), and the others are (1 - a z) / (z - a).
    """

    def stages(self, x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        a = 1 - p.mu
        following = [a * x[0] + np.sqrt(1 - a * a) * u]
        for k in range(1, len(x)):
            following.append(a * (x[k] - following[-1]) + x[k - 1])
        return following, np.vstack([u, x])


class GammaII(Memory):
    """Each stage is mu (z - a) / ((z - a)^2 + nu mu^2), a resonance. Stable for mu < 2 / (1 + nu)."""

    states_per_stage = 2

    def __init__(
        self,
        order: int,
        mu: ArrayLike = 0.5,
        nu: ArrayLike = 0.25,
        width: int = 1,
        *,
        trainable: bool = True,
    ) -> None:
        super().__init__(order, mu, width, trainable=trainable, nu=nu)

    def learnt(self, mu: Array, trainable: bool, nu: ArrayLike = 0.25) -> dict[str, Parameter]:
        loop = vector(nu, len(mu), "nu")
        if (loop < 0).any() or (mu * (1 + loop) >= 2).any():
            raise ValueError(
                f"a gamma II memory is stable only for nu >= 0 and mu < 2 / (1 + nu), not {mu}, {loop}"
            )
        # A box whose far corner is still stable.
        highest_nu = np.maximum(loop, np.minimum(0.95, 1.98 / mu - 1))
        highest_mu = np.minimum(1, 1.98 / (1 + highest_nu))
        return {
            "mu": _slow(mu, SMALLEST_MU, highest_mu, trainable),
            "nu": _slow(loop, 0, highest_nu, trainable),
        }

    def stages(self, x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        y, inner = np.split(x, 2)
        taps = np.vstack([u, y])
        following = [y + p.mu * (taps[:-1] - p.nu * inner - y), inner + p.mu * (y - inner)]
        return np.vstack(following), taps

    @property
    def depth(self) -> Array:
        return super().depth * (1 - self.weights["nu"]) / (1 + self.weights["nu"])

    @property
    def pole(self) -> np.ndarray:
        """The upper of each channel's two poles. Its size and angle say more than the depth does."""
        return 1 - self.weights["mu"] * (1 - 1j * np.sqrt(self.weights["nu"]))
