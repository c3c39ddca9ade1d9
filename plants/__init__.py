"""Benchmark plants from the literature, each with its source, limits and a sensible experiment."""

from plants.chapter import feedback_system, known_filter, second_order
from plants.glyphs import glyphs
from plants.mechanical import levitation, robot_arm, spring
from plants.narendra import narendra, narendra_li, narendra_reference
from plants.plant import Plant
from plants.process import reactor, tanks, two_heaters
from plants.sequences import bus_route, levels, mackey_glass, two_sines

__all__ = [
    "Plant",
    "bus_route",
    "feedback_system",
    "glyphs",
    "known_filter",
    "levels",
    "levitation",
    "mackey_glass",
    "narendra",
    "narendra_li",
    "narendra_reference",
    "reactor",
    "robot_arm",
    "second_order",
    "spring",
    "tanks",
    "two_heaters",
    "two_sines",
]
