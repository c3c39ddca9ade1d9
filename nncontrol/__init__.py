"""Neural identification and adaptive control."""

from nncontrol.analysis.basins import basins
from nncontrol.analysis.equilibria import equilibria
from nncontrol.analysis.lyapunov import lyapunov
from nncontrol.analysis.trainability import gradient_decay, unit_saturation
from nncontrol.associative.additive import Additive, BrainStateInABox, ContinuousHopfield
from nncontrol.associative.heteroassociation import associate
from nncontrol.associative.hopfield import Hopfield
from nncontrol.associative.k_sets import K0, KI, KII, KIII, KIINetwork
from nncontrol.associative.optimisation import minimize_quadratic
from nncontrol.associative.storage import capacity, store
from nncontrol.blocks.delays import Delay, TapLine
from nncontrol.blocks.equations import Continuous, Discrete, Equations, Static
from nncontrol.blocks.memories import Context, Gamma, GammaII, Laguerre
from nncontrol.blocks.mlp import MLP
from nncontrol.blocks.static import Gain, Saturation
from nncontrol.blocks.surrogate import StopGradient, StraightThrough, Surrogate
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.design import controller_problem, design_controller
from nncontrol.controllers.designs.adaptive import Adaptive
from nncontrol.controllers.designs.design import Design
from nncontrol.controllers.designs.internal_model import InternalModel
from nncontrol.controllers.designs.narma import NarmaL2
from nncontrol.controllers.designs.neural_indirect import NeuralIndirect
from nncontrol.controllers.designs.pid import PID
from nncontrol.controllers.designs.predictive import Predictive
from nncontrol.controllers.law import ControlLaw
from nncontrol.controllers.margins import margins
from nncontrol.controllers.own_controller import as_controller
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.configurations import (
    configuration1,
    configuration2,
    configuration3,
    configuration4,
)
from nncontrol.diagrams.connections import Sum, connect, feedback, parallel, series
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter
from nncontrol.diagrams.prediction import series_parallel
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.diagrams.systems import as_diagram
from nncontrol.diagrams.weight_inputs import weights_as_input
from nncontrol.engines.bptt import BPTT
from nncontrol.engines.continuous_adjoint import ContinuousAdjoint
from nncontrol.engines.dynamic import DynamicBackprop
from nncontrol.engines.engine import Engine
from nncontrol.engines.fixed_point import FixedPoint
from nncontrol.engines.forward import ForwardEngine
from nncontrol.engines.losses import Huber, Loss
from nncontrol.engines.rtrl import RTRL
from nncontrol.engines.static import StaticBackprop
from nncontrol.engines.truncated import TruncatedBPTT
from nncontrol.graph.symbols import TraceError
from nncontrol.identification.identify import identify
from nncontrol.identification.structures.given import GreyBox
from nncontrol.identification.structures.narx import NARX
from nncontrol.identification.structures.process_model import ProcessModel
from nncontrol.identification.structures.state_space import (
    Hammerstein,
    LinearStateSpace,
    NeuralStateSpace,
    Wiener,
)
from nncontrol.identification.structures.wiener_hammerstein import WienerHammerstein
from nncontrol.identification.validation.validate import validate
from nncontrol.interchange.c_project import export_c
from nncontrol.interchange.ecosystem import linearize, to_casadi, to_control
from nncontrol.interchange.files import load, save
from nncontrol.models.model import Model
from nncontrol.records.excitation import chirp, filtered_noise, multisine, prbs, random_steps
from nncontrol.records.reading import read
from nncontrol.records.record import Record
from nncontrol.recurrent.context_nets import Elman, Jordan
from nncontrol.recurrent.fully_recurrent import FullyRecurrent
from nncontrol.recurrent.gated import GRU, LSTM
from nncontrol.recurrent.time_constants import TimeConstantNet
from nncontrol.recurrent.time_lagged import TLFN
from nncontrol.simulation.closed_loop import closed_loop
from nncontrol.simulation.loop_comparison import compare_loops
from nncontrol.simulation.scenario import Drift, Jump, Scenario
from nncontrol.simulation.status import Status
from nncontrol.simulation.study import study
from nncontrol.training.compare import compare
from nncontrol.training.derivatives import gradient, jacobian
from nncontrol.training.indirect import indirect_controller, indirect_loop
from nncontrol.training.learner import Learner
from nncontrol.training.online import OnlineOptimizer
from nncontrol.training.optimizers.descent import Adam, GradientDescent
from nncontrol.training.optimizers.extended_kalman import ExtendedKalman
from nncontrol.training.optimizers.lbfgs import LBFGS
from nncontrol.training.optimizers.levenberg_marquardt import LevenbergMarquardt
from nncontrol.training.optimizers.optimizer import Optimizer
from nncontrol.training.train import train

__all__ = [
    "BPTT",
    "GRU",
    "K0",
    "KI",
    "KII",
    "KIII",
    "LBFGS",
    "LSTM",
    "MLP",
    "NARX",
    "PID",
    "RTRL",
    "TLFN",
    "Adam",
    "Adaptive",
    "Additive",
    "BrainStateInABox",
    "Context",
    "Continuous",
    "ContinuousAdjoint",
    "ContinuousHopfield",
    "ControlLaw",
    "ControlProblem",
    "Controller",
    "Delay",
    "Design",
    "Diagram",
    "Discrete",
    "DivergenceError",
    "Drift",
    "DynamicBackprop",
    "Elman",
    "Engine",
    "Equations",
    "ExtendedKalman",
    "FixedPoint",
    "ForwardEngine",
    "FullyRecurrent",
    "Gain",
    "Gamma",
    "GammaII",
    "GradientDescent",
    "GreyBox",
    "Hammerstein",
    "Hopfield",
    "Huber",
    "InternalModel",
    "Jordan",
    "Jump",
    "KIINetwork",
    "Laguerre",
    "Learner",
    "LevenbergMarquardt",
    "LinearStateSpace",
    "Loss",
    "Model",
    "NarmaL2",
    "NeuralIndirect",
    "NeuralStateSpace",
    "OnlineOptimizer",
    "Optimizer",
    "Parameter",
    "Predictive",
    "ProcessModel",
    "Record",
    "Saturation",
    "Scenario",
    "Static",
    "StaticBackprop",
    "Status",
    "StopGradient",
    "StraightThrough",
    "Sum",
    "Surrogate",
    "TapLine",
    "TimeConstantNet",
    "TraceError",
    "TruncatedBPTT",
    "Wiener",
    "WienerHammerstein",
    "as_controller",
    "as_diagram",
    "associate",
    "basins",
    "capacity",
    "chirp",
    "closed_loop",
    "compare",
    "compare_loops",
    "configuration1",
    "configuration2",
    "configuration3",
    "configuration4",
    "connect",
    "controller_problem",
    "design_controller",
    "equilibria",
    "export_c",
    "feedback",
    "filtered_noise",
    "gradient",
    "gradient_decay",
    "identify",
    "indirect_controller",
    "indirect_loop",
    "jacobian",
    "linearize",
    "load",
    "lyapunov",
    "margins",
    "minimize_quadratic",
    "multisine",
    "parallel",
    "prbs",
    "random_steps",
    "read",
    "save",
    "series",
    "series_parallel",
    "store",
    "study",
    "to_casadi",
    "to_control",
    "train",
    "unit_saturation",
    "validate",
    "weights_as_input",
]
