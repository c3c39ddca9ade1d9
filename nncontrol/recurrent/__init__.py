"""Recurrent and time-lagged networks. Each is a diagram, and has no learning rule of its own."""
