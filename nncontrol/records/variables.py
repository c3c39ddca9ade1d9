"""The variables of MAT and NumPy files, with their structs and cells, as columns."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from nncontrol.records.table import Column, Table, Wanted

# The fields in which Simulink and dSPACE keep a signal's samples, its name and its unit.
_SAMPLES, _NAMES, _UNITS = ("values", "data"), ("label", "name"), ("unit", "units")


def variables_table(variables: Mapping[str, Any], wanted: Wanted) -> Table:
    """Vectors by name, a matrix's columns as name[0], and the rest as MATLAB writes it."""
    columns, texts, obstacles = [], [], {}
    for path, value, siblings in _leaves("", variables, {}):
        if isinstance(value, str):
            texts.append(f"{path.replace('.', ' ')}: {value}")
        elif _is_object(value):
            obstacles[path] = (
                "the file holds a MATLAB object, such as a timeseries or a table, which only MATLAB "
                "can open; save plain arrays, as in t = ts.Time; y = ts.Data; save('log.mat', 't', 'y')"
            )
        elif (array := np.squeeze(value)).ndim > 2:
            obstacles[path] = (
                f"{path or 'the array'} has shape {array.shape}; slice it, and use nc.Record(u, y, dt)"
            )
        elif array.ndim and array.size:
            columns += _columns(path, array, siblings)
    longest = max((len(column.cells) for column in columns), default=0)
    table = Table(columns, np.arange(1, longest + 1), "\n".join(texts))
    for key in wanted.keys if obstacles else ():
        try:
            table.column(key)
        except ValueError as error:
            cause = obstacles.get(str(key), next(iter(obstacles.values())))
            raise ValueError(f"{cause} ({error})" if columns else cause) from None
    if not columns:
        raise ValueError("the file holds no vector or matrix; save the signals as plain arrays")
    return table


def _leaves(
    path: str, value: Any, siblings: Mapping[str, Any]
) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """Everything that is neither a struct nor a cell, with its path and the struct that holds it."""
    if (fields := _fields(value)) is not None:
        for name, inner in fields.items():
            yield from _leaves(f"{path}.{name}" if path else name, inner, fields)
    elif _is_object(value) or not (isinstance(value, list) or np.asarray(value).dtype == object):
        is_text = isinstance(value, np.ndarray) and value.dtype.kind == "U" and value.size == 1
        yield path, value.item() if is_text else value, siblings
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim):
        # MATLAB counts down the columns, and from 1.
        items = value if isinstance(value, list) else list(value.ravel("F"))
        structs = [_fields(item) or {} for item in items]
        if all(map(np.isscalar, items)):
            yield path, np.array(value, dtype=object), siblings
        elif all(x and all(map(np.isscalar, x.values())) for x in structs):
            # One struct for each sample.
            fields = {name: [x.get(name, np.nan) for x in structs] for name in structs[0]}
            yield from _leaves(path, fields, {})
        else:
            for place, (item, struct) in enumerate(zip(items, structs, strict=True), 1):
                yield from _leaves(f"{path}({place})" if struct else f"{path}{{{place}}}", item, {})


def _fields(value: Any) -> Mapping[str, Any] | None:
    """Of a struct, in each form that SciPy and NumPy give one."""
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "_fieldnames"):
        return {name: getattr(value, name) for name in value._fieldnames}
    if isinstance(value, np.ndarray) and value.dtype.names and not _is_object(value):
        return {name: value[name] for name in value.dtype.names}
    return None


def _is_object(value: Any) -> bool:
    return type(value).__name__ == "MatlabOpaque"


def _columns(path: str, array: Any, siblings: Mapping[str, Any]) -> list[Column]:
    texts = {name.lower(): x for name, x in siblings.items() if isinstance(x, str) and x}
    field = path.rpartition(".")[2].lower()
    about = _UNITS * (field in _SAMPLES) + tuple(
        f"{field}{x}{y}" for x in ("", "_") for y in _UNITS
    )
    units = tuple(texts[name] for name in about if name in texts)
    aliases = [texts[name] for name in _NAMES if name in texts and field in _SAMPLES]
    # As Python would index it.
    aliases.append(re.sub(r"[({](\d+)[)}]", lambda place: f"[{int(place[1]) - 1}]", path))
    if array.ndim == 1:
        return [Column(path, array, units, tuple(aliases))]
    return [
        Column(f"{path}[{i}]", channel, units, tuple(f"{alias}[{i}]" for alias in aliases))
        for i, channel in enumerate(array.T if len(array) >= array.shape[1] else array)
    ]
