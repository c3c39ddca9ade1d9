"""Starting points for a pair: every dead time at once, against a logarithmic grid of lags.

Each is scored by least squares on the innovations, together with a first-order change of all else
in the model. With the disturbance model among that, the score holds under feedback too.
"""

from dataclasses import replace

import numpy as np

from nncontrol.arrays import Array
from nncontrol.identification.diagnostics import orthonormal
from nncontrol.identification.prediction_error import Estimate, Likelihood
from nncontrol.identification.process.pairs import Pair
from nncontrol.identification.process.regression import ProcessRegression
from nncontrol.models.arma import polynomial

# From one lag of the grid to the next. Levenberg-Marquardt closes such a gap in a few steps.
LAG_RATIO = 2.5


def scan(estimate: Estimate[ProcessRegression], input: int, forms: list[Pair]) -> list[Pair]:
    """Each form at its best gain and dead time as a further pair, the best of them first."""
    from scipy.fft import irfft, next_fast_len, rfft

    dynamics, likelihood = estimate.dynamics, Likelihood(estimate)
    least, most = dynamics.dead_times[:, input].astype(int)
    regressors = np.vstack([columns for _, _, columns in likelihood.regressors(likelihood.start)])
    basis = orthonormal(regressors[:, :-1])
    target = regressors[:, -1] - basis @ (basis.T @ regressors[:, -1])
    # Each span gets room before it for the longest dead time, filled as at its first sample.
    rows = np.concatenate(
        [np.arange(a, b) + most * (i + 1) for i, (a, b) in enumerate(dynamics.spans)]
    )
    length = next_fast_len(int(rows[-1]) + 1, real=True)
    spread = np.zeros((basis.shape[1] + 2, length))
    spread[:, rows] = [target, likelihood.seen[:, 0], *basis.T]
    spectra = rfft(spread)

    def correlations(of: Array, signal: Array) -> Array:
        return irfft(of * rfft(signal, length).conj(), length)[..., least : most + 1]

    found, size = [], np.sqrt(estimate.variances[0])
    for form in forms:
        signal = _whitened_response(estimate, replace(form, input=input), most) / size
        along, _, *within = correlations(spectra, signal)
        energy = correlations(spectra[1], signal**2)
        # What the other regressors explain to within rounding has no score.
        novel = energy - np.square(within).sum(axis=0) + 1e-9 * energy.max() + 1e-300
        best = int(np.argmax(score := along**2 / novel))
        gain = -along[best] / novel[best]
        found.append((score[best], replace(form, input=input, gain=gain, dead_time=least + best)))
    return [pair for _, pair in sorted(found, key=lambda scored: -scored[0])]


def lag_grid(samples: int) -> list[float]:
    return (0.5 * LAG_RATIO ** np.arange(np.log(2 * samples) / np.log(LAG_RATIO))).tolist()


def _whitened_response(estimate: Estimate[ProcessRegression], form: Pair, room: int) -> Array:
    """From rest at unit gain, through the stationary D(q) / C(q), with `room` before each span."""
    from scipy.linalg.lapack import dtbtrs

    alone = replace(estimate.dynamics, pairs=(form,), offset=0.0, states=None, _responses={})
    d, c = map(polynomial, estimate.ratios[0])
    pieces = []
    for span in range(len(alone.spans)):
        y = alone.run(span)
        moved = np.convolve(y - y[0], d)[: len(y)]
        filtered = dtbtrs(np.tile(c, (len(y), 1)).T, moved, uplo="L")[0]
        pieces.append(np.pad(filtered, (room, 0)) + y[0] * d.sum() / c.sum())
    return np.concatenate(pieces)
