"""The report of `nncontrol identify`."""

import numpy as np

from nncontrol import pages
from nncontrol.identification.result import Identification
from nncontrol.identification.validation.report import Validation
from nncontrol.models import overview
from nncontrol.records.measured_response import MeasuredResponse


def identification_page(title: str, result: Identification, check: Validation) -> bytes:
    """`check` is the model's validation on its training records."""
    model, record = result.model, result.record
    sections: dict[str, list[pages.Piece]] = {
        "Summary": [*overview.summary_table(model), *result.findings()],
        "Step response": overview.step_plot(model),
        "Frequency response": _frequency_section(result, check),
        "Static curve": overview.static_plot(model),
        "The record": [repr(record), pages.Plot(record.plot, "The record")],
        "The search": result.search(),
        "On the training data": check.pieces(),
    }
    return pages.page(title, overview.opening(model), sections)


def _frequency_section(result: Identification, check: Validation) -> list[pages.Piece]:
    """The model's response, with that of the longest record as it was cleaned."""
    model, batch = result.model, check.batch
    if not 0 < model.ninputs * model.noutputs <= pages.MOST_PAIRS:
        return overview.frequency_plot(model, None)
    u, y = batch.record(int(np.diff(batch.spans).argmax()))
    try:
        measured = MeasuredResponse.of(u.T, y.T, batch.dt, model.input_labels, model.output_labels)
    except ValueError as error:
        reason = f"The record shows no frequency response by itself: {error}."
        return [*overview.frequency_plot(model, None), reason]
    caption = (
        "The points are from the record alone, with each phase on the turn that is nearest to the "
        "model's. They are faint where the coherence is low."
    )
    if model.ninputs > 1:
        caption += " That is of all the inputs together, so a weak input's points are less sure."
    if result.feedback:
        caption += " Feedback pulls them toward the inverse of the controller, and off the model."
    return [*overview.frequency_plot(model, measured), caption]
