"""Named vector ports and named states."""

import numpy as np
import pytest

import nncontrol as nc


def rls_step(x, u, p):
    gain = x.P @ u.phi / (p.forgetting + u.phi @ x.P @ u.phi)
    error = u.y - u.phi @ x.theta + u.d.sum()
    P = (x.P - np.outer(gain, u.phi @ x.P)) / p.forgetting
    following = {"P": P, "theta": x.theta + gain * error, "k": x.k + 1}
    return following, {"theta": x.theta, "error": error, "none": u.d}


def rls(step=rls_step, **options):
    shapes = {"inputs": {"phi": 2, "d": 0, "y": ()}, "states": {"theta": 2, "P": (2, 2), "k": ()}}
    options = shapes | {"x0": {"P": 100 * np.eye(2)}} | options
    return nc.Equations("rls", step, parameters={"forgetting": 1.0}, **options)


def test_named_equations_give_the_regularised_least_squares_solution(tmp_path):
    u = np.random.default_rng(0).normal(size=(3, 30))
    phi, y = u[:2, :-1], u[2, :-1]
    expected = np.linalg.solve(phi @ phi.T + np.eye(2) / 100, phi @ y)
    nc.save(rls(), tmp_path / "rls.nnc")
    for block in rls(), nc.load(tmp_path / "rls.nnc"):
        np.testing.assert_allclose(block(u)[:2, -1], expected, rtol=1e-9)
        np.testing.assert_array_equal(block.layout.unpack(block.x0)["P"], 100 * np.eye(2))


def test_ports_are_renamed_whole_and_wired_by_name():
    block = rls().renamed(phi="v", theta="w", d="load")
    assert block.input_ports == {"v": [0, 1], "y": [2], "load": []}
    assert block.output_ports == {"w": [0, 1], "error": [2], "none": []}
    total = nc.Gain([[1, 1]]).renamed(u="w", y="total")
    both = nc.connect([total, block], inputs=["y", "load", "v"], outputs=["total", "none"])
    assert both.input_ports == {"y": [0], "v": [1, 2], "load": []}
    u = np.random.default_rng(1).normal(size=(3, 9))
    np.testing.assert_allclose(both(u[[2, 0, 1]])[0], block(u)[:2].sum(axis=0))
    with pytest.raises(ValueError, match="no port 'phi'"):
        block.renamed(phi="x")


def two_faced(x, u, p):
    return dict(x), {"y": u.phi * (2 if isinstance(u.phi, np.ndarray) else 1)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": two_faced}, "on plain arrays"),
        ({"step": lambda x, u, p: (dict(x), {"y": u.r})}, "an input 'r'"),
        ({"step": lambda x, u, p: (dict(x), u.phi)}, "two dictionaries"),
        ({"step": lambda x, u, p: ({"P": x.P}, {})}, "the states are"),
        ({"step": lambda x, u, p: (x | {"P": x.theta}, {})}, "'P' has shape"),
        ({"x0": {"Q": 1}}, "x0 names 'Q'"),
    ],
)
def test_mistakes_in_named_equations_are_named(options, message):
    with pytest.raises((ValueError, nc.TraceError), match=message):
        rls(**options)
