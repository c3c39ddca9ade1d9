"""The methods that a comparison tries: each engine with each optimizer and teacher forcing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields, is_dataclass
from itertools import product
from typing import Any, NamedTuple

from nncontrol.arrays import check_kind, number
from nncontrol.engines.dynamic import DynamicBackprop
from nncontrol.engines.engine import Engine
from nncontrol.engines.rtrl import RTRL
from nncontrol.engines.static import StaticBackprop
from nncontrol.engines.truncated import TruncatedBPTT
from nncontrol.training.optimizers.optimizer import Optimizer

Forcing = float | Callable[[float], float] | None
Engines = Sequence[Engine] | Mapping[str, Engine]
Optimizers = Optimizer | Sequence[Optimizer] | Mapping[str, Optimizer]
Forcings = Forcing | Sequence[Forcing] | Mapping[str, Forcing]

FACTORS = ("engine", "optimizer", "teacher forcing")
ONLINE_ENGINES = (RTRL(), DynamicBackprop(), TruncatedBPTT(8, 1), StaticBackprop())
MOST_SEEDS = 1000


class Method(NamedTuple):
    """`levels` names the three, and `name` only those that differ within the comparison."""

    engine: Engine
    optimizer: Optimizer
    forcing: Forcing
    levels: tuple[str, ...]
    name: str

    def row(self, seed: int) -> dict[str, Any]:
        """How the row of one run begins."""
        return {"method": self.name, **dict(zip(FACTORS, self.levels, strict=True)), "seed": seed}


def crossed(engines: Engines, optimizers: Optimizers, forcings: Forcings = None) -> list[Method]:
    check_kind(engines, Collection, "engines", "a list such as [nc.BPTT(), nc.RTRL()]")
    factors = [
        _named(engines, "engines", lambda given: list(map(str, given))),
        _named(optimizers, "optimizer", _optimizer_names),
        _named(forcings, "teacher_forcing", lambda given: list(map(_forcing_name, given))),
    ]
    for engine in factors[0].values():
        check_kind(engine, Engine, "each engine", "one such as nc.BPTT()")
    for optimizer in factors[1].values():
        check_kind(optimizer, Optimizer, "each optimizer", "one such as nc.Adam()")
    shown = [index for index, factor in enumerate(factors) if len(factor) > 1] or [0]
    methods = []
    for levels in product(*factors):
        engine, optimizer, forcing = (x[level] for x, level in zip(factors, levels, strict=True))
        name = ", ".join(levels[index] for index in shown)
        methods.append(Method(engine, optimizer, forcing, levels, name))
    return methods


def workable(
    methods: list[Method], check: Callable[[Method], object], needed: Collection[str] = FACTORS
) -> tuple[list[Method], list[str]]:
    """The methods that `check` does not refuse, and a note on each other one.

    The refusal is raised if it leaves no method at all for a level of a `needed` factor.
    """
    kept, refused = [], []
    for method in methods:
        try:
            check(method)
            kept.append(method)
        except ValueError as error:
            refused.append((method, error))
    for (method, reason), index in product(refused, map(FACTORS.index, needed)):
        if all(other.levels[index] != method.levels[index] for other in kept):
            raise reason
    return kept, [f"{method.name} is left out: {reason}" for method, reason in refused]


def _named(given: Any, what: str, names_of: Callable[[list[Any]], list[str]]) -> dict[str, Any]:
    """A dictionary's own names, or else ones that are numbered where they would be alike."""
    is_several = isinstance(given, Collection) and not isinstance(given, str)
    if not (items := list(given) if is_several else [given]):
        raise ValueError(f"{what} is empty; give at least one, or leave it out for the default")
    if isinstance(given, Mapping):
        return {str(name): item for name, item in given.items()}
    names = names_of(items)
    return {
        name if names.count(name) == 1 else f"{name} {names[: i + 1].count(name)}": items[i]
        for i, name in enumerate(names)
    }


def _optimizer_names(optimizers: list[Any]) -> list[str]:
    """Each one's class, with the options in which it differs from others of that class."""
    names = []
    for one in optimizers:
        alike = [other for other in optimizers if type(other) is type(one)]
        options = [
            f"{field.name}={getattr(one, field.name)}"
            for field in (fields(one) if is_dataclass(one) else ())
            if len({repr(getattr(other, field.name)) for other in alike}) > 1
        ]
        names.append(type(one).__name__ + f"({', '.join(options)})" * bool(options))
    return names


def _forcing_name(forcing: Forcing) -> str:
    if callable(forcing):
        return "scheduled forcing"
    share = 0 if forcing is None else number(forcing, "teacher_forcing", 0, 1)
    return f"forcing {share:g}" if share else "free run"
