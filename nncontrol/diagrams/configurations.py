"""Narendra's four ways of wiring networks around a known block, linear or not."""

from nncontrol.diagrams.connections import feedback, series
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.systems import Block, as_diagram


def configuration1(net: Block, known: Block) -> Diagram:
    """y = known[net(u)]: an unknown actuator in front of known dynamics."""
    return series(_net(net), _known(known)).named("configuration 1")


def configuration2(net: Block, known: Block, output_net: Block) -> Diagram:
    """y = output_net(known[net(u)]): known dynamics between an unknown actuator and sensor."""
    return series(_net(net), _known(known), _net(output_net, "output_net")).named("configuration 2")


def configuration3(net: Block, known: Block) -> Diagram:
    """y = net(u + known[y]): an unknown element in a known loop. `known` must hold a delay."""
    return feedback(_net(net), _known(known), sign=+1).named("configuration 3")


def configuration4(net: Block, known: Block, output_net: Block) -> Diagram:
    """y = output_net(net(u) + known[y]): the same loop, behind an unknown actuator."""
    loop = feedback(_net(output_net, "output_net"), _known(known), sign=+1)
    return series(_net(net), loop).named("configuration 4")


def _net(block: Block, name: str = "net") -> Diagram:
    return as_diagram(block).named(name)


def _known(block: Block) -> Diagram:
    known = as_diagram(block)
    return known.with_initial_state(known.x0).frozen().named("known")
