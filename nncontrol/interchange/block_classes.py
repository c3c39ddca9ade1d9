"""The class of a saved block, so that it comes back with its own methods.

A file's name for it is only ever looked up in this table, and no constructor runs. A user's own
subclass is not in the table, so it comes back as a plain diagram.
"""

import math

from nncontrol.arrays import positive, vector
from nncontrol.associative.additive import Additive, BrainStateInABox, ContinuousHopfield
from nncontrol.associative.k_nodes import FORMS, KSet
from nncontrol.associative.k_sets import K0, KI, KII, KIII, Bulb, KIINetwork
from nncontrol.associative.patterns import Code
from nncontrol.blocks.delays import Delay, TapLine
from nncontrol.blocks.equations import Continuous, Discrete, Equations, Static
from nncontrol.blocks.memories import Context, Gamma, GammaII, Laguerre
from nncontrol.blocks.mlp import MLP
from nncontrol.blocks.static import Gain, Saturation
from nncontrol.blocks.surrogate import StopGradient, StraightThrough, Surrogate
from nncontrol.diagrams.connections import Sum
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.layout import Layout
from nncontrol.interchange.fields import Data, as_shape, attributes, require, shaped
from nncontrol.recurrent.context_nets import Elman, Jordan
from nncontrol.recurrent.fully_recurrent import FullyRecurrent
from nncontrol.recurrent.gated import GRU, LSTM
from nncontrol.recurrent.time_constants import TimeConstantNet
from nncontrol.recurrent.time_lagged import TLFN
from nncontrol.training.learner import Learner

# Each class, and the parameters that its methods read.
CLASSES: dict[type[Diagram], tuple[str, ...]] = {
    **dict.fromkeys([Discrete, Continuous, Static, MLP, Gain, Saturation, Sum, Surrogate], ()),
    **dict.fromkeys([Delay, TapLine, Elman, Jordan, FullyRecurrent, GRU, LSTM, TLFN], ()),
    **dict.fromkeys([Additive, K0, KI, KII, KIINetwork, KIII], ()),
    **dict.fromkeys([Context, Gamma, Laguerre], ("mu",)),
    **dict.fromkeys([Equations, Learner, StopGradient, StraightThrough], ()),
    GammaII: ("mu", "nu"),
    TimeConstantNet: ("log_T",),
    ContinuousHopfield: ("W", "b", "gain"),
    BrainStateInABox: ("W",),
}
_BY_NAME = {kind.__name__: kind for kind in CLASSES}


def encode_class(block: Diagram) -> Data | None:
    if type(block) not in CLASSES:
        return None
    data: Data = {"class": type(block).__name__}
    if isinstance(block, Equations):
        data["layout"] = block.layout.shapes
    if isinstance(block, KSet):
        data |= attributes(block, "connections", "step_size", "form")
    if isinstance(block, Bulb):
        data |= block.code._asdict()
    return data


def with_class(plain: Diagram, data: Data) -> Diagram:
    require(data["class"] in _BY_NAME, f"there is no block {data['class']!r}")
    block = object.__new__(_BY_NAME[data["class"]])
    vars(block).update(vars(plain))
    present = {name.rpartition(".")[2] for name in block.weights}
    require(present.issuperset(CLASSES[type(block)]), "a block lacks its parameters")
    if isinstance(block, Equations):
        block.layout = Layout({name: as_shape(shape) for name, shape in data["layout"].items()})
        require(block.layout.size == block.nstates, "the named states do not fit")
    if isinstance(block, KSet):
        n, stored = block.nodes, data["connections"]
        require(data["form"] in FORMS and set(stored) <= set(block.weights), "this is no K set")
        block.connections = {gain: shaped(matrix, n, n) for gain, matrix in stored.items()}
        block.step_size, block.form = positive(data["step_size"], "dt"), data["form"]
    if isinstance(block, Bulb):
        off, on = vector([data["off"], data["on"]], 2, "a pattern's values").tolist()
        block.code = Code(as_shape(data["shape"]), off, on)
        require(math.prod(block.code.shape) == block.ninputs, "the patterns do not fit")
    return block
