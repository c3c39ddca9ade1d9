"""Input signals for planning an experiment. Each is a 1-D array that spans `limits`.

Frequencies are in cycles per unit of time, with samples `dt` apart. For several inputs, stack
signals made with different seeds.
"""

import numpy as np

from nncontrol.arrays import Array, check_size, count, generator, interval, positive

Range = tuple[float, float]
MOST_SAMPLES = 50_000_000


def prbs(samples: int, limits: Range = (-1, 1), *, hold: int = 1, seed: int = 0) -> Array:
    """A maximum-length binary sequence, each bit held for `hold` samples. Best for linear plants."""
    bits = -(-_length(samples) // count(hold, "hold"))
    from scipy.signal import max_len_seq

    sequence, _ = max_len_seq(max(2, bits.bit_length()))
    shifted = np.roll(sequence, generator(seed).integers(len(sequence)))
    return _between(np.repeat(shifted[:bits], min(hold, samples))[:samples], limits)


def random_steps(
    samples: int, limits: Range = (-1, 1), *, hold: int | tuple[int, int] = (5, 40), seed: int = 0
) -> Array:
    """Steps to random levels, each held for `hold` samples or a random time in that range.

    The usual choice for a nonlinear plant: make the longest hold about its settling time.
    """
    shortest, longest = hold if isinstance(hold, tuple | list) else (hold, hold)
    steps = -(-_length(samples) // count(shortest, "hold"))
    random = generator(seed)
    holds = random.integers(shortest, count(longest, "the longest hold", shortest) + 1, steps)
    levels = random.uniform(size=steps)
    return _between(levels[np.cumsum(holds).searchsorted(np.arange(samples), "right")], limits)


def multisine(
    samples: int, limits: Range = (-1, 1), *, band: Range, dt: float = 1.0, seed: int = 0
) -> Array:
    """One period of equal sines with random phases, at every frequency of the record in `band`."""
    low, high = _band(band, dt)
    frequencies = np.fft.rfftfreq(_length(samples))
    excited = (frequencies >= low) & (frequencies <= high) & (frequencies > 0)
    if not excited.any():
        raise ValueError(f"no sine in {band} fits in {samples} samples; lengthen the signal")
    phases = generator(seed).uniform(0, 2 * np.pi, len(frequencies))
    return _stretched(np.fft.irfft(excited * np.exp(1j * phases), samples), limits)


def chirp(samples: int, limits: Range = (-1, 1), *, band: Range, dt: float = 1.0) -> Array:
    """A sine whose frequency sweeps `band`: by equal ratios, or by equal steps from zero."""
    low, high = _band(band, dt)
    sweep = (np.geomspace if low else np.linspace)(low, high, _length(samples))
    return _between(0.5 + 0.5 * np.sin(2 * np.pi * (np.cumsum(sweep) - low)), limits)


def filtered_noise(
    samples: int, limits: Range = (-1, 1), *, band: Range, dt: float = 1.0, seed: int = 0
) -> Array:
    """Gaussian noise, shaped to `band` with the gain of fourth-order Butterworth filters."""
    low, high = _band(band, dt)
    noise = generator(seed).normal(size=_length(samples, 2))
    frequencies = np.maximum(np.fft.rfftfreq(samples), 1e-12)
    gain = ((1 + (frequencies / high) ** 8) * (1 + (low / frequencies) ** 8)) ** -0.5
    return _stretched(np.fft.irfft(gain * np.fft.rfft(noise), samples), limits)


def _length(samples: int, least: int = 1) -> int:
    whole = count(samples, "samples", least)
    check_size(whole, "samples", MOST_SAMPLES, "plan several shorter experiments")
    return whole


def _band(band: Range, dt: float) -> Range:
    low, high = np.array(interval(band, "band")) * positive(dt, "dt")
    if not 0 <= low < high <= 0.5 + 1e-12:
        raise ValueError(f"band is {band}; give (low, high) between 0 and 1/(2 dt) = {0.5 / dt:g}")
    return low, high


def _stretched(signal: Array, limits: Range) -> Array:
    return _between((signal - signal.min()) / np.ptp(signal), limits)


def _between(fraction: np.ndarray, limits: Range) -> Array:
    low, high = interval(limits, "limits")
    return np.clip(low + (high - low) * fraction, low, high)
