"""Traces a user's function, and checks the trace against plain calls of it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import RLock
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.random_draws import generator_states
from nncontrol.graph.evaluation import evaluate
from nncontrol.graph.graph import Graph
from nncontrol.graph.namespace import aware_of_signals, is_ours
from nncontrol.graph.signals import signal
from nncontrol.graph.spoiling import spoiling_arrays
from nncontrol.graph.symbols import Symbol, TraceError, lift, ordered

# The points of comparison lie within these offsets from the initial state, and their opposites.
# Some are all positive, for the sake of roots and logarithms, and some far, to reach past limits.
RANGES = ((0, 1), (-3, 3), (0, 100))
# A difference counts if it is this many times the scatter that rounding gives over these trials.
# A jump that rounding decides is missed by all of them once in 2^20.
MARGIN, TRIALS = 100, 20
# Closer than this, relative to the value and to the largest value, two results are the same.
CLOSE, NEGLIGIBLE = 1e-9, 1e-13
NOT_REPEATABLE = "they give different results each time; make noise an input, and memory a state"
DRAWS = "they draw random numbers, which would be drawn only once; make noise an input"
INTO_PLAIN_ARRAY = (
    "a signal is written into a plain array that is used again, by out= or by += in a helper; "
    "start that array as np.zeros_like(x), or use the value that is returned"
)
# Python has one list of warning filters for all threads.
_filtering = RLock()


def traced_call(function: Callable[..., Any], *arguments: Any) -> Symbol:
    """`function(*arguments)` as one symbol, which has NumPy's value, or else a TraceError.

    The arguments are symbols, and dictionaries and partial functions that hold some.
    """
    return traced_results(function, arguments, lambda result: [result])[0]


def traced_results(
    function: Callable[..., Any], arguments: Sequence[Any], parts: Callable[[Any], Any] = list
) -> list[Symbol]:
    """The same for a function with several results."""

    def results(called: Callable[..., Any], form: Callable[[Symbol], Any]) -> list[Symbol]:
        return [lift(part) for part in parts(called(*(_with(form, x) for x in arguments)))]

    if is_ours(function):
        return results(function, lambda x: x)
    aware, spoilt = aware_of_signals(function), list[tuple[Array, Array]]()
    try:
        with spoiling_arrays(spoilt):
            first = results(aware, signal)
        states = generator_states(function, arguments)
        # Equal expressions are one symbol, so a second call shows up whatever else they depend on.
        if any(a is not b for a, b in zip(first, results(aware, signal), strict=True)):
            raise TraceError(INTO_PLAIN_ARRAY if spoilt else NOT_REPEATABLE)
        if generator_states(function, arguments) != states:
            raise TraceError(DRAWS)
        given: list[Symbol] = []
        _with(given.append, dict(enumerate(arguments)))
        _compare(partial(results, function), list(dict.fromkeys(given)), first)
    finally:
        for array, values in reversed(spoilt):
            array[...] = values
    return first


def _with(form: Callable[[Symbol], Any], argument: Any) -> Any:
    """The argument with each symbol in another form."""
    if isinstance(argument, Symbol):
        return form(argument)
    if type(argument) is partial:
        return partial(argument.func, *(_with(form, x) for x in argument.args), **argument.keywords)
    if isinstance(argument, dict):
        changed = {key: _with(form, argument[key]) for key in argument}
        if any(changed[key] is not argument[key] for key in argument):
            return type(argument)(changed)
    return argument


def _compare(
    results: Callable[[Callable[[Symbol], Any]], list[Symbol]],
    given: list[Symbol],
    traced: list[Symbol],
) -> None:
    """Refuse a trace that differs from a plain call at any of a few points."""
    inputs = [x for x in ordered(given) if x.op == "input"]
    passed, graph = Graph.of(inputs, given), Graph.of(inputs, traced)
    random = np.random.default_rng(0)
    for point in _points(inputs, random):
        arguments = evaluate(passed, point)
        plain = _plain_call(results, dict(zip(given, arguments, strict=True)))
        if plain is not None and (difference := _difference(plain, graph, point, random)):
            at = (np.array2string(x, precision=4, threshold=8) for x in arguments[:3] if x.size)
            raise TraceError(
                f"on plain arrays ({', '.join(at)}) {difference}; keep memory in the state, do not "
                "branch on an argument's type, and return new arrays rather than write to shared ones"
            )


def _points(inputs: list[Symbol], random: np.random.Generator) -> Iterator[list[Array]]:
    for low, high in RANGES:
        offsets = [x.spread * random.uniform(low, high, x.shape) for x in inputs]
        for side in (1, -1):
            yield [x.centre + side * offset for x, offset in zip(inputs, offsets, strict=True)]


def _difference(
    plain: Array, graph: Graph, point: list[Array], random: np.random.Generator
) -> str | None:
    """How the graph differs from a plain call's results, if by more than rounding explains."""
    ours = _joined(evaluate(graph, point))
    if plain.size != ours.size:
        return f"they give {plain.size} numbers, but on signals {ours.size}"
    # NaN and infinity lie outside the function's domain, where nothing is compared.
    known = np.isfinite(plain) & np.isfinite(ours)
    sizes = np.abs(np.where(known, plain, 0))
    with np.errstate(all="ignore"):
        error = np.where(known, abs(ours - plain), 0)
        wrong = error > CLOSE * sizes + NEGLIGIBLE * sizes.max(initial=0) + np.finfo(float).tiny
        if wrong.any():
            trials = [_joined(evaluate(graph, point, random)) for _ in range(TRIALS)]
            doubt = MARGIN * abs(trials - ours).max(axis=0)
            # A result without one sure digit, such as a singular matrix's inverse, can be anything.
            wrong &= (error > doubt) & ((abs(ours) > doubt) | (ours == 0))
    if not wrong.any():
        return None
    i = wrong.argmax()
    return f"they give {plain[i]:.10g} as result {i}, but on signals {ours[i]:.10g}"


def _plain_call(results: Callable[..., list[Symbol]], values: dict[Symbol, Array]) -> Array | None:
    """The function's results side by side, or None where it raises."""
    with _filtering, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            plain = results(lambda x: values[x].copy()[()])
        except Exception:
            return None
    return _joined([x.data for x in plain]) if all(x.op == "constant" for x in plain) else None


def _joined(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None)
