"""Training a diagram's parameters on records."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import Array, check_kind, count, number, positive, vector
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.forcing import forcing_inputs, teacher_forced
from nncontrol.diagrams.prediction import run_after_warmup
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.engines.bptt import BPTT
from nncontrol.engines.engine import Engine
from nncontrol.engines.losses import CrossEntropy, Loss
from nncontrol.engines.rtrl import RTRL
from nncontrol.records.record import Records
from nncontrol.training.fit import Fit
from nncontrol.training.moments import Moments
from nncontrol.training.monitor import INTERRUPTED, History, optimize
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.lbfgs import LBFGS
from nncontrol.training.optimizers.levenberg_marquardt import LevenbergMarquardt
from nncontrol.training.optimizers.optimizer import Optimizer
from nncontrol.training.problem import Problem
from nncontrol.training.standardising import (
    Criterion,
    standardised,
    state_scales,
    warn_if_no_better_than_mean,
)
from nncontrol.training.threads import single_threaded_algebra

# Beyond this many parameters an iteration of Levenberg-Marquardt costs more than it gains.
LARGE = 2_000
# Noise counts as at least this share of the outputs' variance, so that on a record without any the
# priors still settle what the record leaves open.
LEAST_NOISE = 1e-10


class Progress(NamedTuple):
    """What a callback is told after each iteration."""

    iteration: int
    loss: float
    model: Diagram


def train(
    diagram: Block,
    record: Records,
    engine: Engine | None = None,
    optimizer: Optimizer | None = None,
    *,
    iterations: int = 200,
    loss: str | Loss = "squared",
    output_weights: ArrayLike | None = None,
    weight_decay: float | Mapping[str, float] = 0.0,
    noise: float | None = None,
    fit_initial_states: bool = False,
    teacher_forcing: float | Callable[[float], float] | None = None,
    validation: Records | None = None,
    patience: int = 30,
    standardise: bool = True,
    callback: Callable[[Progress], bool | None] | None = None,
    progress: bool = True,
) -> Fit:
    """Minimise the free-run loss over `diagram.parameters`, within their bounds.

    It returns the best iteration's model. An online optimizer's is that of the last pass instead,
    unless there is `validation` or it diverged. Ctrl-C ends the training and returns likewise.

    Args:
        record: One record or a list.
        engine: The gradient method. By default, the one that suits the optimizer.
        optimizer: By default Levenberg-Marquardt, or L-BFGS with BPTT and on very large diagrams.
        iterations: The most iterations. For an online optimizer, passes over the records.
        loss: "squared", "huber", "cross_entropy", or a loss such as `nc.Huber(0.1)`.
        output_weights: The weight of each output's loss. By default, each counts by its own spread.
        weight_decay: Adds decay * (parameter / scale)^2 / 2 to the loss. A dictionary gives it
            for the blocks or parameters that it names.
        noise: The variance of the first output's noise, against which each `Parameter`'s prior is
            weighed. By default it comes from the residuals of a first training without the priors.
        fit_initial_states: Fit each record's own initial state too.
        teacher_forcing: The share of the measured output in what is fed back: 1 trains the
            series-parallel model. A function gives it from the share of the iterations done.
        validation: Records on which the best iteration is chosen. Training stops after
            `patience` iterations without a gain on them.
        standardise: Whether to train as on standardised signals, if the record's are not of about
            unit size. The model works in the record's units either way.
        callback: Called after each iteration. It stops the training by returning True.
        progress: Whether to show a progress bar on a terminal.
    """
    original = as_diagram(diagram)
    engine, optimizer = paired(engine, optimizer, len(original.parameters))
    check_options(original, optimizer, fit_initial_states, callable(teacher_forcing))
    count(iterations, "iterations")
    if callback is not None:
        check_kind(callback, Callable, "callback", "a function of one argument, such as print")
    batch = Batch.of(original, record)
    if np.isnan(batch.y).all():
        raise ValueError("every output of the record is missing, so there is nothing to fit")
    if standardise:
        original = standardised(original, batch, loss)
    spreads = original.output_spreads if standardise else None
    loss, weights, unit = Criterion.of(spreads, batch, loss, output_weights)

    def forced(done: float) -> Batch:
        share = teacher_forcing(done) if callable(teacher_forcing) else teacher_forcing
        if share is None:
            return batch
        return batch._replace(
            u=forcing_inputs(batch.u, batch.y, number(share, "teacher_forcing", 0, 1))
        )

    trained = original if teacher_forcing is None else teacher_forced(original)
    problem = Problem.on(trained, forced(0), engine, loss, weights)
    problem.check_bounded()
    fits_states = fit_initial_states or original.free_states.any()
    scales = state_scales(problem, spreads) if fits_states else 1.0
    terms = problem, decay_vector(original, weight_decay), fit_initial_states, scales
    objective = Objective(*terms)
    given = None if noise is None else positive(noise, "noise") * weights[np.argmax(weights > 0)]
    if objective.prior.precision.any():
        objective = Objective(*terms, given or _noise(objective, optimizer, iterations))
    held_out = (
        None if validation is None else Problem.of(original, validation, engine, loss, weights)
    )

    def model_at(point: Array) -> Diagram:
        return original.with_parameters(objective.at(point).diagram.parameters)

    def score(point: Array, value: float) -> float:
        if held_out is None:
            return value
        return _held_out_loss(held_out, model_at(point).parameters, fit_initial_states)

    def watch(point: Array, history: History) -> bool | None:
        done = len(history.losses) - 1
        bar.update()
        if callable(teacher_forcing):
            objective.change(problem._replace(batch=forced(done / iterations)))
        return callback and callback(Progress(done, unit * history.losses[-1], model_at(point)))

    with display.progress_bar(iterations, "training", progress) as bar, single_threaded_algebra():
        wait = np.inf if held_out is None else count(patience, "patience")
        history = optimize(objective, optimizer, iterations, score, wait, watch)
    # A plant that is followed online, like a schedule of forcing, makes earlier losses obsolete.
    follows = (optimizer.online or callable(teacher_forcing)) and held_out is None
    last = follows and not history.diverged
    point, index = (history.last, -1) if last else (history.best, history.best_iteration)
    fit = Fit(
        model=model_at(point),
        loss=unit * history.losses[index] if history.losses else np.nan,
        losses=unit * np.array(history.losses),
        validation_losses=None if held_out is None else unit * np.array(history.scores),
        output_weights=unit * weights,
        online_losses=unit * np.concatenate([[], *objective.online_losses]),
        seconds=np.array(history.seconds),
        initial_states=np.array(objective.at(point).states),
        method=f"{type(engine).__name__} and {type(optimizer).__name__}",
        status=history.status,
    )
    # With a prior, or any other loss, gradient or choice of weights, a poor fit has other causes.
    is_least_squares = loss == "squared" and engine.reach() is None and not last
    if is_least_squares and not objective.noise and spreads is not None and (spreads != 1).any():
        warn_if_no_better_than_mean(fit, batch)
    return fit


def paired(
    engine: Engine | None, optimizer: Optimizer | None, size: int
) -> tuple[Engine, Optimizer]:
    """Fill in whichever of the two is missing, and refuse a pair that cannot work."""
    for given, kind, example in ((engine, Engine, "BPTT"), (optimizer, Optimizer, "Adam")):
        if given is not None:
            check_kind(given, kind, kind.__name__.lower(), f"one such as nc.{example}()")
    if optimizer is None:
        by_jacobians = size <= LARGE if engine is None else engine.suits_jacobians
        optimizer = LevenbergMarquardt() if by_jacobians else LBFGS()
    if engine is None:
        engine = RTRL() if optimizer.needs_jacobians or optimizer.online else BPTT()
    if isinstance(optimizer, LBFGS) and engine.reach() is not None:
        raise ValueError(
            f"L-BFGS searches along lines and needs the loss's own gradient, which {engine} "
            "does not give in general; use an exact engine, or Adam, GradientDescent or LevenbergMarquardt"
        )
    return engine, optimizer


def check_options(
    diagram: Diagram, optimizer: Optimizer, fit_states: bool, scheduled: bool
) -> None:
    name = type(optimizer).__name__
    if not (len(diagram.parameters) or (fit_states and diagram.nstates)):
        raise ValueError(
            f"{diagram.name!r} has no trainable parameters; add a network or a Parameter"
        )
    if fit_states and diagram.free_states.any():
        raise ValueError("give fit_initial_states or a trainable initial state, not both")
    if optimizer.online and (fit_states or diagram.free_states.any()):
        raise ValueError(
            f"{name} updates online, when the initial state is past; train it in batch"
        )
    if optimizer.searches and scheduled:
        raise ValueError(
            f"{name} compares losses, which a schedule of teacher forcing keeps changing; "
            "use a constant share, or Adam, GradientDescent or ExtendedKalman"
        )


def decay_vector(diagram: Diagram, decay: float | Mapping[str, float]) -> Array:
    """The weight decay of each trainable weight."""
    owners = [{owner, *owner.split(".")} for owner in diagram.weights.owners()]
    if isinstance(decay, Mapping):
        if unknown := set(decay).difference(*owners):
            raise ValueError(
                f"weight_decay names {sorted(unknown)}; there are {list(diagram.weights)}"
            )
        given = {key: number(value, "weight_decay") for key, value in decay.items()}
        values = np.array(
            [max((given[k] for k in given if k in own), default=0.0) for own in owners]
        )
    else:
        values = vector(decay, len(owners), "weight_decay")
    if (values < 0).any():
        raise ValueError(f"weight_decay must not be negative, but it is {decay}")
    return values


def _noise(objective: Objective, optimizer: Optimizer, iterations: int) -> float:
    """The residual variance, 2 loss / (measurements - parameters), of a fit without the priors."""
    problem = objective.problem
    # This loss is the negative log-likelihood itself.
    if isinstance(problem.cost.loss, CrossEntropy):
        return 1.0
    measured = int(np.isfinite(problem.batch.y[:, problem.cost.weights > 0]).sum())
    if (freedom := measured - len(objective.start)) < 1:
        raise ValueError(
            f"{display.plural(measured, 'measurement')} cannot tell the size of the noise as well "
            f"as {display.plural(len(objective.start), 'parameter')}, and the priors need it; "
            "give its variance as noise="
        )
    with single_threaded_algebra():
        history = optimize(objective, optimizer, iterations)
    if history.status == INTERRUPTED:
        raise KeyboardInterrupt
    least = LEAST_NOISE * np.mean(problem.cost.weights * Moments.of(problem.batch.y).spread ** 2)
    return max(2 * (history.best_score - objective.penalty(history.best)) / freedom, least)


def _held_out_loss(problem: Problem, parameters: Array, estimate_states: bool) -> float:
    diagram, batch = problem.diagram.with_parameters(parameters), problem.batch
    if not estimate_states:
        states = np.broadcast_to(diagram.x0, problem.states.shape)
        return problem.loss_of(problem._replace(diagram=diagram, states=states).outputs())
    total = 0.0
    for u, y in map(batch.record, range(len(batch.spans))):
        warmup = min(50, len(u) // 5)
        total += problem.loss_of(run_after_warmup(diagram, u, y, warmup).y[warmup:], y[warmup:])
    return total
