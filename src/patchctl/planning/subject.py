"""One patch in one distribution, as a command sees it."""

from collections.abc import Sequence
from typing import NamedTuple

from patchctl.planning.outcome import Outcome
from patchctl.registry.patch import Patch
from patchctl.target.distribution import Distribution


class Subject(NamedTuple):
    """A patch that a command has something to say about."""

    id: str
    package: str
    distribution: Distribution | None
    revision: str
    summary: str = ""
    patch: Patch | None = None
    verdict: Outcome | None = None
    """Set where the state does not come from the distribution's plan."""
    loss: Outcome | None = None
    """How it was lost, if the last `apply` had it in place and no ledger has it."""
    is_orphan: bool = False
    registry: str = ""
    """The folder that it comes from, or last came from."""
    upstream: str = ""
    fixes: Sequence[str] = ()
    variables_held: bool | None = True
    """Whether the variables of its `when` are as it asks, or were at the last `apply`."""
