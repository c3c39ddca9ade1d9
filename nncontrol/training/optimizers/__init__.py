"""Optimizers. Each sees an `Objective`, and so works with any engine."""
