"""SciPy's limited-memory BFGS with bounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import Array, count
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.optimizer import Optimizer, Report


@dataclass(frozen=True)
class LBFGS(Optimizer):
    """Quasi-Newton steps from the last `memory` gradients. With BPTT, the choice for large nets."""

    memory: int = 30
    searches = True

    def __post_init__(self) -> None:
        count(self.memory, "memory")

    def minimize(self, objective: Objective, iterations: int, report: Report) -> str:
        from scipy.optimize import Bounds, minimize

        first = abs(objective.value(objective.start)) or 1.0
        done = 0

        def evaluate(point: Array) -> tuple[float, Array]:
            # The logarithm tames the cliffs that an unstable trial meets, and the line search
            # cannot back away from infinity.
            loss, slopes = objective.gradient(point)
            ratio = min(loss / first, 1e30)
            return (ratio, slopes / first) if ratio <= 1 else (1 + np.log(ratio), slopes / loss)

        def after_iteration(intermediate_result: Any) -> None:
            nonlocal done
            done += 1
            report(intermediate_result.x.copy(), intermediate_result.fun * first)

        options = {
            "maxiter": iterations,
            "maxfun": 50 * iterations,
            "maxcor": self.memory,
            "maxls": 40,
        }
        minimize(
            evaluate,
            objective.start,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(objective.lower, objective.upper),
            callback=after_iteration,
            options=options | {"ftol": 0, "gtol": 0},
        )
        return "no step lowers the loss" if done < iterations else ""
