"""What is checked and cleaned in the records before any model is fitted."""

import warnings
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.identification.cleaning import cleaned
from nncontrol.identification.upsets import without_input_noise, without_load_jumps
from nncontrol.models.scaling import Scaling, is_constant
from nncontrol.records.channels import Names
from nncontrol.records.record import Records
from nncontrol.records.stretches import bridged

FEWEST_SAMPLES = 30
MOST_CHANNELS = 64


class Prepared(NamedTuple):
    """The cleaned records: as they are, and standardised.

    `ports` names the channels, and `notes` say what was left out, split or unwrapped.
    """

    ports: Diagram
    raw: Batch
    scaled: Batch
    scalings: tuple[Scaling, Scaling]
    notes: list[str]

    @classmethod
    def of(cls, records: Records, ports: Diagram) -> "Prepared":
        raw, notes = cleaned(Batch.of(ports, records), ports.input_labels, ports.output_labels)
        _check_information(raw, ports.input_labels, ports.output_labels)
        raw, steps = without_input_noise(raw, ports.input_labels)
        raw, loads = without_load_jumps(raw, ports.output_labels)
        inputs, outputs = Scaling.of(raw.u), Scaling.of(raw.y)
        scaled = raw._replace(u=inputs.inward(raw.u), y=outputs.inward(raw.y))
        return cls(ports, raw, scaled, (inputs, outputs), notes + steps + loads)


def _check_information(batch: Batch, inputs: Names, outputs: Names) -> None:
    """Refuse records that cannot give a model, and warn of those that give a doubtful one."""
    if len(inputs) + len(outputs) > MOST_CHANNELS:
        raise ValueError(f"identify takes at most {MOST_CHANNELS} channels; leave some out")
    for name, measured in zip(outputs, np.isfinite(batch.y).sum(axis=0), strict=True):
        if measured < FEWEST_SAMPLES:
            raise ValueError(f"{name} has {measured} measurements; log at least {FEWEST_SAMPLES}")
    if flat := [name for name, x in zip(outputs, is_constant(batch.y), strict=True) if x]:
        raise ValueError(
            f"the output {flat[0]} is constant; leave it out, or excite the plant more"
        )
    idle = is_constant(batch.u)
    if inputs and idle.all():
        raise ValueError(
            f"the input {', '.join(inputs)} is constant, so its effect cannot be learnt; if the "
            "log begins at a step, include some samples from before it; otherwise vary the input "
            "(see nc.random_steps), or pass u=None for a time series"
        )
    for name in np.array(inputs)[idle]:
        _warn(f"the input {name} is constant, so the model will ignore it")
    active, u = np.array(inputs)[~idle], batch.u[:20_000, ~idle]
    u = (u - u.mean(axis=0)) / batch.u[:, ~idle].std(axis=0)
    if len(active) > 1 and _is_dependent(u):
        share = np.abs(np.linalg.svd(u, full_matrices=False)[2][-1])
        names = " and ".join(active[share > 0.05])
        _warn(f"the inputs {names} are dependent, so their effects cannot be told apart")
    for name, signal in zip(active, u.T, strict=True):
        if _is_few_sines(signal):
            _warn(
                f"the input {name} is not rich enough: it has one or two frequencies; see nc.multisine"
            )


def _is_few_sines(signal: Array) -> bool:
    """Whether five delayed copies are dependent, as those of one or two sines are."""
    # A step holds every frequency, but one near an end of the record is missing from some copies.
    if 2 * np.count_nonzero(np.diff(signal)) < len(signal):
        return False
    lagged = np.lib.stride_tricks.sliding_window_view(signal, 17)[:, ::4]
    return _is_dependent(lagged - lagged.mean(axis=0))


def _is_dependent(columns: Array) -> bool:
    values = np.linalg.svd(columns, compute_uv=False)
    return bool(values[-1] < 1e-5 * values[0])


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)


def filled(y: Array) -> Array:
    """Rows of outputs with straight lines across their gaps."""
    return np.column_stack([bridged(output) for output in y.T])
