"""The band around a model's free run."""

from __future__ import annotations

import numpy as np

from nncontrol.arrays import Array
from nncontrol.models.core import Core
from nncontrol.models.model import Model
from nncontrol.models.operating_points import normal_quantile


def half_width(model: Model, u: Array, y: Array, warmup: int, level: float) -> Array:
    """For rows of a record: of the disturbances and the state that the warm-up leaves open, and of
    the dynamics. Where the free run was fitted, its errors stand for the first, and hold what the
    choice of the model has cost."""
    (inward, outward), domain, estimator = model.scalings, model.domain, model.estimator
    u, y, quantile = inward.inward(u), outward.inward(y), normal_quantile(level)
    if model.criterion == "simulation":
        model = model.replace(alternatives=model.alternatives[:1])
    deviation = model.with_deviation(lambda core: estimator.forecast(core, u, y, warmup))[1]
    of_dynamics = np.pad(np.nan_to_num(deviation, posinf=np.inf), [(warmup, 0), (0, 0)])
    of_disturbance = np.zeros(y.shape)
    if model.disturbance is not None:
        blind = np.where(np.arange(len(y))[:, None] < warmup, y, np.nan)
        of_disturbance = quantile * np.sqrt(
            estimator.run(_without_process_noise(model), u, blind)[1]
        )
    if model.criterion == "simulation":
        usual = np.array([np.interp(100 * level, range(101), x) for x in domain.error_sizes.T])
        # An integrator gathers the model's bias, so its error grows in proportion to time.
        growth = np.maximum(1, (np.arange(len(u)) - warmup) / (domain.drift_span or np.inf))
        seen = quantile**2 * np.mean(np.square(domain.error_sizes[:-1] / outward.spread), axis=0)
        unseen = np.sqrt(np.fmax(of_disturbance**2 - seen, 0))
        of_disturbance = np.hypot(unseen, np.outer(growth, usual / outward.spread))
    return outward.spread * np.hypot(of_disturbance, quantile * of_dynamics)


def _without_process_noise(model: Model) -> Core:
    """That is tuned to start runs well, and stands for errors that the disturbance model has too."""
    diagram, taps = model.members[0], model.taps
    prior = diagram.prior and diagram.prior._replace(drift=0 * diagram.prior.drift)
    return Core(diagram.replace(prior=prior), taps)
