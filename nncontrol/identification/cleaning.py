"""Records without wraps, shutdowns and glitches, and notes that say what was done to them."""

from itertools import product

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.glitches import glitches
from nncontrol.records.angles import on_scale, period_of, unwrapped
from nncontrol.records.channels import Names
from nncontrol.records.shutdowns import running
from nncontrol.records.stretches import stretches

# How many places a note lists.
SHOWN_PLACES = 4
# So many changes do not fall on one grid by chance, and are enough to identify from.
FEWEST_UPDATES = 40


def cleaned(batch: Batch, inputs: Names, outputs: Names) -> tuple[Batch, list[str]]:
    """The batch with angles unwrapped, shutdowns cut out and glitches made NaN, and the notes.

    A shutdown's rows are removed, and its record becomes two spans. `batch` is not changed.
    """
    u, y, angles = batch.u.copy(), batch.y.copy(), []
    for name, signal in zip((*inputs, *outputs), (*u.T, *y.T), strict=True):
        if period := _unwrap(signal, batch.spans):
            modulus = "2 pi" if period % 1 else f"{period:.0f}"
            angles.append(f"{name} was logged modulo {modulus}, and was unwrapped")
    spans = np.vstack([a + stretches(running(u[a:b], y[a:b])) for a, b in batch.spans])
    kept, bad = np.zeros(len(y), bool), np.zeros(y.shape, bool)
    for start, stop in spans:
        kept[start:stop] = True
        for column, output in enumerate(y[start:stop].T):
            bad[start:stop, column] = glitches(output, u[start:stop])
    y[bad] = np.nan
    notes = [_outlier_note(batch, bad, outputs)] if bad.any() else []
    for (start, stop), (name, output) in product(spans, zip(outputs, y.T, strict=True)):
        if (held := _without_holds(output[start:stop], u[start:stop])) and (
            note := _hold_note(name, held)
        ) not in notes:
            notes.append(note)
    if not kept.all():
        notes.append(
            f"the plant was shut down {_places(batch, ~kept)}; that was left out, and the "
            "stretches beside it count as separate experiments"
        )
    stops = np.cumsum([0, *(spans[:, 1] - spans[:, 0])])
    spans = np.column_stack([stops[:-1], stops[1:]])
    return Batch(u[kept], y[kept], spans, batch.dt), notes + angles


def _without_holds(y: Array, u: Array) -> int:
    """Leave out, in place, the repeats of a sensor that is read at a slower pace, and give that."""
    updates = np.flatnonzero(np.nan_to_num(np.diff(y))) + 1
    if len(updates) < FEWEST_UPDATES or (period := int(np.gcd.reduce(np.diff(updates)))) == 1:
        return 0
    # Inputs on that grid may be all that moves a fast plant.
    if u.size and not (np.diff(np.flatnonzero(np.diff(u, axis=0).any(axis=1))) % period).any():
        return 0
    y[np.arange(len(y)) % period != updates[0] % period] = np.nan
    return period


def _hold_note(name: str, period: int) -> str:
    return f"{name} was read every {period} samples and held, so only the readings were used"


def _unwrap(signal: Array, spans: Indices) -> float | None:
    """Unwrap one channel in place if it wraps in any record, and give its period."""
    records = [signal[start:stop] for start, stop in spans]
    period = next(filter(None, map(period_of, records)), None)
    if period is None:
        return None
    centre = None
    for record in records:
        # Error codes stay as they are, lest they be folded into the range.
        fits = on_scale(record, period)
        if fits.any():
            angle = unwrapped(np.where(fits, record, np.nan), period)[fits]
            # Records about one heading have to agree on its number.
            centre = np.median(angle) if centre is None else centre
            record[fits] = angle - period * np.round((np.median(angle) - centre) / period)
    return period


def _outlier_note(batch: Batch, bad: Array, outputs: Names) -> str:
    count = int(bad.sum())
    head = f"{count} outlying measurements were" if count > 1 else "1 outlying measurement was"
    channels = zip(outputs, bad.T, strict=True)
    places = (f"{name} {_places(batch, mask)}" for name, mask in channels if mask.any())
    return f"{head} left out: {'; '.join(places)}"


def _places(batch: Batch, mask: Array) -> str:
    """The rows of `mask`, each in the time of its own record."""
    places = []
    for number, (start, stop) in enumerate(batch.spans, 1):
        for first, last in batch.dt * (stretches(mask[start:stop]) - [0, 1]):
            time = f"at t = {first:.8g}" if first == last else f"from t = {first:.8g} to {last:.8g}"
            places.append(time + f" of record {number}" * (len(batch.spans) > 1))
    more = len(places) - SHOWN_PLACES
    return ", ".join(places[:SHOWN_PLACES]) + f" and at {more} more" * (more > 0)
