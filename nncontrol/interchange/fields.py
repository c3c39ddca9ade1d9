"""The fields of a saved file: arrays as JSON, and the checks that each field passes on loading."""

import base64
import math
from typing import Any

import numpy as np

from nncontrol.arrays import count
from nncontrol.graph.symbols import LARGEST_ARRAY

Data = dict[str, Any]


def array_to_json(value: Any) -> Data:
    array = np.asarray(value)
    kind = "<f8" if array.dtype.kind == "f" else "<i8"
    text = base64.b64encode(array.astype(kind).tobytes()).decode()
    return {"array": kind, "shape": array.shape, "bytes": text}


def array_from_json(data: Data) -> Any:
    if "array" not in data:
        return data
    require(data["array"] in ("<f8", "<i8"), "an array has an unknown type")
    flat = np.frombuffer(base64.b64decode(data["bytes"], validate=True), data["array"])
    return flat.reshape(as_shape(data["shape"])).copy()


def attributes(thing: Any, *names: str) -> Data:
    return {name: getattr(thing, name) for name in names}


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def as_shape(sizes: Any) -> tuple[int, ...]:
    shape = tuple(count(size, "a size", 0) for size in sizes)
    elements = math.prod(max(size, 1) for size in shape)
    require(len(shape) <= 6 and elements <= LARGEST_ARRAY, "an array is too large")
    return shape


def indices(values: Any, limit: int) -> tuple[int, ...]:
    require(all(count(i, "an index", 0) < limit for i in values), "an index is out of range")
    return tuple(map(int, values))


def shaped(value: Any, *shape: int) -> Any:
    require(isinstance(value, np.ndarray) and value.shape == shape, "an array has the wrong shape")
    return value
