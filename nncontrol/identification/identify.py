"""From records to a model, with no tuning."""

from collections.abc import Iterator
from itertools import compress
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import Array, Indices, generator, positive, vector
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.engines.engine import Engine
from nncontrol.identification.criterion import CRITERIA
from nncontrol.identification.finishing import Found
from nncontrol.identification.job import Job
from nncontrol.identification.linear_models import LinearModels
from nncontrol.identification.process.estimates import estimates_of
from nncontrol.identification.process.fit import ProcessFit
from nncontrol.identification.refit import refitted
from nncontrol.identification.result import Identification
from nncontrol.identification.screening import Prepared
from nncontrol.identification.search import Search
from nncontrol.identification.structures.given import as_structure
from nncontrol.identification.structures.structure import ModelStructure
from nncontrol.identification.survey import Survey
from nncontrol.identification.trial import Method
from nncontrol.identification.verdict import Experiment, verdict_on
from nncontrol.identification.workers import Workers
from nncontrol.models.arma import drifts
from nncontrol.models.model import Model, Verdict
from nncontrol.records.record import Record, Records, listed
from nncontrol.training.optimizers.optimizer import Optimizer
from nncontrol.training.threads import single_threaded_algebra
from nncontrol.training.train import paired

# The share of the budget for each search of linear state-space models.
LINEAR_SEARCH = 0.2
# The budget for each measurement by default and when the user has sized the network, and its least
# and most, all in the seconds of one core that `Trial.cost` counts.
PER_MEASUREMENT, BUDGETS = (5e-3, 5e-4), (14, 420)


def identify(
    record: Records,
    structure: ModelStructure | Diagram | None = None,
    *,
    delay: ArrayLike | None = None,
    criterion: str | None = None,
    effort: float = 1.0,
    engine: Engine | None = None,
    optimizer: Optimizer | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Identification:
    """Fit a model of the plant and its disturbances. Print the result for a verdict on its `.model`.

    The records may be one step or many, in open or closed loop. Process models and linear ones
    compete by BIC, and networks join them if the records are rich and show a nonlinearity.

    Args:
        record: One record, or a list of separate experiments.
        structure: Fixes what it names: `ProcessModel(lags=2)`, `NeuralStateSpace(states=4)`,
            `GreyBox(...)`, a diagram. An identified model is fitted again, from where it is.
        delay: For each input, the samples from a change to its first effect: d in
            y(k) = f(u(k - d)), so 0 is a direct effect.
        criterion: "prediction" or "simulation" error. By default the first, except for a model
            that cannot be exact on rich records taken in open loop.
        effort: Scales the work. At 1 it takes seconds on a few thousand samples, and at most
            about five minutes on two cores.
        engine: The gradient method for the candidates. By default RTRL.
        optimizer: Their optimizer on the simulation error. By default Levenberg-Marquardt.
        seed: Fixes the starting weights, and so the result.
        progress: Whether to show progress on a terminal.
    """
    began, records = perf_counter(), listed(record)
    given = structure if isinstance(structure, Model) else None
    family = as_structure(None if given else structure)
    data = Prepared.of(records, given or family.ports(records[0]))
    method = Method() if engine is optimizer is None else Method(*paired(engine, optimizer, 0))
    budget, random = positive(effort, "effort") * _budget(data.scaled, family), generator(seed)
    delays = None if delay is None else _checked(delay, data.ports.ninputs)
    _check_request(structure, family, data, delays, criterion)
    with (
        display.progress_bar(None, "identifying (fits)", progress) as bar,
        single_threaded_algebra(),
        np.errstate(all="ignore"),
    ):
        fixed = family.delays(data.ports.ninputs) if delays is None else delays
        survey = Survey(
            data.scaled, data.scalings[0].inward(0), family.forms, fixed, criterion, Workers(bar)
        )
        linear = LinearModels(survey, family.states, LINEAR_SEARCH * budget)
        job = Job(
            data, family, survey, linear, Search(survey.workers, method, random, budget), delays
        )
        found = refitted(given, data, survey, method) if given else job.run()
        return _reported(found, data, family, survey, records[0], began)


def _reported(
    found: Found,
    data: Prepared,
    family: ModelStructure,
    survey: Survey,
    record: Record,
    began: float,
) -> Identification:
    model, fit = found.model, found.fit
    estimates, doubts = (
        (estimates_of(fit, data), []) if isinstance(fit, ProcessFit) else family.estimates(fit)
    )
    model = model.replace(
        verdict=verdict_on(
            model,
            Experiment.of(
                data.raw,
                survey.feedback,
                survey.is_unexcited,
                not (survey.is_rich or survey.feedback),
            ),
        )
    )
    if found.faults:
        model = model.replace(
            verdict=Verdict(False, tuple(f"{x}; try another structure" for x in found.faults))
        )
    feedback, drifting = [model.input_labels[i] for i in survey.feedback], _drifting(found)
    notes = [*data.notes, *found.notes, *doubts, *_account(model, feedback, drifting)]
    tried = sorted(found.tried, key=lambda attempt: (not attempt.chosen, attempt.error))
    diagram, seconds = found.assembler.in_record_units(model), perf_counter() - began
    return Identification(
        model, diagram, tried, estimates, notes, feedback, drifting, seconds, record
    )


def _drifting(found: Found) -> list[str]:
    """By the fit's own disturbance model. The model's also allows for drift that did not show."""
    model, fit = found.model, found.fit
    if model.criterion == "simulation" or model.domain.span:
        return []
    flags = fit.drifts if isinstance(fit, ProcessFit) else map(drifts, fit.estimate.ratios)
    return list(compress(model.output_labels, flags))


def _account(model: Model, feedback: list[str], drifting: list[str]) -> Iterator[str]:
    """How the record was taken, and what was done about it."""
    cure = "so the prediction error was fitted, with a model of the disturbances"
    if feedback:
        bound = "so the fit to the free run is right only to within its error"
        yield f"{', '.join(feedback)} was under feedback, " + (
            bound if model.criterion == "simulation" else cure
        )
    if drifting:
        yield f"a disturbance makes {', '.join(drifting)} drift" + f", {cure}" * (not feedback)
    if model.domain.span:
        yield f"the plant is unstable: an error doubles in about {model.domain.horizon} samples"


def _check_request(
    structure: object,
    family: ModelStructure,
    data: Prepared,
    delays: Indices | None,
    criterion: str | None,
) -> None:
    if criterion not in (None, *CRITERIA):
        raise ValueError(f"criterion must be one of {list(CRITERIA)} or None, not {criterion!r}")
    if isinstance(structure, Model) and delays is not None:
        raise ValueError(
            "a model that is fitted again keeps its delays; leave delay out, or the model"
        )
    if family.is_process_model and not data.ports.ninputs:
        raise ValueError(
            "a process model needs an input; for a time series use nc.LinearStateSpace()"
        )
    if family.is_process_model and delays is not None and not delays.all():
        raise ValueError(
            "a process model has no direct effect; give a delay of 1 or more, or use nc.LinearStateSpace()"
        )


def _budget(data: Batch, family: ModelStructure) -> float:
    return float(np.clip(data.y.size * PER_MEASUREMENT[family.is_sized], *BUDGETS))


def _checked(delay: ArrayLike, inputs: int) -> Indices:
    if not inputs:
        raise ValueError("delay is given, but the record has no input; leave it out")
    delays: Array = vector(delay, inputs, "delay")
    if (delays < 0).any() or (delays % 1).any():
        raise ValueError(f"delay must be whole numbers of samples, from 0, not {delays}")
    return delays.astype(np.int64)
