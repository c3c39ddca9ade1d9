import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nncontrol as nc

U = np.arange(1000.0)


@pytest.mark.parametrize(
    "u", [U, U[None], U.tolist(), pd.Series(U), U[:, None], U.astype(np.int16), pd.DataFrame(U)]
)
def test_every_layout_of_one_channel_gives_the_same_record(u):
    record = nc.Record(u, u)
    assert record.u.dtype == record.y.dtype == float
    np.testing.assert_array_equal([record.u, record.y], [[U], [U]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((1000, 2)), U), "transpose"),
        ((U, U[:999]), "1000 samples but y has 999"),
        ((np.where(U == 7, np.nan, U), U), "nan at sample 7"),
        ((np.where(U == 7, np.inf, U), U), "inf at sample 7"),
        ((U, U + 1j), "real numbers"),
        ((U, U, 0), "dt must be one positive number"),
        (([], []), "shape"),
    ],
)
def test_bad_signals_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nc.Record(*arguments)


def test_a_stretch_keeps_names_and_shows_itself():
    record = nc.Record([U, -U], np.ma.masked_equal(U, 6), 0.5, inputs=["a", "b"], outputs="c$")[5:9]
    assert repr(record) == "Record of 4 samples, dt 0.5: a, b -> c$ (1 missing)"
    assert [axes.get_ylabel() for axes in record.plot().axes] == ["c$", "a", "b"]


@given(st.integers(50, 400), st.integers(0, 100))
def test_excitation_has_its_length_and_stays_within_limits(samples, seed):
    for signal in (
        nc.prbs(samples, (2, 5), hold=3, seed=seed),
        nc.random_steps(samples, (2, 5), seed=seed),
        nc.multisine(samples, (2, 5), band=(0.05, 0.2), seed=seed),
        nc.chirp(samples, (2, 5), band=(0.01, 0.2)),
        nc.filtered_noise(samples, (2, 5), band=(0, 0.1), seed=seed),
    ):
        assert signal.shape == (samples,)
        assert 2 <= signal.min() < signal.max() <= 5


def test_excitation_has_its_spectrum():
    np.testing.assert_allclose(abs(np.fft.fft(nc.prbs(255)))[1:], 16)
    lines = abs(np.fft.rfft(nc.multisine(200, band=(1, 2), dt=0.1)))
    np.testing.assert_allclose(
        lines[1:], lines[20] * np.isin(range(1, 101), range(20, 41)), atol=1e-9
    )
    for signal in (nc.chirp(4000, band=(0.1, 0.2)), nc.filtered_noise(4000, band=(0.1, 0.2))):
        power = abs(np.fft.rfft(signal - signal.mean())) ** 2
        assert power[280:1100].sum() > 0.95 * power.sum()
