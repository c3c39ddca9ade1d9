"""Rules that store patterns in a Hopfield network, and how many they hold."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import Array, count
from nncontrol.associative.hopfield import Hopfield
from nncontrol.associative.patterns import Code
from nncontrol.blocks.equations import Discrete
from nncontrol.diagrams.parameters import Parameter
from nncontrol.engines.fixed_point import FixedPoint
from nncontrol.records.record import Record
from nncontrol.training.optimizers.descent import GradientDescent
from nncontrol.training.train import train

TRAINING_STEPS, TRAINING_FLIPS = 400, 0.1


def _storkey(rows: Array, random: np.random.Generator) -> Array:
    n = rows.shape[1]
    weights = np.zeros((n, n))
    for x in rows:
        others = (weights @ x)[:, None] - weights * x
        weights += (np.outer(x, x) - x[:, None] * others.T - others * x) / n
        np.fill_diagonal(weights, 0)
    return weights


def _trained(rows: Array, random: np.random.Generator) -> Array:
    """Fixed-point learning on noisy cues. The cue is a clamped input: as a mere start it has no gradient."""
    patterns, n = rows.shape
    upper = Parameter(np.zeros((n, n)), trainable=np.triu(np.ones((n, n)), 1))
    net = Discrete(
        lambda y, cue, p: y + 0.5 * (np.tanh((p.U + p.U.T) @ y + 0.5 * cue) - y),
        states=n,
        inputs=n,
        parameters={"U": upper},
    )
    clean = np.tile(rows, (TRAINING_STEPS, 1)).T
    record = Record(
        clean * np.where(random.random(clean.shape) < TRAINING_FLIPS, -1, 1),
        clean,
        inputs=n,
        outputs=n,
    )
    learnt = train(
        net, record, FixedPoint(1e-6), GradientDescent(0.01, window=patterns), iterations=1
    ).model.weights["U"]
    return learnt + learnt.T


RULES: dict[str, Callable[[Array, np.random.Generator], Array]] = {
    "projection": lambda rows, random: np.linalg.pinv(rows) @ rows,
    "outer_product": lambda rows, random: rows.T @ rows / rows.shape[1],
    "storkey": _storkey,
    "trained": _trained,
}


def store(
    patterns: ArrayLike, rule: str = "projection", *, keep_diagonal: bool = False, seed: int = 0
) -> Hopfield:
    """A Hopfield network that holds two-valued patterns of any shape, stacked along the first axis.

    Args:
        rule: "projection", which copes with correlated patterns, "outer_product", "storkey", or
            "trained" for fixed-point learning.
        keep_diagonal: Keep each unit's weight on itself. That holds more states and corrects fewer bits.
    """
    if rule not in RULES:
        raise ValueError(f"there is no rule {rule!r}; choose from {list(RULES)}")
    weights = RULES[rule](Code.of(patterns)[1], np.random.default_rng(seed))
    if not keep_diagonal:
        np.fill_diagonal(weights, 0)
    return Hopfield((weights + weights.T) / 2, patterns=patterns)


class Capacity(NamedTuple):
    """By rule, at each load: the shares of random patterns that are fixed points, and that are recalled."""

    loads: Sequence[int]
    stable: dict[str, Array]
    recalled: dict[str, Array]

    def __repr__(self) -> str:
        rows = (
            [
                rule,
                *(f"{a:.2f} / {b:.2f}" for a, b in zip(stable, self.recalled[rule], strict=True)),
            ]
            for rule, stable in self.stable.items()
        )
        return "Shares that are stable / recalled\n" + display.table(
            [["patterns", *self.loads], *rows], "  "
        )

    def plot(self) -> Any:
        """Draw the recalled shares, with the stable ones dashed, and return the figure."""
        figure, (axes,) = display.figure(height=3.2)
        for index, rule in enumerate(self.stable):
            axes.plot(self.loads, self.recalled[rule], f"C{index}o-", label=rule)
            axes.plot(self.loads, self.stable[rule], f"C{index}--")
        axes.set(xlabel="patterns stored", ylabel="share recalled (dashed: stable)")
        display.legend(axes)
        return figure


def capacity(
    units: int,
    loads: Sequence[int],
    rules: Sequence[str] = ("outer_product", "storkey", "projection"),
    *,
    flipped: float = 0.1,
    trials: int = 20,
    seed: int = 0,
) -> Capacity:
    """Store each number of random patterns, and recall them with the share `flipped` of their bits wrong."""
    random, wrong = (
        np.random.default_rng(seed),
        np.arange(count(units, "units")) < round(flipped * units),
    )

    def shares(rule: str, load: int) -> list[float]:
        patterns = random.choice([-1, 1], (count(load, "a load"), units))
        cues = patterns * (1 - 2 * random.permuted(np.tile(wrong, (load, 1)), axis=1))
        net = store(patterns, rule)
        return [
            (net.recall(start).state == patterns).all(axis=1).mean() for start in (patterns, cues)
        ]

    means = {
        rule: np.mean(
            [[shares(rule, load) for load in loads] for _ in range(count(trials, "trials"))], axis=0
        ).T
        for rule in rules
    }
    return Capacity(
        loads, {rule: x[0] for rule, x in means.items()}, {rule: x[1] for rule, x in means.items()}
    )
