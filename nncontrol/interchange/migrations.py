"""Brings the data of an older file up to the present format, one version at a time.

A fact that an older format did not carry is inferred here, once, and nowhere else.
"""

import re
from collections.abc import Iterator

import numpy as np

from nncontrol.interchange.fields import Data


def migrated(data: Data, version: int) -> Data:
    """`data`, changed in place."""
    for step in (_from_version_1, _from_version_2)[version - 1 :]:
        for item in _items(data):
            step(item)
    return data


def _items(data: Data) -> Iterator[Data]:
    """A saved item and all those within it, the inner ones first."""
    single = (data.get(key) for key in ("diagram", "model", "baseline"))
    for inner in [*data.get("members", []), *filter(None, single)]:
        yield from _items(inner)
    yield data


def _from_version_1(item: Data) -> None:
    if item["kind"] in ("diagram", "model"):
        of_networks = _network_weights(item["weights"])
        for weight in item["weights"]:
            weight["decay"] = float(weight["name"] in of_networks)
            weight |= {"prior": None, "drawn": False, "port": None, "centre": None}
        item |= {"memories": 0, "output_spreads": None}
        item |= {"inner": None, "learns": False, "empty_ports": ((), ())}
        for wiring in filter(None, (item["wiring"], item["continuous_form"])):
            wiring["level"] = None
            for part in wiring["parts"]:
                part |= {"inputs": (), "outputs": (), "inner": None, "learns": False}
    if item["kind"] == "model":
        item["lags"] = np.maximum(item["delays"] - 1, 0)
        # A grey box has a linear baseline, and unlike that it does not scale its signals.
        baseline = item["baseline"]
        item["standardised"] = not (baseline and _scales(baseline) and not _scales(item))
    if item["kind"] == "controller":
        sizes = item["model"]["experience"]["error_sizes"]
        item["sensor_range"] = [np.full(sizes.shape[1], end) for end in (-np.inf, np.inf)]
        item["safe_input"] = np.full(len(item["manipulated"]), np.nan)
        item["safeguards"] = [
            "It has the guards of release 0.1.0, which doubt healthy sensors; design it again"
        ]
        # Known equations were given no errors.
        item["recorded"] = bool(sizes.any())


def _from_version_2(item: Data) -> None:
    if item["kind"] == "model":
        lags, unknown = item.pop("lags"), dict.fromkeys(["drift_span", "samples", "excerpts"])
        item |= {"domain": unknown | item.pop("experience"), "taps": [np.arange(len(lags)), lags]}
        item |= {"disturbance": None, "alternatives": [], "verdict": None}
        item |= {"settling": 0, "criterion": "simulation"}


def _network_weights(weights: list[Data]) -> set[str]:
    """The built-in networks gave theirs fixed names, a scale of 1, and a matrix W or W1."""
    unit = {w["name"]: np.ndim(w["value"]) for w in weights if np.all(w["scale"] == 1)}
    found = set()
    for name in unit:
        block, dot, own = name.rpartition(".")
        for pattern, matrix in ((r"[Wb]\d+", "W1"), ("[AWbc]", "W")):
            if re.fullmatch(pattern, own) and unit.get(block + dot + matrix) == 2:
                found.add(name)
    return found


def _scales(model: Data) -> bool:
    return any(np.any(s["centre"] != 0) or np.any(s["spread"] != 1) for s in model["scalings"])
