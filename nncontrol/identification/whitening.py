"""The innovations of an ARMA disturbance, from its Kalman filter.

The filter starts from the stationary covariance and skips what is missing, so the likelihood is
exact with gaps and with sparse samples (Jones, 1980).
"""

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.graph.symbols import symbol
from nncontrol.kalman import kalman_update
from nncontrol.models.arma import HIGHEST_ORDER, realisation

SIZE = HIGHEST_ORDER + 1


@compiled
def _filter(columns: int) -> Loop:
    """All columns are missing together, so that they share one gain."""
    transition, output = symbol(SIZE, SIZE), symbol(SIZE)
    estimates, covariance = symbol(SIZE, columns), symbol(SIZE, SIZE)
    signals, seen = symbol(columns), symbol(1)
    errors = np.where(seen, output @ estimates - signals, 0)
    change, corrected, variance = kalman_update(
        covariance, (seen * output)[None], 1 - seen, errors[:, None]
    )
    following = transition @ corrected @ transition.T + np.diag(np.arange(SIZE) == 0)
    return Loop(
        fixed={"transition": transition, "output": output},
        read={"signals": signals, "seen": seen},
        carried={
            "estimates": (estimates, transition @ (estimates + change.T)),
            "covariance": (covariance, following),
        },
        written={"whitened": -errors / np.sqrt(variance[0]), "variance": variance},
        unroll=columns == 1,
    )


class Whitener:
    """Filters columns of signals, piece after piece of one record or over whole `spans`."""

    def __init__(self, ratios: Array) -> None:
        self.is_white = not ratios.size
        transition, output, covariance = realisation(ratios)
        self._given = {"transition": transition, "output": output}
        self._carried = {"estimates": np.zeros(()), "covariance": covariance.ravel()}

    def __call__(
        self, signals: Array, seen: Array, spans: Indices | None = None
    ) -> tuple[Array, Array]:
        """The innovations over their standard deviations, which are zero where nothing is `seen`,
        and their variances over that of e."""
        rows, columns = signals.shape
        if self.is_white:
            return np.where(seen[:, None], signals, 0), np.ones(rows)
        # Few widths are compiled, since that takes longer than most fits.
        width = 1 if columns == 1 else 16 if columns <= 16 else 1 << (columns - 1).bit_length()
        if width > columns:
            signals = np.hstack([signals, np.zeros((rows, width - columns))])
        table = [0, rows] if spans is None else spans
        run = _filter(width)(table, signals=signals, seen=seen, **self._given, **self._carried)
        if spans is None:
            self._carried = {name: run[name] for name in self._carried}
        return run["whitened"][:, :columns], run["variance"][:, 0]


def innovations(errors: Array, ratios: Array, spans: Indices) -> Array:
    """One output's whitened errors, zero where they are NaN, scaled so that the negative log
    likelihood is N/2 log(their sum of squares) plus a constant (Ansley, 1979)."""
    seen = errors == errors
    whitened, variances = Whitener(ratios)(errors[:, None], seen, spans)
    return whitened[:, 0] * np.exp(np.log(variances).sum() / (2 * max(seen.sum(), 1)))
