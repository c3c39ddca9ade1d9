"""The operating points at which a model's responses are taken."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.analysis.local import local
from nncontrol.analysis.trim import trim
from nncontrol.arrays import Array, positive, vector
from nncontrol.diagrams.linearity import step_matrix
from nncontrol.diagrams.simulation import free_run
from nncontrol.models.core import Core
from nncontrol.records.channels import Names
from nncontrol.records.stretches import stretches

if TYPE_CHECKING:
    from nncontrol.models.model import Model

# The operating points, as shares of each input's range. The first is the one that is reported.
SHARES = (0.5, 0.15, 0.85)
# They lie where the outputs rest this far inside their range, which is looked for at so many inputs.
EDGE, SEARCHED_SHARES = 0.05, 41
# For a model that does not say how long it takes to settle, or how long its record was.
LONG_RUN = 5_000


def rest_state(model: Model, core: Core, u: Array) -> Array:
    """Under these scaled inputs. An integrator's state goes where it will."""
    diagram, held = core.diagram, u[core.taps.sources]
    x = diagram.prior.starts[0] if diagram.prior else diagram.x0
    if model.domain.span:
        return trim(diagram, np.full(diagram.noutputs, np.nan), x, held, held, held).x
    return free_run(diagram, np.tile(held, (model.settling or LONG_RUN, 1)), x).final[0]


def operating_state(model: Model, core: Core, u: Array) -> Array:
    """A perturbed model is taken at the state of its origin, since a controller holds the output
    and not the input. Near a runaway, its own rest under that input could be anywhere."""
    return rest_state(model, core._replace(diagram=core.origin or core.diagram), u)


def is_linear(core: Core) -> bool:
    return step_matrix(core.diagram) is not None


def operating_points(model: Model, u: ArrayLike | None) -> Array:
    """Rows of inputs, in the user's units."""
    if not model.ninputs:
        raise ValueError("the model has no input, so it has no response to one")
    if u is not None:
        return vector(u, model.ninputs, "u")[None]
    low, high = model.domain.inputs
    if all(map(is_linear, model.cores)):
        return (low + high)[None] / 2
    least, most = _held_within_record(model)
    return low + np.outer(least + (most - least) * np.array(SHARES), high - low)


def _held_within_record(model: Model) -> tuple[float, float]:
    """The shares of the inputs' range between which the outputs rest inside the record's. An input
    that was only brief, or one that an integrator sums, takes them where the model is a guess."""
    (low, high), (inward, outward), core = model.domain.inputs, model.scalings, model.cores[0]
    shares = np.linspace(0, 1, SEARCHED_SHARES)
    held = low + np.outer(shares, high - low)
    x = np.array([rest_state(model, core, u) for u in inward.inward(held)])
    y = outward.outward(local(core.diagram, x, inward.inward(held)[:, core.taps.sources]).y)
    # The record's extremes were brief too, or are the end of a sensor's scale.
    margin = (EDGE * np.ptp(model.domain.outputs, axis=0)) * [[1], [-1]]
    lowest, highest = model.domain.outputs + margin
    inside = stretches(((lowest <= y) & (y <= highest)).all(axis=1))
    first, stop = max(inside, key=np.ptp, default=(0, 0))
    return (shares[first], shares[stop - 1]) if stop - first > len(SHARES) else (0.0, 1.0)


def in_user_units(model: Model, slopes: Array) -> Array:
    """For (..., outputs, inputs, any)."""
    return slopes * (model.scalings[1].spread[:, None] / model.scalings[0].spread)[..., None]


def normal_quantile(level: float) -> float:
    """The half width, in standard deviations, of a band that holds this share."""
    from statistics import NormalDist

    if positive(level, "level") >= 1:
        raise ValueError(f"level must be between 0 and 1, not {level}")
    return NormalDist().inv_cdf(0.5 + level / 2)


def point_labels(points: Array, inputs: Names, level: float) -> list[str]:
    """For a legend. With many inputs, the points go by their place in the range."""
    if len(points) == 1:
        return [f"model, with its {level:.0%} band"]
    if len(inputs) > 2:
        return [f"inputs at {share:.0%} of their range" for share in SHARES]
    return [
        ", ".join(f"{name} = {x:.3g}" for name, x in zip(inputs, u, strict=True)) for u in points
    ]
