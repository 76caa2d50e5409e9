"""One patch in one distribution, as a command sees it."""

from collections.abc import Sequence
from typing import NamedTuple

from patchctl.engine.planning.outcome import Outcome
from patchctl.registry.patch import Patch
from patchctl.storage.last_apply import EnvMatch
from patchctl.target.distribution import Distribution


class Subject(NamedTuple):
    """One patch in one distribution. It gets one row of the report."""

    id: str
    package: str
    distribution: Distribution | None
    revision: str
    summary: str = ""
    patch: Patch | None = None
    decided: Outcome | None = None
    """The patch's state, if it is decided without the distribution's plan."""
    if_lost: Outcome | None = None
    """The state to report if the last `apply` left the patch in place but no ledger has it now."""
    is_orphan: bool = False
    registry: str = ""
    """The registry folder that the patch comes from, or last came from."""
    upstream: str = ""
    fixes: Sequence[str] = ()
    env_match: EnvMatch = EnvMatch.YES
    """Whether the environment variables match the patch's `when`, now or at the last `apply`."""

    @property
    def version(self) -> str | None:
        if self.distribution is None:
            return None
        return self.distribution.version

    @property
    def awaits_variables(self) -> bool:
        """Whether a process with other variables could come to need the patch."""
        return self.env_match is EnvMatch.NOT_YET
