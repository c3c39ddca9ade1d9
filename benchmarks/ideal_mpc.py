"""An offset-free nonlinear MPC that is given the plant's true nominal equations."""

import casadi
import control as ct
import numpy as np

import nncontrol as nc
import plants
from nncontrol.backends.casadi import casadi_function

HORIZON = 20


class IdealMPC:
    """Single shooting by Gauss-Newton steps within the limits, and an extended Kalman filter."""

    def __init__(self, plant: plants.Plant, r: np.ndarray, scenario: nc.Scenario) -> None:
        diagram = (
            plant.diagram.discretize(plant.dt, 2) if plant.diagram.is_continuous else plant.diagram
        )
        self.plant, self.r, self.x0, n, m = plant, r, diagram.x0, diagram.nstates, diagram.ninputs
        self.upsets = scenario.drawn(np.arange(r.shape[1], dtype=float), m, m, 0, 0)[1]
        self.noise = np.ravel(scenario.noise) ** 2
        step, weights = (
            casadi_function(diagram.structure.graph),
            [w.ravel() for w in diagram.weights.values()],
        )
        z, u, plan = (
            casadi.SX.sym("z", n + m),
            casadi.SX.sym("u", m),
            casadi.SX.sym("plan", m, HORIZON),
        )
        x, y = step(z[:n], u + z[n:], *weights)
        following = casadi.vertcat(x, z[n:])
        self.model = casadi.Function(
            "model", [z, u], [following, y, casadi.jacobian(following, z), casadi.jacobian(y, z)]
        )
        at, outputs = z, []
        for k in range(HORIZON):
            at = self.model(at, plan[:, k])[0]
            outputs.append(self.model(at, plan[:, k])[1])
        predicted = casadi.vertcat(*outputs)
        self.predict = casadi.Function("predict", [z, casadi.vec(plan)], [predicted])
        self.slopes = casadi.Function(
            "slopes", [z, casadi.vec(plan)], [casadi.jacobian(predicted, casadi.vec(plan))]
        )
        self.moves = np.eye(m * HORIZON) - np.eye(m * HORIZON, k=-m)
        # The settings are relative to the effect of a step in the input, a little after it.
        self.first = np.full(m, plant.limits[0] + 0.6 * np.ptp(plant.limits))
        effects = self.slopes(np.append(self.x0, np.zeros(m)), np.tile(self.first, HORIZON)).full()
        self.effect = abs(effects[m * int(0.7 / (1 - max(plant.poles)) ** 0.8)].sum())

    def run(self, penalty: float, drift: float) -> tuple[np.ndarray, np.ndarray]:
        n, m, target = len(self.x0), len(self.first), ct.ss(self.plant.reference_model)
        powers = np.array([np.linalg.matrix_power(target.A, k + 1) for k in range(HORIZON)])
        rest = np.linalg.solve(np.eye(len(target.A)) - target.A, target.B)
        x, z, plan, state = (
            self.x0,
            np.append(self.x0, np.zeros(m)),
            np.tile(self.first, HORIZON),
            rest * self.r[:, 0],
        )
        process = np.diag(
            [1e-3 * self.noise.mean()] * n + [drift * self.noise.mean() / self.effect**2] * m
        )
        covariance, rows = 10 * process, []
        for r, noise, gain, load in zip(
            self.r.T, self.upsets.noise, self.upsets.gain, self.upsets.load, strict=True
        ):
            y = self.model(np.append(x, np.zeros(m)), plan[:m])[1].full()[:, 0]
            _, expected, _, c = (v.full() for v in self.model(z, plan[:m]))
            kalman = np.linalg.solve(c @ covariance @ c.T + np.diag(self.noise), c @ covariance).T
            z, covariance = (
                z + kalman @ (y + noise - expected[:, 0]),
                covariance - kalman @ c @ covariance,
            )
            wanted = (r + target.C @ powers @ (state - rest * r)).ravel()
            plan = self._planned(z, plan, wanted, np.sqrt(penalty) * self.effect * 0.3)
            rows.append([y, plan[:m]])
            following, _, a, _ = (v.full() for v in self.model(z, plan[:m]))
            z, covariance = following[:, 0], a @ (covariance + covariance.T) / 2 @ a.T + process
            x = self.model(np.append(x, load), gain * plan[:m])[0].full()[:n, 0]
            state = target.A @ state + target.B * r
        return tuple(np.transpose(rows, (1, 2, 0)))

    def _planned(
        self, z: np.ndarray, plan: np.ndarray, wanted: np.ndarray, weight: float
    ) -> np.ndarray:
        from scipy.optimize import lsq_linear

        m, (low, high) = len(self.first), self.plant.limits
        last, plan = np.pad(plan[:m], (0, len(plan) - m)), np.append(plan[m:], plan[-m:])

        def residuals(u: np.ndarray) -> np.ndarray:
            return np.append(
                self.predict(z, u).full()[:, 0] - wanted, weight * (self.moves @ u - last)
            )

        for _ in range(4):
            now, slopes = (
                residuals(plan),
                np.vstack([self.slopes(z, plan).full(), weight * self.moves]),
            )
            if not np.isfinite(slopes).all():
                break
            step = lsq_linear(slopes, -now, (low - plan, high - plan), "bvls").x
            share = next(
                (
                    s
                    for s in (1, 0.4, 0.1, 0.02)
                    if np.sum(residuals(plan + s * step) ** 2) < now @ now
                ),
                0,
            )
            plan = np.clip(plan + share * step, low, high)
            if share * abs(step[:m]).max() < 3e-3 * (high - low):
                break
        return plan
