"""An existing model, fitted again to new records."""

from dataclasses import replace

import numpy as np

from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Weights
from nncontrol.identification.assembly import Assembler
from nncontrol.identification.criterion import Criterion
from nncontrol.identification.data import joined
from nncontrol.identification.finishing import Found, process_attempt
from nncontrol.identification.result import Attempt
from nncontrol.identification.screening import Prepared
from nncontrol.identification.search import initial_states
from nncontrol.identification.state_prior import with_prior
from nncontrol.identification.survey import Survey
from nncontrol.identification.trial import Method, Trial
from nncontrol.models.model import Model

# From weights that were right not long ago, in two rounds with a new disturbance model between.
ITERATIONS = 30
# In the logarithm of a variance: innovations that are 5% smaller.
CLEARLY_LOWER = 0.1


def refitted(model: Model, data: Prepared, survey: Survey, method: Method) -> Found:
    """It keeps its structure, dead times and scaling."""
    (inward, outward), skip = model.scalings, int(model.lags.max(initial=0))
    skip *= not survey.process.starts_at_rest
    pieces = (
        (model.taps.read(inward.inward(u))[skip:], outward.inward(y)[skip:])
        for u, y in data.raw.records()
        if len(u) > skip + 1
    )
    batch = joined(pieces, data.raw.dt)
    unstable = model.domain.span is not None
    predicts = (
        unstable
        or not survey.suits_free_run
        or (model.criterion, survey.criterion) == ("prediction", None)
    )

    def fitted(member: Diagram) -> Trial:
        trial = Trial(_anchored(member), initial_states(member, batch), batch, trained=True)
        if predicts:
            trial = trial.observing() if unstable else trial.predicting()
            trial = trial.improved(ITERATIONS, method).predicting()
        trial = trial.improved(ITERATIONS, method)
        # The weights' own settings come back, without the pull toward the old values.
        return with_prior(replace(trial, diagram=member.with_parameters(trial.diagram.parameters)))[
            0
        ]

    trials = survey.workers.map(fitted, model.members)
    assembler = Assembler(data._replace(scalings=model.scalings), model.standardised)
    found = assembler.of_trials(trials, model.taps, model.delays, Criterion(predicts))
    typical, rivals = trials[0], [process_attempt(survey.process, survey)] * survey.has_inputs
    attempt = Attempt(
        "the model, fitted again", len(found.parameters), typical.error, True, typical.bic
    )
    scaled = 2 * np.log(outward.spread / data.scalings[1].spread).mean()
    variances = [fit.variances for fit in survey.process.outputs]
    excess = np.log(typical.estimate.variances / np.concatenate(variances)).mean()
    is_outdated = model.standardised and survey.has_inputs and excess + scaled > CLEARLY_LOWER
    notes = ["a new process model fits clearly better; identify these records afresh"] * bool(
        is_outdated
    )
    return Found(found, typical, assembler, [attempt]).beside(rivals, *notes)


def _anchored(member: Diagram) -> Diagram:
    """A network's weights decay toward their old values, so it keeps what the new records lack."""
    entries = (
        w._replace(parameter=p.replace(decay=0, prior=(w.value, p.scale / np.sqrt(p.decay))))
        if (p := w.parameter).decay
        else w
        for w in member.weights.entries()
    )
    return member.replace(weights=Weights(entries))
