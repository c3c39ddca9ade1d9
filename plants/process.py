"""Plants of liquids and heat."""

from typing import Any

import numpy as np

import nncontrol as nc
from plants.mechanical import HAGAN
from plants.plant import Plant


def reactor() -> Plant:
    """A stirred tank in which a strong and a weak feed mix and react. Its gain varies widely."""

    def rate(x: Any, u: Any, p: Any) -> list[Any]:
        level, concentration = np.maximum(x[0], 0.1), x[1]
        mixing = (24.9 - concentration) * u[0] + (0.1 - concentration) * p.weak_feed
        reacting = p.reaction * concentration / (1 + concentration) ** 2
        return [u[0] + p.weak_feed - p.outflow * np.sqrt(level), mixing / level - reacting]

    diagram = nc.Continuous(
        rate, lambda x, u: x[1], states=2, inputs="feed", outputs="concentration",
        parameters={"weak_feed": 0.1, "outflow": 0.2, "reaction": 1}, x0=[30.25, 21.476383], name="reactor",
    )  # fmt: skip
    return Plant(
        diagram, HAGAN, "as in the source", 0.2, (0, 4), (10, 150), (20.5, 22), (0.98,), (0, 2)
    )


def tanks() -> Plant:
    """A pump fills one tank, which drains through a second. The constants are this project's own."""

    def rate(x: Any, u: Any, p: Any) -> list[Any]:
        upper, lower = np.sqrt(np.maximum(x, 1e-3))
        return [p.pump * u[0] - p.upper * upper, p.upper * upper - p.lower * lower]

    diagram = nc.Continuous(
        rate, lambda x, u: x[1], states=2, inputs="pump", outputs="level",
        parameters={"pump": 0.04, "upper": 0.05, "lower": 0.05}, x0=[4, 4], name="tanks",
    )  # fmt: skip
    source = "after the cascaded tanks benchmark of Schoukens, Mattsson, Wigren and Noel"
    return Plant(diagram, source, "V, V, s", 4, (0.5, 5.5), (5, 50), (3, 7), (0.9, 0.9))


def two_heaters() -> Plant:
    """Two heaters on one board that warm each other, each with a lagging sensor.

    The constants are this project's own.
    """

    def rate(x: Any, u: Any, p: Any) -> Any:
        heaters, sensors = x[:2], x[2:]
        radiated = p.radiation * (((heaters + 273) / 296) ** 4 - 1)
        exchanged = p.coupling * (heaters[::-1] - heaters)
        warming = p.power * u - p.convection * (heaters - 23) - radiated + exchanged
        return np.concatenate([warming, (heaters - sensors) / p.sensor_lag])

    constants = {"power": [0.005, 0.004], "convection": 0.004, "radiation": 0.2, "coupling": 0.002}
    diagram = nc.Continuous(
        rate, lambda x, u: x[2:], states=4, inputs=["heater1", "heater2"], outputs=["temp1", "temp2"],
        parameters=constants | {"sensor_lag": 15}, x0=23, name="two heaters",
    )  # fmt: skip
    source = "after Hedengren's Temperature Control Lab"
    return Plant(diagram, source, "%, degrees C, s", 3, (0, 100), (10, 100), (38, 50), (0.9, 0.9))
