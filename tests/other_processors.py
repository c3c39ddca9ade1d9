"""Compiles the loops of random diagrams and of every design for processors other than this one.

An assertion in LLVM ends the process, so the tests run this in one of its own. A long run takes
any range of seeds:

python tests/other_processors.py 0 1000
"""

import re
import sys
from unittest.mock import patch

import control as ct
from llvmlite import binding as llvm
from oracles import EXACT_ENGINES
from random_diagrams import random_case

import nncontrol as nc
from nncontrol.backends.native import loop
from nncontrol.backends.native.scan import ScanWriter

# The triple, the processor, and the numbers in one of its vector registers.
TARGETS = [
    ("x86_64-unknown-linux-gnu", "skylake-avx512", 8),
    ("x86_64-unknown-linux-gnu", "znver4", 8),
    ("x86_64-unknown-linux-gnu", "haswell", 4),
    ("x86_64-unknown-linux-gnu", "x86-64", 2),
    ("aarch64-unknown-linux-gnu", "generic", 2),
]
DESIGNS = [
    nc.Adaptive(),
    nc.Predictive(),
    nc.PID(),
    nc.InternalModel(),
    nc.NarmaL2(),
    nc.NeuralIndirect(),
]


def compiled_everywhere(scan, width):
    for triple, processor, lanes in TARGETS:
        print(processor, file=sys.stderr, flush=True)
        text = ScanWriter(scan, lanes).text()
        assert set(re.findall(r"<(\d+) x ", text)) <= {"1", "2", "4", "8"}
        machine = llvm.Target.from_triple(triple).create_target_machine(processor, "", opt=1)
        assert machine.emit_object(llvm.parse_assembly(text))
    return ScanWriter(scan, width)


def run_designs():
    heater, target = ct.tf(1, [480, 68, 1]).sample(1), ct.tf(1, [225, 30, 1])
    for design in DESIGNS:
        # Those that invert the model refuse the heater's sampling zero.
        inverts = isinstance(design, nc.InternalModel | nc.NarmaL2)
        plant = ct.tf(1, [60, 1]).sample(1) if inverts else heater
        nc.design_controller(plant, target, (0, 100), design=design).step(50, 20)
    for engine in EXACT_ENGINES:
        nc.gradient(*nc.controller_problem(heater, target, (0, 100)), engine)


def run_learners():
    """Their steps are unrolled, and shuffle many short arrays."""
    law, model = nc.MLP(["r", "y"], 1, 5), nc.NARX(2, 1, 3).build()
    for optimizer in nc.Adam(), nc.ExtendedKalman(decoupled=True):
        controller = nc.indirect_controller(law, model, nc.Delay(), optimizer, limits=(-1, 1))
        nc.indirect_loop(model, controller).simulate(nc.Record([1, 1]))


def run_diagrams(seeds):
    for seed in seeds:
        diagram, record = random_case(seed)
        diagram.simulate(record)
        for engine in EXACT_ENGINES:
            nc.gradient(diagram, record, engine)


if __name__ == "__main__":
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    with patch.object(loop, "ScanWriter", side_effect=compiled_everywhere) as writer:
        if sys.argv[1:]:
            run_diagrams(range(*map(int, sys.argv[1:])))
        else:
            run_designs()
            run_learners()
    print(f"{writer.call_count} loops compile for {len(TARGETS)} processors")
