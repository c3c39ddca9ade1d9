"""A delay that is given with a diagram is obeyed."""

import numpy as np
import pytest

import nncontrol as nc

U = nc.random_steps(400, (-1, 1), hold=(1, 8))
GUESS = {"a": nc.Parameter(0.5, 0.01, 1), "b": 0.2}
LAG = nc.Discrete(lambda x, u, p: p.a * x + p.b * u, states=1, parameters=GUESS)
# Each diagram, and the samples that it takes by itself.
BOXES = {
    "discrete": (LAG, 1),
    "continuous": (nc.Continuous(lambda x, u, p: p.b * u - p.a * x, states=1, parameters=GUESS), 1),
    "static": (nc.Static(lambda u, p: p.a * u + p.b * u**2, parameters=GUESS), 0),
    "with dead time": (nc.series(nc.Delay(2), LAG), 3),
}


def first_effect(model, channel=0):
    step = np.zeros((model.ninputs, 12))
    rest = model(step)
    step[channel] = 1
    return np.flatnonzero(model(step) != rest)[0]


@pytest.mark.parametrize(("box", "own"), BOXES.values(), ids=BOXES)
def test_a_grey_box_is_fitted_behind_its_delay(box, own, tmp_path):
    late = nc.Record(nc.Delay(6 - own)(U))
    y = box.with_parameters([0.8, 0.4]).simulate(late).outputs
    record = nc.Record(U, y + 0.003 * np.random.default_rng(0).normal(size=len(U)))
    result = nc.identify(record, nc.GreyBox(box, None), delay=6, effort=0.1)
    np.testing.assert_allclose([x for x, _ in result.estimates.values()], [0.8, 0.4], atol=0.005)
    np.testing.assert_allclose(result.diagram.simulate(late).outputs[50:], y[50:], atol=0.01)
    nc.save(result.model, tmp_path / "model.nnc")
    for model in (result.model, nc.load(tmp_path / "model.nnc")):
        assert first_effect(model) == result.delay[0] == 6
        assert nc.validate(model, record).fit > 97


def test_each_input_has_its_own_delay():
    box = nc.Discrete(
        lambda x, u, p: p.a * x + p.b * u[0] - u[1], states=1, inputs=2, parameters=GUESS
    )
    other = nc.random_steps(400, (-1, 1), hold=(1, 8), seed=1)
    y = box.with_parameters([0.8, 0.4])([nc.Delay(3)(U), other])
    result = nc.identify(nc.Record([U, other], y), box, delay=[4, 1], effort=0.1)
    assert [first_effect(result.model, i) for i in (0, 1)] == [4, 1]
    assert result.estimates["b"][0] == pytest.approx(0.4, abs=1e-4)


def test_a_network_with_a_direct_path_waits_for_the_whole_delay():
    record = nc.Record(U, np.tanh(nc.Delay(4)(U)))
    model = nc.identify(record, nc.TLFN(1, 1, nc.TapLine(1), 2), delay=4, effort=0.1).model
    assert first_effect(model) == 4
    assert nc.validate(model, record).fit > 99


def test_a_delay_that_cannot_be_obeyed_is_refused():
    record = nc.Record(U, LAG(U))
    for box, delay in ((LAG, 0), (BOXES["with dead time"][0], 2)):
        with pytest.raises(ValueError, match="samples to reach its output"):
            nc.identify(record, box, delay=delay)
    with pytest.raises(ValueError, match="no input"):
        nc.identify(nc.Record(None, LAG(U)), delay=3)
