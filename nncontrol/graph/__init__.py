"""Computations as plain data: symbols, the graph that records them, and its dual."""

# Teaches symbols NumPy's functions, whichever module of this package is imported first.
from nncontrol.graph import numpy_calls as numpy_calls
