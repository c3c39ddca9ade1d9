"""An Elman net matches Jordan's on the levels, and its hidden feedback tells the two sines apart."""

from sequence_tasks import on_both_tasks

import nncontrol as nc

rows = on_both_tasks(nc.Elman)
