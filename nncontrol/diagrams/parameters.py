"""Named, bounded parameters, and the flat vectors in which a diagram keeps them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, Indices, check_kind, finite, locked, numbers, vector


class Port(NamedTuple):
    """Marks the matrix W of a layer z = W v + b at which a network meets other signals.

    Attributes:
        bias: The name of b within the same block, if there is one.
        inputs: How many elements of v, from the first, come from outside the network.
        output: Whether z is the network's output.
    """

    bias: str | None
    inputs: int
    output: bool = False


class Parameter:
    """A number or an array in a block's equations.

    Args:
        value: Where training starts.
        lower: Training keeps it at or above this.
        upper: Training keeps it at or below this.
        trainable: False freezes it, and an array of booleans freezes some of its elements.
        scale: The size of a large change, by which optimizers size their steps. By default, the
            size of `value`, or 1 if that is zero.
        prior: The mean and the standard deviation of a Gaussian belief about the value, in its own
            units. An infinite deviation leaves an element without one.
        decay: The precision of a prior belief that value / scale is near zero, relative to that
            on a network's weight. `identify` shrinks what has one, and reports what has none as a
            physical parameter. The built-in networks set it to 1.
        drawn: Whether `value` was drawn at random for signals of unit size, so that `train` may
            rescale it for others. This and the next two are for the built-in networks.
        port: For a layer's matrix, where the layer meets other signals.
        centre: Once a layer is standardised, the mean of each input of its matrix, and of each
            output of its bias.
    """

    def __init__(
        self,
        value: ArrayLike,
        lower: ArrayLike = -np.inf,
        upper: ArrayLike = np.inf,
        *,
        trainable: ArrayLike = True,
        scale: ArrayLike | None = None,
        prior: tuple[ArrayLike, ArrayLike] | None = None,
        decay: float = 0.0,
        drawn: bool = False,
        port: Port | None = None,
        centre: ArrayLike | None = None,
    ) -> None:
        self.value = locked(finite(value, "a parameter"))
        if scale is None:
            scale = np.abs(self.value).max(initial=0) or 1
        self.lower, self.upper = self._like_value(lower, "lower"), self._like_value(upper, "upper")
        self.trainable = locked(np.asarray(self._like_value(trainable, "trainable") != 0))
        self.scale = self._like_value(scale, "scale")
        if not ((self.lower <= self.value) & (self.value <= self.upper)).all():
            raise ValueError(
                f"the parameter {value!r} is outside its bounds [{lower!r}, {upper!r}]"
            )
        if not ((self.scale > 0) & np.isfinite(self.scale)).all():
            raise ValueError(f"a parameter's scale must be positive, not {scale!r}")
        self.prior = None if prior is None else self._checked_prior(prior)
        self.decay = float(decay)
        if not 0 <= self.decay < np.inf:
            raise ValueError(f"a parameter's decay must be zero or positive, not {decay!r}")
        self.drawn, self.port = bool(drawn), port
        if port and not (self.value.ndim == 2 and port.inputs in range(self.value.shape[1] + 1)):
            raise ValueError(f"{port} does not fit a parameter of shape {self.value.shape}")
        self.centre = (
            None if centre is None else self._like_value(finite(centre, "centre"), "centre")
        )

    def replace(self, **changes: Any) -> Parameter:
        """A parameter like this one, with other values of some of the constructor's arguments."""
        return Parameter(**vars(self) | changes)

    def at(self, value: Array) -> Parameter:
        """The same parameter, starting from `value` or the nearest bound."""
        drawn = self.drawn and np.array_equal(value, self.value)
        return self.replace(value=np.clip(value, self.lower, self.upper), drawn=drawn)

    def frozen_at(self, value: Array) -> Parameter:
        return self.replace(lower=-np.inf, upper=np.inf, trainable=False).at(value)

    def _checked_prior(self, prior: Any) -> tuple[Array, Array]:
        if not isinstance(prior, tuple | list) or len(prior) != 2:
            raise ValueError(f"prior must be a pair (mean, standard deviation), not {prior!r}")
        mean = self._like_value(finite(prior[0], "the prior's mean"), "the prior's mean")
        deviation = self._like_value(prior[1], "the prior's standard deviation")
        if not (deviation > 0).all():
            raise ValueError(
                f"the prior's standard deviation must be positive, not {prior[1]!r}; for a value "
                "that is known exactly, use trainable=False"
            )
        return mean, deviation

    def _like_value(self, given: ArrayLike, what: str) -> Array:
        array = numbers(given, what)
        try:
            return np.broadcast_to(array, self.value.shape)
        except ValueError:
            shapes = f"{array.shape} but the parameter has {self.value.shape}"
            raise ValueError(f"{what} has shape {shapes}") from None

    def __repr__(self) -> str:
        return f"Parameter({self.value}, {self.lower}, {self.upper})"


def constant(value: ArrayLike) -> Parameter:
    """A number that training leaves alone, and that can change without compiling anything."""
    return Parameter(value, trainable=False)


def unused_prefix(wanted: str, names: Iterable[str]) -> str:
    """`wanted`, lengthened until none of the names, which may be a user's, begins with it."""
    taken = list(names)
    while any(name.startswith(wanted) for name in taken):
        wanted = f"_{wanted}"
    return wanted


def is_stored_transposed(shape: tuple[int, ...]) -> bool:
    """Matrices are stored with their long side adjacent in memory, the way that vectorises."""
    return len(shape) == 2 and shape[0] > shape[1]


def storage_places(shape: tuple[int, ...]) -> Indices:
    """Where in its storage each element of an array is."""
    places = np.arange(np.prod(shape, dtype=int))
    return places.reshape(shape[::-1]).T if is_stored_transposed(shape) else places.reshape(shape)


class Weight(NamedTuple):
    """A parameter's present value. Blocks share it where both parameter and value are the same."""

    name: str
    parameter: Parameter
    value: Array


class Weights(Mapping[str, Array]):
    """All the parameters of a diagram, frozen ones too, by name."""

    def __init__(self, entries: Iterable[Weight]) -> None:
        entries = list(entries)
        self.parameters = {name: parameter for name, parameter, _ in entries}
        starts = np.cumsum([0] + [entry.value.size for entry in entries])
        self._places = {
            name: np.asarray(start + storage_places(value.shape))
            for (name, _, value), start in zip(entries, starts, strict=False)
        }
        self.stored = np.empty(starts[-1])
        for name, _, value in entries:
            self.stored[self._places[name]] = value
        self.free = self._trainable(self._places).astype(np.int64)
        self.lower, self.upper, self.scale = (
            self._trainable({name: getattr(p, field) for name, p in self.parameters.items()})
            for field in ("lower", "upper", "scale")
        )

    @classmethod
    def of(cls, parameters: Mapping[str, Parameter | ArrayLike]) -> Weights:
        given = {k: p if isinstance(p, Parameter) else Parameter(p) for k, p in parameters.items()}
        return cls(Weight(name, p, p.value) for name, p in given.items())

    def _trainable(self, arrays: Mapping[str, Any]) -> Array:
        kept = [arrays[name][p.trainable] for name, p in self.parameters.items()]
        return np.concatenate([np.empty(0), *kept])

    @property
    def masks(self) -> list[np.ndarray]:
        return [parameter.trainable for parameter in self.parameters.values()]

    @property
    def decay(self) -> Array:
        """Of each trainable number."""
        return np.array([self.parameters[name].decay for name in self.owners()])

    @property
    def prior(self) -> tuple[Array, Array]:
        """The mean and the standard deviation of each trainable number, which is infinite without one."""
        means, deviations = np.zeros(len(self.free)), np.full(len(self.free), np.inf)
        for name, p in self.parameters.items():
            if p.prior is not None:
                own = np.isin(self.free, self._places[name])
                means[own], deviations[own] = (part[p.trainable] for part in p.prior)
        return means, deviations

    def entries(self) -> list[Weight]:
        return [Weight(name, parameter, self[name]) for name, parameter in self.parameters.items()]

    def owners(self) -> list[str]:
        """The name of the parameter that each trainable number belongs to."""
        return [name for name, p in self.parameters.items() for _ in range(p.trainable.sum())]

    def labels(self) -> list[str]:
        """Each trainable number's name, with its index."""
        return [
            name + (str(index) if index else "")
            for name, parameter in self.parameters.items()
            for index in np.argwhere(parameter.trainable).tolist()
        ]

    def with_decay(self, decay: float) -> Weights:
        return Weights(
            w._replace(parameter=w.parameter.replace(decay=decay)) for w in self.entries()
        )

    def with_free(self, values: Array) -> Weights:
        changed = copy.copy(self)
        changed.stored = self.stored.copy()
        changed.stored[self.free] = values
        return changed

    def with_named(self, values: Mapping[str, ArrayLike]) -> Weights:
        check_kind(values, Mapping, "the weights", "a dictionary by name")
        changed = copy.copy(self)
        changed.stored = self.stored.copy()
        for name, value in values.items():
            places = self._places_of(name).ravel()
            changed.stored[places] = vector(value, places.size, name)
        return changed

    def _places_of(self, name: str) -> Indices:
        if name not in self._places:
            raise KeyError(f"there is no parameter {name!r}; there are {list(self)}")
        return self._places[name]

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.stored[self._places_of(name)])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return repr({name: value.tolist() for name, value in self.items()})
