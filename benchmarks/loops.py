"""The speed of closed loops beside python-control, and of one step beside do-mpc, on one core."""

import timing

timing.use_one_core()

import warnings

import control as ct
import numpy as np

import nncontrol as nc
import plants
from nncontrol.backends.casadi import casadi_function

SAMPLES, DT = 10_000, 0.2


def update(t, x, u, params):
    speed = x[1] + DT * (u[0] - x[1] - x[0] - x[0] ** 3)
    return np.array([x[0] + DT * speed, speed])


def python_control_loop(plant: ct.NonlinearIOSystem, r: np.ndarray):
    pi = ct.ss(1, DT, 0.8, 0.5, DT, inputs="e", outputs="u")
    loop = ct.interconnect(
        [plant, pi, ct.summing_junction(["r", "-y"], "e")], inputs="r", outputs="y"
    )
    return lambda: ct.input_output_response(loop, DT * np.arange(len(r)), r)


def do_mpc_step(model: nc.Model):
    """Horizon 15 on the same member of the model that our controller uses."""
    with warnings.catch_warnings(action="ignore"):
        import do_mpc

    member, system = model.members[0], do_mpc.model.Model("discrete")
    x, u = system.set_variable("_x", "x", (member.nstates, 1)), system.set_variable("_u", "u")
    following, y = casadi_function(member.structure.graph)(
        x, u, *(w.ravel() for w in member.weights.values())
    )
    system.set_rhs("x", following)
    system.set_expression("miss", (y - 0.5) ** 2)
    system.setup()
    mpc = do_mpc.controller.MPC(system)
    mpc.settings.n_horizon, mpc.settings.t_step = 15, DT
    mpc.settings.supress_ipopt_output()
    mpc.set_objective(mterm=0 * system.x["x"][0], lterm=system.aux["miss"])
    mpc.set_rterm(u=0.01)
    mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = -1.7, 1.7
    mpc.setup()
    mpc.x0 = member.x0
    mpc.set_initial_guess()
    return lambda: mpc.make_step(member.x0.reshape(-1, 1))


def main() -> None:
    spring = plants.spring()
    plant = ct.nlsys(update, lambda t, x, u, p: x[0], states=2, inputs="u", outputs="y", dt=DT)
    u = spring.experiment(2000).u
    model = nc.identify(nc.Record(u, nc.as_diagram(plant)(u), DT), nc.NeuralStateSpace(2, 8)).model
    controller = nc.design_controller(model, spring.reference_model)
    r = nc.random_steps(SAMPLES, hold=60)
    ours, theirs = timing.fastest(
        [lambda: nc.closed_loop(plant, controller, r), python_control_loop(plant, r)]
    )
    print(
        f"closed_loop: {1e3 * ours:.1f} ms, python-control {1e3 * theirs:.0f} ms: {theirs / ours:.0f}x"
    )

    solve, y = do_mpc_step(model), nc.closed_loop(plant, controller, r).y[0]
    steps = [timing.once(lambda k=k: controller.step(r[k], y[k])) for k in range(SAMPLES)]
    peer = np.median([timing.once(solve) for _ in range(100)])
    median, rare, worst = 1e6 * np.percentile(steps, [50, 99.9, 100])
    print(
        f"step: median {median:.1f} us, 99.9% within {rare:.0f}, worst {worst:.0f}; "
        f"do-mpc {1e6 * peer:.0f} us: {1e6 * peer / median:.0f}x"
    )


if __name__ == "__main__":
    main()
