"""A process model's parameters in the record's units, with their standard errors."""

import numpy as np

from nncontrol.identification.process.fit import ProcessFit
from nncontrol.identification.screening import Prepared


def estimates_of(fit: ProcessFit, data: Prepared) -> dict[str, tuple[float, float]]:
    """With several channels a name is such as "gain[level, pump]". A curve adds nothing to the
    mean slope across the range but its odd terms, so a curved pair's gain is that of its line."""
    (inward, outward), dt, found = data.scalings, data.raw.dt, dict[str, tuple[float, float]]()
    inputs, outputs = data.ports.input_labels, data.ports.output_labels
    for output, (estimate, rows) in enumerate(zip(fit.outputs, fit.deviations(), strict=True)):
        dynamics = estimate.dynamics
        errors = np.linalg.norm(rows, axis=0) * dynamics.scale[: dynamics.shared]
        for pair, place in sorted(
            zip(dynamics.pairs, dynamics.places, strict=True), key=lambda x: x[0].input
        ):
            gain = (
                outward.spread[output] / inward.spread[pair.input] / (dt if pair.integrator else 1)
            )
            resonant = int(pair.damping is not None)
            ranks = resonant + np.argsort(np.argsort(np.negative(pair.lags[resonant:])))
            units = {"gain": gain, "dead_time": dt}
            units |= {f"lag{rank + 1}": dt for rank in [*range(resonant), *ranks]}
            units |= {"damping": 1.0} if resonant else {}
            units |= {} if pair.zero is None else {"zero": dt}
            which = f"[{outputs[output]}, {inputs[pair.input]}]" * (len(inputs) * len(outputs) > 1)
            values = zip(units.items(), pair.values, errors[place], strict=False)
            own = {
                name: (float(unit * value), float(unit * error))
                for (name, unit), value, error in values
            }
            found |= {name + which: own[name] for name in sorted(own, key=_ORDER.index)}
    return found


_ORDER = ["gain", "lag1", "damping", "lag2", "lag3", "zero", "dead_time"]
