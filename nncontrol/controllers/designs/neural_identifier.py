"""The neural identifier: a network in front of the model that learns what has changed since.

The model receives v, the actuator's effect with any load, which moves by

    v(k) - v(k-1) = exp(N(u)) (u(k) - u(k-1)) + W (x(k) - x(k-1))

N is a network of radial basis functions, so the actuator's curve can change its slope and its
shape but never its sign. W moves the poles. Both act on changes, so at rest they do nothing, and
new weights give no bump. A Kalman filter estimates x, the load and a bias, and the weights descend
its innovations: the recursive prediction-error method (Ljung).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.blocks.equations import Equations
from nncontrol.blocks.surrogate import surrogate
from nncontrol.controllers.identifier import Identifier
from nncontrol.controllers.law import Memory, Rest
from nncontrol.controllers.task import ControlProblem
from nncontrol.controllers.tuning import hold_time
from nncontrol.diagrams.connections import connect
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.layout import Layout
from nncontrol.diagrams.parameters import Parameter, constant
from nncontrol.diagrams.tracing import Values
from nncontrol.engines.rtrl import RTRL
from nncontrol.graph.symbols import concatenate
from nncontrol.training.learner import Learner
from nncontrol.training.optimizers.extended_kalman import ExtendedKalman

BASIS_FUNCTIONS = 5
# The prior. The log of the gain has this standard deviation, and the weights of the shape and of
# the poles these shares of it. They drift by this share of that variance in one set point's time.
GAIN_DEVIATION, SHAPE_SHARE, POLE_SHARE, DRIFT = 0.22, 0.3, 0.1, 0.3
# The gain stays within this factor of the model's, up or down.
WIDEST_CHANGE = 4.0
# More weights on the poles than this cost more than they can learn.
MOST_POLE_WEIGHTS = 32


class NeuralIdentifier:
    """Its blocks, and their states at rest.

    Attributes:
        network: From the input `at` to the `slope` exp(N), and the matrix `poles`, W.
        learner: From the delayed inputs `late` and the reading to the `estimate`.
        memory: The filter's covariance. It lies outside the learner, which so gives it no gradient.
    """

    def __init__(self, task: ControlProblem, tuning: Mapping[str, Array]) -> None:
        self.task, self.estimator = task, Identifier(task, learns=False)
        n, m, size = task.core.nstates, task.outputs, int(self.estimator.ends[-1])
        shapes = dict.fromkeys(("surprise", "last_error", "noisiness"), m)
        self.carried = Layout.of(shapes | {"covariance": (size, size)}, "the filter's memory")
        self.parameters = {
            k: constant(v) for k, v in {**self.estimator.parameters, **tuning}.items()
        }
        self.network = self._network(n * task.moves <= MOST_POLE_WEIGHTS)
        inputs, outputs = ["late", "y", "seen", "carried"], ["innovation", "estimate", "kept"]
        model = connect(
            [self.network, self._filter()], inputs=inputs, outputs=outputs, name="model"
        )
        variance = GAIN_DEVIATION**2
        self.learner = Learner(
            model,
            RTRL(),
            ExtendedKalman(variance, drift=DRIFT * variance / hold_time(task)),
            target={"innovation": None},
            rate="rate",
            within=np.log(WIDEST_CHANGE),
            correct_state=True,
            name="identifier",
        )
        self.memory = Equations(
            "covariance",
            lambda x, u, p: ({"carried": u.kept}, {"carried": x.carried}),
            inputs={"kept": self.carried.size},
            states={"carried": self.carried.size},
        )

    def _network(self, moves_poles: bool) -> Diagram:
        task, (low, high) = self.task, self.task.usable_range
        centres = np.linspace(low, high, BASIS_FUNCTIONS).T
        width, poles = np.diff(centres)[:, :1], np.zeros((task.moves, task.core.nstates))

        def step(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            basis = np.exp(-0.5 * ((u.at[:, None] - centres) / width) ** 2)
            slope = np.exp(p.gain + np.sum(p.shape * basis, axis=1))
            return {}, {"slope": slope, "poles": p.poles / self.estimator.state_spread}

        parameters = {
            "gain": Parameter(0 * low, scale=1),
            "shape": Parameter(0 * centres, scale=SHAPE_SHARE),
            "poles": Parameter(poles, scale=POLE_SHARE, trainable=moves_poles),
        }
        return Equations("network", step, inputs={"at": task.moves}, parameters=parameters)

    def _filter(self) -> Diagram:
        task, estimator = self.task, self.estimator
        n, m, nu = task.core.nstates, task.outputs, task.moves

        def step(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            b, late = estimator.belief(x.estimate, 0), u.late[task.manipulated]
            learnt = (u.slope - 1) * (late - x.late) + u.poles @ (b.x - x.x)
            found, kept, deviation = estimator.filtered(
                b._replace(load=b.load + learnt), self.carried.unpack(u.carried), u.late, u, p
            )
            estimate = concatenate(estimator.bounded(found, late)[:-1])
            return {"estimate": estimate, "late": late, "x": b.x}, {
                "at": (late + x.late) / 2,
                "innovation": kept["last_error"] / surrogate(deviation, 0),
                "estimate": estimate,
                "kept": self.carried.pack(kept),
            }

        inputs: dict[str, Any] = {"late": task.model.ninputs, "y": m, "seen": m, "slope": nu}
        return Equations(
            "Kalman filter",
            step,
            inputs=inputs | {"poles": (nu, n), "carried": self.carried.size},
            states={"estimate": n + nu + m, "late": nu, "x": n},
            parameters=self.parameters,
        )

    def at_rest(self, rest: Rest) -> Memory:
        start = self.estimator.at_rest(
            rest, Values({k: p.value for k, p in self.parameters.items()})
        )
        own = concatenate([start["estimate"], rest.u, rest.x])
        return {
            "identifier": concatenate([own, self.learner.x0[own.size :]]),
            "covariance": self.carried.pack(start),
        }
