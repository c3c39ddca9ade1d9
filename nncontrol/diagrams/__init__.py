"""Diagrams: how blocks are wired, discretised and simulated."""
