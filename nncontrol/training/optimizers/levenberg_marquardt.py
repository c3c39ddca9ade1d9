"""Levenberg-Marquardt."""

from dataclasses import dataclass

import numpy as np

from nncontrol.arrays import check_size, number
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.optimizer import Optimizer, Report

MOST_PARAMETERS = 10_000
MOST_TRIES = 14
SMALL_GAINS_IN_A_ROW = 5


@dataclass(frozen=True)
class LevenbergMarquardt(Optimizer):
    """Damped Gauss-Newton steps: the most accurate optimizer, up to about a thousand parameters.

    It sums J'J piece by piece, so its memory does not grow with the record.

    Args:
        damping: The first damping, relative to the mean curvature.
        tolerance: It stops when several steps in a row each gain less than this share of the loss.
    """

    damping: float = 1e-2
    tolerance: float = 1e-9
    needs_jacobians = searches = True

    def __post_init__(self) -> None:
        number(self.damping, "damping", 0)
        number(self.tolerance, "tolerance", 0)

    def minimize(self, objective: Objective, iterations: int, report: Report) -> str:
        cure = "use nc.LBFGS() or nc.Adam()"
        check_size(objective.shared, "parameters under Levenberg-Marquardt", MOST_PARAMETERS, cure)
        point, damping, small_gains = objective.start, 0.0, 0
        loss = objective.value(point)
        for _ in range(iterations):
            model = objective.normal_equations(point)
            typical = np.trace(model.shared) / max(objective.shared, 1) or 1.0
            if not np.isfinite(typical + model.slopes.sum()):
                return "the derivatives overflowed; try shorter records"
            damping = max(damping or self.damping * typical, 1e-18 * typical)
            pushed_down, pushed_up = model.slopes > 0, model.slopes < 0
            held = (point <= objective.lower) & pushed_down | (point >= objective.upper) & pushed_up
            for attempt in range(MOST_TRIES):
                try:
                    trial = np.clip(
                        point + model.step(damping, held), objective.lower, objective.upper
                    )
                    if (gain := loss - (reached := objective.value(trial))) > 0:
                        break
                except np.linalg.LinAlgError:
                    pass
                damping *= 2.0 ** (attempt + 1)
            else:
                return "no step lowers the loss"
            # Nielsen's rule: the better the model foretold the gain, the less damping.
            step = trial - point
            foretold = max(0.5 * step @ (damping * step - model.slopes), gain)
            damping *= max(1 / 5, 1 - (2 * gain / foretold - 1) ** 3)
            small_gains = small_gains + 1 if gain < self.tolerance * abs(loss) else 0
            point, loss = trial, reached
            report(point, loss)
            if small_gains == SMALL_GAINS_IN_A_ROW:
                return "converged"
        return ""
