"""A plant's frequency response from the spectra of a record, without a model.

Around each frequency, the transforms of the inputs and of an output are fitted by

    Y(f + d) = [B(d) U(f + d) + noise] / A(d),    A(0) = 1,

with polynomials A and B of low degree, and the response is B(0). This is the local rational
method. At degree 0 it is the H1 estimate S_yu / S_uu, conditioned on the other inputs. The higher
terms follow a corner or a resonance that is narrower than the band, as those of a step test are.
"""

from itertools import pairwise

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.records.stretches import bridged, spacing, stretches

# Bands of 5%, which is about the width of a resonance with a damping ratio of 0.025.
BANDS_PER_DECADE = 50
# Two poles and two zeros in a band: one resonance, or two lags.
DEGREE = 2
# A fit takes this many frequencies for each unknown, so that the rest show the noise.
BINS_PER_UNKNOWN = 3
# The share of the record over which each end is tapered.
TAPER = 0.1
# Below this share of the strongest, what an input has at a frequency may be the taper's leakage.
LEAKAGE = 1e-4
# The same, beside a line of a periodic input.
SIDE_LOBE = 0.05


def fewest_samples(inputs: int) -> int:
    return 2 * (_fewest_bins(inputs) + 1)


def estimate(u: Array, y: Array) -> tuple[Array, Array, Array]:
    """Frequencies in cycles per sample, the response and the coherence, from (channels, samples)."""
    samples, taper = u.shape[1], _taper(u)
    spectra = _spectra(u, taper)
    scales = np.sqrt((np.abs(spectra) ** 2).mean(axis=1, keepdims=True))
    centres, windows = _bands((np.abs(spectra / scales) ** 2).sum(axis=0), len(u))
    response = np.full((len(y), len(u), len(centres)), np.nan, complex)
    coherence = np.zeros((len(y), len(centres)))
    frequencies = np.fft.rfftfreq(samples)
    for row, output in enumerate(y):
        apart = spacing(output)
        # Straight lines between sparse measurements are a filter, whose gain is taken out.
        effect = _output_spectrum(bridged(output), u, taper)
        effect /= (np.sinc(np.minimum(frequencies * apart, 0.5)) / np.sinc(frequencies)) ** 2
        # A dead time turns the phase within a band, so the fit is made without it.
        lags = np.array([_lag(cause, effect, samples) for cause in spectra])
        gapped = np.array([_with_gaps(x, output, lag) for x, lag in zip(u, lags, strict=True)])
        turns = np.exp(-2j * np.pi * frequencies * lags[:, None]) / scales
        causes = _spectra(gapped, taper) * turns
        for column in np.flatnonzero(2 * centres * apart <= samples):
            centre, window = centres[column], np.arange(*windows[column])
            gains, coherence[row, column] = _fit(causes[:, window], effect[window], window - centre)
            response[row, :, column] = gains * turns[:, centre]
    return frequencies[centres], response, coherence


def _fewest_bins(inputs: int) -> int:
    return BINS_PER_UNKNOWN * ((DEGREE + 1) * inputs + DEGREE)


def _taper(u: Array) -> Array:
    """A Tukey window, whose slopes stop short of a step near either end."""
    energy = np.diff(u, prepend=u[:, :1]) ** 2
    shares = np.cumsum(energy, axis=1) / energy.sum(axis=1, keepdims=True)
    samples, window = u.shape[1], np.ones(u.shape[1])
    for side, quiet in ((window, shares < TAPER), (window[::-1], shares > 1 - TAPER)):
        length = min(quiet.all(axis=0).sum(), int(TAPER * samples))
        side[:length] = np.sin(np.pi / 2 * (np.arange(length) + 0.5) / max(length, 1)) ** 2
    return window


def _spectra(signals: Array, taper: Array) -> Array:
    """Transforms of the changes, which have no offset and in which a step ends where it began."""
    return np.fft.rfft(taper * np.diff(signals, prepend=signals[..., :1]))


def _output_spectrum(output: Array, u: Array, taper: Array) -> Array:
    """A step test of an integrator ends on a ramp, which is taken to go on."""
    energy = np.cumsum(np.diff(u, prepend=u[:, :1]) ** 2, axis=1)
    last_move = (energy < (1 - TAPER) * energy[:, -1:]).any(axis=0).sum()
    early, late = np.array_split(np.diff(output[last_move:]), 2)
    # A lag that has run for two time constants has lost more than half its slope.
    if 2 * last_move > len(output) or abs(late.sum() - early.sum()) >= abs(early.sum()) / 2:
        return _spectra(output, taper)
    difference = 1 - np.exp(-2j * np.pi * np.fft.rfftfreq(len(output))[1:])
    return np.append(0, _spectra(np.diff(output, prepend=output[0]), taper)[1:] / difference)


def _bands(power: Array, inputs: int) -> tuple[Indices, Indices]:
    """The strongest bin of each band that the inputs excite, and the bins [start, stop) to fit."""
    bins = len(power)
    edges = np.geomspace(1, bins, int(BANDS_PER_DECADE * np.log10(bins)) + 1)
    edges = np.unique(edges.round().astype(np.int64))
    # Taking changes weakens the low frequencies of a white input, which excites them no less.
    level = np.append(0, power[1:] / np.arange(1, bins) ** 2)
    strong = (power > LEAKAGE * power.max()) | (level > np.sqrt(LEAKAGE) * level.max())
    centres, windows = [], []
    for low, high in pairwise(edges):
        centre, width = low + power[low:high].argmax(), max(high - low, _fewest_bins(inputs))
        start = np.clip(centre - width // 2, 1, bins - width)
        around = slice(start, start + width)
        if strong[centre] and any(x[centre] > SIDE_LOBE * x[around].max() for x in (power, level)):
            centres.append(centre)
            windows.append((start, start + width))
    return np.array(centres), np.array(windows)


def _lag(cause: Array, effect: Array, samples: int) -> int:
    """The shift that makes the phase of the cross spectrum most alike in neighbouring bins."""
    # Power is ignored, and the few low frequencies get more say than the many noisy high ones.
    phases = np.sign(effect * cause.conj())[1:] / np.arange(1, len(effect)) ** 0.25
    steps = np.arange(1, min(2 * _fewest_bins(1), len(phases)))
    likeness = [np.vdot(phases[:-step], phases[step:]) for step in steps]
    return int(np.fft.irfft([0, *likeness], samples)[: samples // 2].argmax())


def _with_gaps(signal: Array, output: Array, lag: int) -> Array:
    """An input with straight lines where it caused the output's gaps, so that both lose alike."""
    gapped, gaps = signal.copy(), stretches(np.isnan(output))
    for start, stop in np.maximum(gaps[np.diff(gaps)[:, 0] >= spacing(output)] - lag, 0):
        gapped[start:stop] = np.nan
    return bridged(gapped)


def _fit(causes: Array, effect: Array, offsets: Indices) -> tuple[Array, float]:
    """B(0) for each input, and the share of the output's power that the inputs explain."""
    powers = (offsets / np.abs(offsets).max()) ** np.arange(DEGREE + 1)[:, None]
    size = np.linalg.norm(effect)
    if not size:
        return np.zeros(len(causes)), 0
    norm = np.linalg.norm(causes) or 1
    driven, effect = (powers[:, None] * causes / norm).reshape(-1, len(offsets)), effect / size
    fits = []
    for degree in range(DEGREE + 1):
        numerator = driven[: (degree + 1) * len(causes)]
        regressors = np.vstack([numerator, -powers[1 : degree + 1] * effect])
        solution = np.linalg.lstsq(regressors.T, effect)[0]
        b, a = np.split(solution, [len(numerator)])
        residual = effect - b @ numerator / (1 + a @ powers[1 : degree + 1])
        # The share that is left, corrected for what the unknowns fit of the noise.
        left = np.linalg.norm(residual) ** 2 * len(effect) / (len(effect) - len(solution))
        fits.append((left * len(effect) ** (len(solution) / len(effect)), left, b[: len(causes)]))
    # The degree is chosen by the Bayesian information criterion.
    _, left, gains = min(fits, key=lambda fit: fit[0])
    return gains * size / norm, max(1 - left, 0)
