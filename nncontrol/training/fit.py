"""The result of training."""

from dataclasses import dataclass
from typing import Any

from nncontrol import display
from nncontrol.arrays import Array
from nncontrol.diagrams.diagram import Diagram


@dataclass(frozen=True, repr=False)
class Fit:
    """A trained diagram and how it got there.

    Attributes:
        model: The diagram with the best parameters found or, after online training, the last.
        loss: Its loss on the records with those parameters held fixed, with any weight decay
            and priors.
        losses: The loss at the start and after each iteration.
        validation_losses: The same on the validation records, if there were any.
        online_losses: In online training, the loss at each sample of the last pass, before the
            weights learnt from it. That of a window is shared among its samples.
        output_weights: The weight of each output in those losses.
        seconds: The time at which each of those was reached.
        initial_states: The state that each record starts from, as rows.
        method: The engine and the optimizer.
        status: Why training ended.
    """

    model: Diagram
    loss: float
    losses: Array
    validation_losses: Array | None
    online_losses: Array
    output_weights: Array
    seconds: Array
    initial_states: Array
    method: str
    status: str

    @property
    def iterations(self) -> int:
        return max(len(self.losses) - 1, 0)

    def __repr__(self) -> str:
        start = f"{self.losses[0]:.4g} -> " if len(self.losses) else ""
        return (
            f"Fit of {self.model.name} by {self.method}\n"
            f"  loss {start}{self.loss:.4g} in {display.plural(self.iterations, 'iteration')}, "
            f"{self.seconds.max(initial=0):.3g} s: {self.status}"
        )

    def plot(self) -> Any:
        """Draw the learning curve, and return the figure."""
        figure, (axes,) = display.figure(height=3.5)
        axes.semilogy(self.losses, label="training")
        if self.validation_losses is not None:
            axes.semilogy(self.validation_losses, label="validation")
        axes.set(xlabel="iteration", ylabel="loss")
        display.legend(axes)
        return figure
