"""Saving and loading. A file is a line "nncontrol <version> <SHA-256>" and then compressed JSON."""

import hashlib
import json
import os
import re
import zlib
from typing import Any

from nncontrol.controllers.controller import Controller
from nncontrol.diagrams.diagram import Diagram
from nncontrol.interchange.encoding import decode, encode
from nncontrol.interchange.fields import array_from_json, array_to_json
from nncontrol.interchange.migrations import migrated
from nncontrol.interchange.writing import write_atomically

VERSION = 3
LARGEST_CONTENT = 256 << 20
PathLike = str | os.PathLike[str]
# What decoding can raise when a field is not what it should be.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(thing: Diagram | Controller, path: PathLike) -> None:
    """Write a diagram, a model or a controller. A running controller resumes exactly."""
    if not isinstance(thing, Diagram | Controller):
        raise TypeError(
            f"save takes a diagram, a model or a controller, not {type(thing).__name__}; "
            "of a result, save .model"
        )
    content = json.dumps(encode(thing), default=array_to_json, separators=(",", ":")).encode()
    if len(content) > LARGEST_CONTENT:
        raise ValueError(
            f"this takes {len(content):,} bytes, and a file holds at most {LARGEST_CONTENT:,}"
        )
    write_atomically(path, packed(content))


def packed(content: bytes) -> bytes:
    body = zlib.compress(content)
    return f"nncontrol {VERSION} {hashlib.sha256(body).hexdigest()}\n".encode() + body


def load(path: PathLike) -> Any:
    """Read what `save` wrote. It runs no code from the file, and checks all of it first."""
    with open(path, "rb") as file:
        header = re.fullmatch(rb"nncontrol (\d+) (\w+)\n", file.readline(100))
        body = file.read(LARGEST_CONTENT)
    if header is None:
        raise ValueError(
            f"{path} is not a file from nc.save, or is cut short; read records with nc.read"
        )
    if int(header[1]) > VERSION:
        raise ValueError(
            f"{path} has format version {int(header[1])}, newer than {VERSION}; upgrade nncontrol"
        )
    if header[2].decode() != hashlib.sha256(body).hexdigest() or int(header[1]) < 1:
        raise ValueError(
            f"{path} is truncated or altered: its checksum does not match; use another copy"
        )
    try:
        reader = zlib.decompressobj()
        content = reader.decompress(body, LARGEST_CONTENT)
        if not reader.eof:
            raise ValueError(f"it unpacks to more than {LARGEST_CONTENT:,} bytes")
        return decode(migrated(json.loads(content, object_hook=array_from_json), int(header[1])))
    except (*_DAMAGE, zlib.error) as error:
        raise ValueError(f"{path} is damaged ({error!r}); save it again from its source") from None
