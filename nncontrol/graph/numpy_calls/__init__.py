"""NumPy's functions on symbols, each written in the graph's primitives.

An entry names its arguments as NumPy does, and takes only those that it obeys. Everything here is
float64, with 0 and 1 for false and true: `signals` adds NumPy's types, views, `out` and `dtype`.
"""

from nncontrol.graph.numpy_calls import algebra, elements, reductions, shapes
from nncontrol.graph.symbols import NUMPY_CALLS

NUMPY_CALLS.update(elements.CALLS | reductions.CALLS | algebra.CALLS | shapes.CALLS)
