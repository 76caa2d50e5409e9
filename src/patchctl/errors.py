"""Every failure that patchctl expects, with its exit code."""

from __future__ import annotations

_NAMES_TO_SHOW = 5


def counted(number: int, noun: str) -> str:
    """For messages: "1 file", "2 patches"."""
    if number == 1:
        return f"1 {noun}"
    if noun.endswith("ch"):
        return f"{number} {noun}es"
    return f"{number} {noun}s"


def first_few(names: list[str]) -> str:
    """For messages: "a, b, c, d, e and 2 more"."""
    shown = ", ".join(names[:_NAMES_TO_SHOW])
    if len(names) > _NAMES_TO_SHOW:
        return f"{shown} and {len(names) - _NAMES_TO_SHOW} more"
    return shown


class PatchctlError(Exception):
    """The root of the errors that the API raises."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class StateError(PatchctlError):
    """The environment is not, or cannot be put, in the wanted state."""


class UsageError(PatchctlError):
    """The request makes no sense."""

    exit_code = 2


class MachineError(PatchctlError):
    """The disk, the network or another process failed."""

    exit_code = 3


class Problem:
    """One fault in one file of a registry."""

    def __init__(self, file: str, message: str, key: str = "", line: int = 0) -> None:
        self.file = file
        self.message = message
        self.key = key
        self.line = line

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (place, self.key, self.message) if part)


class RegistryError(UsageError):
    """Everything that is wrong with a registry, in one report."""

    def __init__(self, problems: list[Problem]) -> None:
        count = counted(len(problems), "problem")
        super().__init__("\n".join([f"the registry has {count}", *map(str, problems)]))
        self.problems = problems


class Invalid(Exception):
    """A bad value in a manifest or a payload. The registry turns it into a `Problem`."""

    def __init__(self, message: str, *, key: str = "", file: str = "", line: int = 0) -> None:
        super().__init__(message)
        self.key = key
        self.file = file
        self.line = line


class Conflict(Exception):
    """A step does not fit. The planner turns it into the state `conflict`."""


class PartlyPresent(Conflict):
    """Some of a change is in the files already, and some is not."""


class CheckFailed(Exception):
    """A post-condition does not hold. The planner turns it into the state `failed`."""


class machine_errors:
    """Turns the operating system's errors into `MachineError`, at the edge of the API."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError):
            cause = error.strerror or str(error)
            if name := error.filename2 or error.filename:
                cause = f"{name}: {cause}"
            raise MachineError(cause) from error
        if isinstance(error, MemoryError):
            raise MachineError("out of memory", "Give patchctl more, and run it again.") from None
