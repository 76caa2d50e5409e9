"""Decides whether a change is in the files already. Every verb asks `judge`."""

from collections.abc import Sequence
from typing import NamedTuple

from patchctl.files.tree import Edits


class Evidence(NamedTuple):
    """Signs that a patch's change is already there, when it changes nothing or does not fit."""

    gives_same_files: bool = False
    """Every step fits, and the files end as they began."""
    undoes_to_record: bool = False
    """Undoing the patch in memory gives the hashes in RECORD, so the edit came after install."""
    has_git_hashes: bool = False
    """The files match the git hashes that the patch's diffs record for their results."""
    undone: Sequence[Edits] = ()
    """The ways to undo the patch in memory. These suggest that it is present, but are no proof."""
    checks_hold: bool = False
    checks_fail_undone: bool = False
    follows_release: bool = False
    """The change found here is the same one that the patch makes to a release that needs it.

    The context lines must match too. Only a survey sets this field, because only a survey sees two
    releases.
    """


def judge(evidence: Evidence) -> str:
    """The name of the proof that the patch is present, or "" if there is none."""
    proofs = {
        "contents": evidence.gives_same_files,
        "record": evidence.undoes_to_record,
        "hashes": evidence.has_git_hashes,
        "checks": evidence.checks_hold and evidence.checks_fail_undone,
        "release": evidence.follows_release,
    }
    return next((name for name, holds in proofs.items() if holds), "")
