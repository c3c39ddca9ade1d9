"""What a controller says it is doing."""

from enum import IntFlag


class Status(IntFlag):
    """Flags, several of which can be set. Test one with `nc.Status.SATURATED in controller.status`."""

    ADAPTING = 1
    PAUSED = 2
    SATURATED = 4
    OUTSIDE_DATA = 8
    BAD_MEASUREMENT = 16
    FALLEN_BACK = 32

    def __str__(self) -> str:
        return ", ".join(str(flag.name).lower().replace("_", " ") for flag in self) or "ready"

    __repr__ = __str__

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)
