"""A Jordan net errs where the level changes, and its output feedback cannot tell two sines apart.

On the levels it does no better than the best predictor without memory, whose MSE is 0.0228."""

from sequence_tasks import on_both_tasks

import nncontrol as nc

rows = on_both_tasks(nc.Jordan)
