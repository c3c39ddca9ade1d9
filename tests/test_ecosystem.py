import casadi
import control as ct
import numpy as np
import pytest
from experiments import DT, TARGET, controller, model, plant

import nncontrol as nc


def test_a_controller_and_a_plant_work_in_interconnect():
    r = np.repeat([0, 1, -0.5], 20)
    loop = ct.interconnect(
        [nc.to_control(controller()), nc.to_control(plant())], inputs="y_ref", outputs="y"
    )
    run = ct.input_output_response(loop, DT * np.arange(60), r)
    np.testing.assert_allclose(run.y, nc.closed_loop(plant(), controller(), r).y, atol=1e-9)


@pytest.mark.parametrize("point", [{"u": 0.5}, {"y": 2 * np.tanh(0.5)}])
def test_linearisation(point):
    slope = 2 / np.cosh(0.5) ** 2
    exact = nc.linearize(plant(), **point)
    assert (exact.dt, exact.poles()[0], exact.dcgain()) == pytest.approx((DT, 0.8, slope), rel=1e-4)
    assert nc.linearize(model(), **point).dcgain() == pytest.approx(slope, rel=0.05)
    with pytest.raises(ValueError, match="no rest point"):
        nc.linearize(plant(), y=3)


@pytest.mark.parametrize(
    "system",
    [ct.tf(0.05, [1, -1.5, 0.55, 0], DT), ct.tf(0.4, [1, -0.8], DT)],
    ids=["slow oscillation", "at the Nyquist frequency"],
)
def test_the_gain_margin_is_where_the_loop_begins_to_oscillate(system):
    made = nc.design_controller(system, TARGET, (-50, 50), design=nc.PID())
    found = nc.margins(made)
    assert found["phase margin"].min() > 10
    swings = []
    for share in (0.9, 1.1):
        scenario = nc.Scenario(gain=share * found["gain margin"].median(), load=0.1)
        swings.append(
            np.ptp(nc.closed_loop(system, made, np.zeros(1500), scenario=scenario).y[0, -100:])
        )
    assert swings[0] < 1e-3 < 0.1 < swings[1]


def test_a_model_inside_opti():
    step, opti = nc.to_casadi(model()), casadi.Opti()
    u, x = opti.variable(), model().x0
    for _ in range(10):
        x, y = step(x, u)
    opti.minimize((y - 1) ** 2)
    opti.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    assert model()(np.full(10, opti.solve().value(u)))[-1] == pytest.approx(1, abs=1e-6)


def test_margins_are_those_of_the_pids_transfer_function(monkeypatch):
    system, z = ct.tf(1, [480, 68, 1]).sample(1), ct.tf([1, 0], 1, 1)
    with monkeypatch.context() as settings:
        settings.setitem(ct.config.defaults, "control.default_dt", 1)
        settings.setitem(ct.config.defaults, "control.squeeze_frequency_response", False)
        made = nc.design_controller(system, ct.tf(1, [15, 1], 0), (0, 100), design=nc.PID())
        found = nc.margins(made).iloc[0]
    p, (inputs, outputs) = made.diagram.weights, made.model.scalings
    gain = (p["loop_gain"] * p["decoupler"] * inputs.spread / outputs.spread).item()
    integral, derivative, a = (float(p[name]) for name in ("integral", "derivative", "smoothing"))
    pid = gain * (1 + integral * z / (z - 1) + derivative * a * (z - 1) / (z - 1 + a))
    expected = ct.stability_margins(pid * system, method="frd")
    assert [found["gain margin"], found["phase margin"]] == pytest.approx(expected[:2], rel=0.01)
    with pytest.raises(TypeError, match="design_controller"):
        nc.margins(made.model)
