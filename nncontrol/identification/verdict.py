"""Whether a model is fit for control, from the band on its step response."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import APART
from nncontrol.identification.upsets import is_clipped
from nncontrol.models.model import Model, Verdict
from nncontrol.models.operating_points import SHARES, operating_points
from nncontrol.models.step_response import MARGIN, StepResponse, settling_samples

# A loop with a peak sensitivity of 2 stays stable under a relative error of a half. Within a tenth,
# nothing is worth remarking on.
USABLE, PRECISE = 0.5, 0.1
# A controller acts on a response until it has risen this far, and on no more of it than this share
# of the record after the dead time.
RISE, OF_RECORD = 0.63, 0.1
# The step, as a share of its input's range: the most that stays within it from each operating point.
STEP = 0.15
# A free run that misses by these shares of the output's spread is worth a remark, and is useless.
LOOSE, USELESS = 0.3, 0.8
# The percentile of the errors' sizes that is their standard deviation.
ONE_DEVIATION = 68
# More would not fit in a line or two.
MOST_DOUBTS = 2
IN_LOOP = "make several set-point steps that stand out from the disturbances"


class Experiment(NamedTuple):
    """How the record was taken.

    Attributes:
        feedback: The inputs that were under feedback.
        unexcited: Whether nothing but disturbances moved the loop.
        spreads: Each output's standard deviation.
        clipped: For each output of a test of a few steps in open loop, whether its sensor stuck at
            the end of its scale. None for any other record.
        restless: For each input, whether it moves at most samples.
        longest_holds: For each input, the most samples for which it stayed put after a change.
    """

    feedback: list[int]
    unexcited: bool
    spreads: Array
    clipped: list[bool] | None
    restless: np.ndarray
    longest_holds: Array

    @classmethod
    def of(cls, batch: Batch, feedback: list[int], unexcited: bool, is_test: bool) -> Experiment:
        moves = (np.flatnonzero(np.abs(np.diff(u)) > APART * np.ptp(u)) for u in batch.u.T)
        changes = (np.append(rows, len(batch.u) - 1) for rows in moves)
        clipped = list(map(is_clipped, batch.y.T)) if is_test else None
        holds = np.array([np.diff(rows).max(initial=0) for rows in changes])
        return cls(
            feedback,
            unexcited,
            np.nanstd(batch.y, axis=0),
            clipped,
            np.mean(np.diff(batch.u, axis=0) != 0, axis=0) > 0.5,
            holds,
        )


def verdict_on(model: Model, experiment: Experiment) -> Verdict:
    if not model.ninputs:
        return Verdict(False, ("the record has no input; log what a controller would move",))
    if experiment.unexcited:
        cause = (
            "the loop only answered disturbances, so its log shows the controller and not the plant"
        )
        return Verdict(False, (f"{cause}; make several set-point steps",))
    findings = [
        *_of_responses(model, experiment),
        *_of_errors(model, experiment),
        *_of_test(model, experiment),
    ]
    findings.sort(key=lambda finding: finding[0])
    return Verdict(
        all(usable for usable, _ in findings), tuple(text for _, text in findings[:MOST_DOUBTS])
    )


def _of_errors(model: Model, experiment: Experiment) -> Iterator[tuple[bool, str]]:
    """Under the prediction error the free run's error is drift, which the band already allows for."""
    if model.criterion == "simulation":
        shares = np.sqrt(
            np.maximum(model.domain.error_sizes[ONE_DEVIATION] ** 2 - model.domain.noise**2, 0)
        )
        for name, share in zip(model.output_labels, shares / experiment.spreads, strict=True):
            if experiment.feedback and share > PRECISE:
                yield (
                    False,
                    f"feedback may have biased the free run of {name}; log it with more set-point steps",
                )
            elif share > LOOSE:
                cure = "log what else acts on it, or record for longer"
                yield (
                    share < USELESS,
                    f"its free run misses {name} by {share:.0%} of its spread; {cure}",
                )


def _of_test(model: Model, experiment: Experiment) -> Iterator[tuple[bool, str]]:
    """A few steps cannot tell a load from a gain, so the gain may be off by what is unexplained."""
    domain = model.domain
    slow = np.sqrt(np.maximum(domain.error_sizes[95] ** 2 - (2 * domain.noise) ** 2, 0))
    shares = 2 * slow / np.ptp(domain.outputs, axis=0)
    for name, clipped, share in zip(
        model.output_labels, experiment.clipped or (), shares, strict=False
    ):
        if clipped:
            yield False, f"{name} stuck at the end of its sensor's scale; make a smaller step"
        elif share > PRECISE:
            cause = f"something else moved {name} by {share:.0%} of its range"
            yield (
                share < USABLE,
                f"{cause}, which may have changed the gain; repeat the steps up and down",
            )


def _of_responses(model: Model, experiment: Experiment) -> Iterator[tuple[bool, str]]:
    ranges = np.ptp(model.domain.inputs, axis=0)
    points = operating_points(model, None)
    held = np.ptp(points, axis=0) / np.ptp(SHARES) if len(points) > 1 else ranges
    size = STEP * np.where(held > 0, held, 1)
    step = model.step_response(size=size, samples=settling_samples(model))
    # At the median operating point, and for a step across each input's range.
    sizes, widths = (
        np.median(np.abs(x), axis=0) * ranges[:, None] for x in (step.across, step.half_widths)
    )
    sizes, widths = (
        np.nan_to_num(x / experiment.spreads[:, None, None], nan=np.inf) for x in (sizes, widths)
    )
    # No record fixes the timing to less than a sample, so one sample alone does not count.
    widths[..., :-1] = np.minimum(widths[..., :-1], widths[..., 1:])
    whole = _relative_widths(sizes, widths)
    first = _relative_widths(
        *_acted_on(model, sizes, widths, np.ptp(model.domain.outputs, axis=0) / experiment.spreads)
    )
    dies_away = sizes[..., -1].max(axis=0) < PRECISE * sizes.max(axis=(0, 2))
    for j, name in enumerate(model.input_labels):
        if not ranges[j]:
            yield True, f"{name} never moved; step it to learn its effect"
            continue
        i = int(np.argmax(whole.of_pair[:, j]))
        decisive = first.of_pair if j in experiment.feedback else first.of_output
        usable, cure = bool(decisive[:, j].max() < USABLE), _cure(model, experiment, step, j)
        pair = f"from {name} to {model.output_labels[i]}"
        if not sizes[:, j].any():
            yield usable, f"no effect of {name} shows in the record; if it has one, {cure}"
        elif not usable:
            worst = model.output_labels[int(np.argmax(decisive[:, j]))]
            yield (
                False,
                f"the response from {name} to {worst} is {_known(decisive[:, j].max())}; {cure}",
            )
        elif dies_away[j] and experiment.restless[j]:
            cause = f"the response {pair} dies away, as when a controller is fitted backward"
            yield False, f"{cause}; if {name} was under feedback, {IN_LOOP}"
        elif (width := whole.of_pair[i, j]) > PRECISE:
            is_late = widths[i, j, -1] > PRECISE / width * widths[i, j].max()
            width *= widths[i, j, -1] / widths[i, j].max() if is_late else 1
            yield (
                True,
                f"the {'gain' if is_late else 'timing of the response'} {pair} is {_known(width)}; {cure}",
            )


class _Widths(NamedTuple):
    """Each pair's widest band, over its output's strongest response, and over that or its input's
    strongest, whichever is weaker."""

    of_output: Array
    of_pair: Array


def _relative_widths(sizes: Array, widths: Array) -> _Widths:
    size, width = sizes.max(axis=-1), widths.max(axis=-1)
    by_output, by_input = size.max(axis=1, keepdims=True), size.max(axis=0)
    weaker = np.minimum(by_output, np.where(by_input > 0, by_input, np.inf))
    with np.errstate(all="ignore"):
        return _Widths(*(np.nan_to_num(width / x, nan=np.inf) for x in (by_output, weaker)))


def _acted_on(model: Model, sizes: Array, widths: Array, spans: Array) -> tuple[Array, Array]:
    """The responses up to a share of the record and within the outputs' `spans`, and their bands
    until they have risen. A pair without an effect takes the times of its output's slowest."""
    samples, has_effect = np.arange(sizes.shape[-1]), sizes.any(axis=-1, keepdims=True)
    longest = (sizes > 0).argmax(axis=-1, keepdims=True) + OF_RECORD * (
        model.domain.samples or np.inf
    )
    longest = np.minimum(
        longest,
        (np.maximum.accumulate(sizes, axis=-1) * STEP < spans[:, None, None]).sum(
            axis=-1, keepdims=True
        ),
    )
    risen = np.minimum(
        (sizes >= RISE * sizes.max(axis=-1, keepdims=True)).argmax(axis=-1, keepdims=True), longest
    )
    risen = np.where(has_effect, risen, risen.max(axis=1, keepdims=True))
    return sizes * (samples <= longest), widths * (samples <= risen)


def _known(width: float) -> str:
    return f"known only to within {width:.0%}" if width < 1 else "undetermined"


def _cure(model: Model, experiment: Experiment, step: StepResponse, input: int) -> str:
    name = model.input_labels[input]
    if input in experiment.feedback:
        return f"{IN_LOOP}, or add steps to {name}"
    if experiment.longest_holds[input] * MARGIN < len(step.time):
        time = float(f"{step.time[-1]:.2g}")
        return f"step {name} by itself, and hold it until the plant settles ({time:g} or more)"
    return f"step {name} by itself several times, up and down, and further if the plant allows"
