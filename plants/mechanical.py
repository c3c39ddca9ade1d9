"""Plants that move."""

from typing import Any

import numpy as np

import nncontrol as nc
from plants.plant import Plant

HAGAN = (
    "Hagan, Demuth and De Jesus, International Journal of Robust and Nonlinear Control 12 (2002)"
)


def _position(x: Any, u: Any) -> Any:
    return x[0]


def levitation() -> Plant:
    """A magnet floating above a coil. Its height must stay positive, so the current has a floor."""

    def rate(x: Any, u: Any, p: Any) -> list[Any]:
        height, speed = x
        lift = p.alpha * u[0] * abs(u[0]) / np.maximum(height, 0.01)
        return [speed, (lift - p.beta * speed) / p.mass - 9.8]

    diagram = nc.Continuous(
        rate, _position, states=2, inputs="current", outputs="height",
        parameters={"alpha": 15, "beta": 12, "mass": 3}, x0=[20 / 9.8, 0], name="levitation",
    )  # fmt: skip
    return Plant(diagram, HAGAN, "A, m, s", 0.01, (0.5, 4), (10, 150), (1, 3.5), (0.95, 0.95))


def robot_arm() -> Plant:
    """A single link under gravity. The limits keep it below the horizontal."""

    def rate(x: Any, u: Any, p: Any) -> list[Any]:
        return [x[1], u[0] - p.gravity * np.sin(x[0]) - p.friction * x[1]]

    diagram = nc.Continuous(
        rate, _position, states=2, inputs="torque", outputs="angle",
        parameters={"gravity": 10, "friction": 2}, name="robot arm",
    )  # fmt: skip
    pole = float(np.exp(-3 * 0.05))
    return Plant(
        diagram, HAGAN, "rad/s^2, rad, s", 0.05, (-7, 7), (3, 30), (-0.4, 0.4), (pole, pole)
    )


def spring() -> Plant:
    """A mass on a hardening spring: y'' + y' + y + y^3 = u."""

    def rate(x: Any, u: Any, p: Any) -> list[Any]:
        return [x[1], u[0] - p.damping * x[1] - p.stiffness * x[0] - p.hardening * x[0] ** 3]

    diagram = nc.Continuous(
        rate, _position, states=2, inputs="force", outputs="position",
        parameters={"damping": 1, "stiffness": 1, "hardening": 1}, name="spring",
    )  # fmt: skip
    source = "Norgaard, Ravn, Poulsen and Hansen, the NNCTRL toolkit (2000)"
    return Plant(diagram, source, "none", 0.2, (-10, 10), (2, 25), (-1.4, 1.4), (0.7, 0.7))
