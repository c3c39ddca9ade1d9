"""Puts bytes in a file without ever leaving half of them there."""

import os
import shutil
import stat
import uuid
from contextlib import suppress
from pathlib import Path

ANYONE_MAY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot take a file, or whose file is protected."""
    given = Path(path)
    folder = given.resolve().parent
    if given.is_dir():
        raise IsADirectoryError(f"{given.resolve()} is a folder; give the name of a file in it")
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}; create it first")
    # Replacing a file asks only for its folder's permission, and the superuser needs none.
    if given.exists() and not (
        given.stat().st_mode & ANYONE_MAY_WRITE and os.access(given, os.W_OK)
    ):
        raise PermissionError(f"{path} is read-only; make it writable, or choose another name")
    if not _is_stream(given) and not os.access(folder, os.W_OK):
        raise PermissionError(f"the folder {folder} is read-only; choose another")


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """The file is either as it was or wholly new, even if the disk fills or the power fails.
    It keeps its permissions."""
    check_writable(path)
    if _is_stream(Path(path)):
        Path(path).write_bytes(data)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                _copy_permissions(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/null, which has to be written to and not replaced."""
    return path.exists() and not path.is_file()


def _copy_permissions(source: Path, target: Path) -> None:
    if hasattr(os, "chown"):
        # A member may hand a file to its group, but only the superuser to another owner.
        with suppress(OSError):
            os.chown(target, -1, source.stat().st_gid)
            os.chown(target, source.stat().st_uid, -1)
    shutil.copymode(source, target)
