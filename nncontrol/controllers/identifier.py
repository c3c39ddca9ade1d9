"""The online identifier: one Kalman filter for the model's state, the disturbances and a few weights.

The model receives  u + load + weights @ (regressors - pivot),  and a bias is added to its output.
The regressors are u itself, whose weight is a change of the actuator's gain, and for small models
the state, whose weights move the poles. Load and bias are always estimated, and remove any offset.

The weights learn only after the set point has changed. At other times nothing tells them apart
from the load, so the pivot follows the regressors, their term is zero, and they cannot drift.
"""

from typing import Any, NamedTuple

import numpy as np

from nncontrol.blocks.equations import run_inside
from nncontrol.controllers.hunting import Hunting
from nncontrol.controllers.law import Memory, Now, Rest
from nncontrol.controllers.task import ControlProblem
from nncontrol.graph.dual import linearised
from nncontrol.graph.symbols import concatenate
from nncontrol.kalman import kalman_update
from nncontrol.models.dead_time import delay_line

MOST_STATE_WEIGHTS = 6
GAIN_RANGE, LARGEST_WEIGHT = (0.3, 3.0), 1.0
# Bounds, in scaled units, on the load and on the disturbances' variances.
LARGEST_LOAD, LARGEST_VARIANCE = 6.0, 1.0
# The running mean of the normalised errors forgets at this rate, and is a surprise beyond this size.
FORGETTING, SURPRISING = 0.3, 3.0
# The mean square of a prediction error that has lasted too long to be a transient.
UNACCEPTABLE = 0.02

# A sensor is taken to be noisier than in the record while its errors are rougher than this.
ROUGH, NOISE_RATE, NOISIEST = 1.5, 0.02, 1e5
TUNING = {
    "state_drift": 1e-3,
    "load_drift": 1e-2,
    "bias_drift": 1e-3,
    "alarm": 1.0,
    "gain_variance": 0.03,
    "pole_variance": 1e-3,
    "calmest": 1.0,
    "noisiest": 1.0,
}
"""First guesses. Drifts are variances per sample, relative to the sensor's."""


class Belief(NamedTuple):
    x: Any
    load: Any
    bias: Any
    weights: Any
    pivot: Any


class Identifier:
    def __init__(self, task: ControlProblem, learns: bool = True) -> None:
        """Unless it `learns`, it has no weights, and only estimates the state and disturbances."""
        assert task.core.prior is not None
        self.task, self.core, self.hunting = task, task.core, Hunting(task)
        n, nu, m = task.core.nstates, task.moves, task.outputs
        self.moving_poles = learns and n * nu <= MOST_STATE_WEIGHTS
        self.weight_count = nu * learns + n * nu * self.moving_poles
        self.ends = np.cumsum([n, nu, m])
        logged = task.input_range[:, task.manipulated]
        self.known_inputs = logged + 0.05 * np.ptp(logged, axis=0) * [[-1], [1]]
        self.state_covariance = task.core.prior.covariance
        self.state_spread = np.sqrt(np.diag(self.state_covariance))
        self.parameters = {f"model.{name}": value for name, value in task.core.weights.items()}

    def belief(self, estimate: Any, pivot: Any) -> Belief:
        return Belief._make([*np.split(estimate, self.ends), pivot])

    def _regressors(self, x: Any, u: Any) -> Any:
        return np.concatenate([u, x / self.state_spread]) if self.moving_poles else u

    def _learnt(self, weights: Any, change: Any) -> Any:
        nu = self.task.moves
        if not self.weight_count:
            return 0
        by_state = weights[nu:].reshape(nu, -1) @ change[nu:] if self.moving_poles else 0
        return weights[:nu] * change[:nu] + by_state

    def _run(self, b: Belief, x: Any, late: Any, p: Any) -> list[Any]:
        task, u = self.task, late[self.task.manipulated]
        effective = u + b.load + self._learnt(b.weights, self._regressors(x, u) - b.pivot)
        return run_inside(self.core, "model.", p, x, task.merged(effective, late[task.measured]))

    def advance(self, b: Belief, x: Any, late: Any, p: Any) -> Any:
        """The next state under all the model's inputs, as they leave their delay lines."""
        return self._run(b, x, late, p)[0]

    def output(self, b: Belief, x: Any, late: Any, p: Any) -> Any:
        return self._run(b, x, late, p)[1] + b.bias

    def _weight_variances(self, p: Any) -> Any:
        is_gain = np.arange(self.weight_count) < self.task.moves
        return np.where(is_gain, p.gain_variance, p.pole_variance)

    def at_rest(self, rest: Rest, p: Any) -> Memory:
        task, n = self.task, self.core.nstates
        inputs, weights = task.merged(rest.u, rest.measured), np.zeros(self.weight_count)
        b = Belief(rest.x, rest.balance - rest.u, 0, weights, self._regressors(rest.x, rest.u))
        bias = rest.y - self.output(b, rest.x, inputs, p)
        doubts = np.repeat([0, 1e-2, 1e-3, 0], [n, task.moves, task.outputs, self.weight_count])
        of_state = np.pad(self.state_covariance, (0, len(doubts) - n))
        return self.hunting.at_rest(rest.u) | {
            "estimate": np.concatenate([rest.x, b.load, bias, weights]),
            "covariance": np.diag(doubts) + 1e-2 * of_state,
            "pivot": b.pivot,
            "line": np.repeat(inputs, task.lags),
            "surprise": np.zeros(task.outputs),
            "distress": 0.0,
            "last_error": np.zeros(task.outputs),
            "noisiness": np.ones(task.outputs),
        }

    def update(self, memory: Memory, now: Now, p: Any) -> tuple[Belief, Memory, Any]:
        """The belief after this sample's measurement, the new memory, and whether it fell back."""
        task, active = self.task, now.learning * now.stirred
        line, late = delay_line(memory["line"], task.merged(now.u, memory["measured"]), task.lags)
        b = self.belief(memory["estimate"], memory["pivot"])
        here = self._regressors(b.x, late[task.manipulated])
        pivot = np.where(active, b.pivot, here)
        b = b._replace(load=b.load + self._learnt(b.weights, pivot - b.pivot), pivot=pivot)

        found, of_filter, _ = self.filtered(b, memory, late, now, p, memory["calm"], active)
        error, alarm = of_filter["last_error"], self.alarm(memory["surprise"])

        # Weights under which the errors stay large are given up for the design's.
        distress = np.where(now.stirred, 0, 0.98 * memory["distress"] + 0.02 * np.sum(error**2))
        fallen_back = (distress > UNACCEPTABLE) & np.any(b.weights != 0) & now.learning
        taken = np.where(self._believable(found.weights) & active, found.weights, b.weights)
        b = self.bounded(found._replace(weights=np.where(fallen_back, 0, taken)), here)

        remembered = self.hunting.updated(memory, now, alarm > 0, p) | {
            "estimate": concatenate(b[:-1]),
            "pivot": pivot,
            "line": line,
            "distress": distress,
        }
        return b, remembered | of_filter, fallen_back

    def filtered(
        self, b: Belief, memory: Memory, late: Any, now: Any, p: Any, calm: Any = 1, active: Any = 0
    ) -> tuple[Belief, Memory, Any]:
        """One step of the filter on `now.y`, its own new memory, and the innovation's deviation."""
        n, before = self.core.nstates, concatenate(b[:-1])
        drift = self._drift(self.alarm(memory["surprise"]), calm, active, p)
        covariance = self._gated(memory["covariance"], active, p) + drift
        noise = memory["noisiness"] * self.task.noise**2

        def linearised_at(function: Any, estimate: Any) -> tuple[Any, Any]:
            return linearised(lambda e: function(self.belief(e, b.pivot), e[:n], late, p), estimate)

        x, transition = linearised_at(self.advance, before)
        predicted = concatenate([x, before[n:]])
        for _ in range(2):
            covariance = concatenate([transition @ covariance, covariance[n:]]).T
        y, sensitivity = linearised_at(self.output, predicted)
        error = now.seen * (y - now.y)
        change, covariance, spread = kalman_update(
            covariance, now.seen[:, None] * sensitivity, noise, error
        )
        spread = np.sqrt(np.diag(spread))
        remembered = {
            "covariance": covariance,
            "surprise": (1 - FORGETTING) * memory["surprise"] + FORGETTING * error / spread,
            "last_error": error,
            "noisiness": _noisiness(memory, error, spread, now, p),
        }
        return self.belief(predicted + change, b.pivot), remembered, spread

    def _believable(self, weights: Any) -> Any:
        gains, others = 1 + weights[: self.task.moves], weights[self.task.moves :]
        in_range = np.all((gains > GAIN_RANGE[0]) & (gains < GAIN_RANGE[1]))
        return in_range & np.all(abs(others) < LARGEST_WEIGHT)

    def bounded(self, b: Belief, regressors: Any) -> Belief:
        """A load that took the model beyond its data could never be unlearnt there."""
        unloaded = regressors[: self.task.moves] + self._learnt(b.weights, regressors - b.pivot)
        low, high = self.known_inputs - unloaded
        load = np.clip(b.load, -LARGEST_LOAD, LARGEST_LOAD)
        return b._replace(load=np.clip(load, np.minimum(low, 0), np.maximum(high, 0)))

    def _gated(self, covariance: Any, active: Any, p: Any) -> Any:
        """The covariance within its bounds, with the weights cut loose while they do not learn."""
        n, first_weight = self.core.nstates, self.ends[-1]
        bounds = np.concatenate(
            [
                1e2 * self.state_spread**2,
                np.full(first_weight - n, LARGEST_VARIANCE),
                self._weight_variances(p),
            ]
        )
        shrink = np.sqrt(bounds / np.maximum(np.diag(covariance), bounds))
        kept = np.where(active | (np.arange(len(bounds)) < first_weight), shrink, 0)
        # Each new stir begins with the weights as uncertain as they were at first.
        return covariance * np.outer(kept, kept) + np.diag(np.where(kept == 0, bounds, 0))

    def alarm(self, surprise: Any) -> Any:
        """By how much the trend of the errors exceeds what noise would give."""
        trend = np.sum(surprise**2) * (2 - FORGETTING) / FORGETTING
        return np.clip(trend - SURPRISING**2 - self.task.outputs + 1, 0, 100)

    def _drift(self, alarm: Any, calm: Any, active: Any, p: Any) -> Any:
        """Disturbances come in jumps, so their drift is small until there is an alarm."""
        task, n = self.task, self.core.nstates
        level = float(np.mean(task.noise**2)) / calm
        drifts = [
            np.zeros(n),
            p.load_drift * np.ones(task.moves),
            p.bias_drift * np.ones(task.outputs),
        ]
        of_disturbances = level * (1 + p.alarm * alarm) * np.concatenate(drifts)
        diagonal = np.concatenate([of_disturbances, active * 1e-3 * self._weight_variances(p)])
        of_state = np.pad(self.state_covariance, (0, len(diagonal) - n))
        return np.diag(diagonal) + level * p.state_drift * of_state

    def shown(self, b: Belief) -> dict[str, Any]:
        return {"gain": 1 + b.weights[: self.task.moves]}


def _noisiness(memory: Memory, error: Any, spread: Any, now: Now, p: Any) -> Any:
    """The sensor's variance over the record's. Noise makes errors rough, and a disturbance smooth."""
    roughness = np.minimum(((error - memory["last_error"]) / spread) ** 2 / 2, 4 * ROUGH)
    change = NOISE_RATE * now.seen * (roughness - ROUGH)
    return np.clip(memory["noisiness"] * (1 + change), 1, p.noisiest)
