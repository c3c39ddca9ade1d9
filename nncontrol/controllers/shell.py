"""The supervisor around a law that is written as equations."""

from nncontrol.controllers.law import Law
from nncontrol.controllers.supervisor import Supervisor


class Shell(Supervisor):
    def __init__(self, law: Law) -> None:
        super().__init__(law.task, law.block())
