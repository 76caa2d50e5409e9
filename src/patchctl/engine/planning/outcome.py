"""A patch's state, with the reason for it."""

from typing import NamedTuple

from patchctl.model import State


class Outcome(NamedTuple):
    state: State
    detail: str = ""
    key: str = ""
    """The manifest key that the outcome concerns. The report points to that key's line."""
    partial: bool = False
    """For a conflict, whether some of the change seems to be there."""
    hint: str = ""
    """What to do next, where the state alone does not say."""
    cause: str = ""
    """The last line that a failed check's script printed, which usually says why it failed."""

    @property
    def blocks(self) -> bool:
        """Whether this state stops `apply`, which cannot fix it by writing the patch."""
        return self.state in ("drifted", "conflict", "failed", "uncovered", "missing")
