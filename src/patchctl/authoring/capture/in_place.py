"""Records patches as applied when their edits are in the files already."""

from __future__ import annotations

from collections.abc import Set

from patchctl.engine.execute import execute
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.plan import Plan
from patchctl.engine.session import Session
from patchctl.errors import StateError, first_few
from patchctl.files.fingerprint import holds
from patchctl.files.node import fingerprint_of
from patchctl.model import Report
from patchctl.storage.transaction.commit import Change


def execute_in_place(session: Session, edited: Set[str]) -> Report:
    """Carries out an `apply` whose patches must reproduce the `edited` files exactly."""
    return execute(session.replayed().with_plans(lambda _, plan: _adopting(plan, edited)))


def _adopting(plan: Plan, edited: Set[str]) -> Plan:
    if not edited or any(layer.problem for layer in plan.layers.values()):
        return plan
    if different := [path for path, change in plan.changes.items() if not _is_made(change)]:
        raise StateError(f"the new patch would not give your edits of {first_few(different)}")
    # Writing an edited file again breaks its hard link to an installer's cache.
    return plan.also_rewriting(edited)._replace(
        installed=plan.installed._replace(drifted=set()),
        found=dict.fromkeys(plan.found, Outcome("pending", "not adopted")),
    )


def _is_made(change: Change) -> bool:
    # Deleting files by hand leaves their folder, while a patch also removes it.
    if change.new is None and change.old and change.old.is_folder:
        return True
    return holds(change.path, fingerprint_of(change.new))
