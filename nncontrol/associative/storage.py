"""Rules that store patterns in a Hopfield network, and how many they hold."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import Array, check_kind, check_size, count, generator, number
from nncontrol.associative.hopfield import Hopfield
from nncontrol.associative.patterns import MOST_BITS, Code, check_patterns
from nncontrol.blocks.equations import Discrete
from nncontrol.diagrams.parameters import Parameter
from nncontrol.engines.fixed_point import FixedPoint
from nncontrol.records.record import Record
from nncontrol.training.optimizers.descent import GradientDescent
from nncontrol.training.train import train

TRAINING_STEPS, TRAINING_FLIPS = 400, 0.1
MOST_TRAINED_UNITS = 1000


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
    cure = "use the rule 'projection'"
    check_size(n, "trained units", MOST_TRAINED_UNITS, cure)
    check_size(TRAINING_STEPS * rows.size, "bits of noisy cues", MOST_BITS, cure)
    upper = Parameter(np.zeros((n, n)), trainable=np.triu(np.ones((n, n)), 1))
    net = Discrete(
        lambda y, cue, p: y + 0.5 * (np.tanh((p.U + p.U.T) @ y + 0.5 * cue) - y),
        states=n,
        inputs=n,
        parameters={"U": upper},
    )
    clean = np.tile(rows, (TRAINING_STEPS, 1)).T
    noisy = np.where(random.random(clean.shape) < TRAINING_FLIPS, -clean, clean)
    record = Record(noisy, clean, inputs=n, outputs=n)
    fit = train(
        net,
        record,
        FixedPoint(1e-6),
        GradientDescent(0.01, window=patterns),
        iterations=1,
        standardise=False,
    )
    learnt = fit.model.weights["U"]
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
    weights = RULES[rule](Code.of(patterns)[1], generator(seed))
    if not keep_diagonal:
        np.fill_diagonal(weights, 0)
    return Hopfield((weights + weights.T) / 2, patterns=patterns)


class Capacity(NamedTuple):
    """By rule, at each load: the shares of random patterns that are fixed points, and that are recalled."""

    loads: Sequence[int]
    stable: dict[str, Array]
    recalled: dict[str, Array]

    def __repr__(self) -> str:
        rows: list[list[Any]] = [["patterns", *self.loads]]
        for rule in self.stable:
            pairs = zip(self.stable[rule], self.recalled[rule], strict=True)
            rows.append([rule, *(f"{stable:.2f} / {recalled:.2f}" for stable, recalled in pairs)])
        return "Shares that are stable / recalled\n" + display.table(rows, "  ")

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
    check_kind(loads, Iterable, "loads", "a list of numbers of patterns")
    rules, flipped = [rules] if isinstance(rules, str) else rules, number(flipped, "flipped", 0, 1)
    check_patterns(max((count(load, "a load") for load in loads), default=0), count(units, "units"))
    random, wrong = generator(seed), np.arange(units) < round(flipped * units)

    def shares(rule: str, load: int) -> list[float]:
        patterns = random.choice([-1, 1], (load, units))
        cues = patterns * (1 - 2 * random.permuted(np.tile(wrong, (load, 1)), axis=1))
        net = store(patterns, rule)
        ends = (net.recall(start).state for start in (patterns, cues))
        return [(end == patterns).all(axis=1).mean() for end in ends]

    found = Capacity(loads, {}, {})
    for rule in rules:
        runs = [[shares(rule, load) for load in loads] for _ in range(count(trials, "trials"))]
        found.stable[rule], found.recalled[rule] = np.mean(runs, axis=0).T
    return found
