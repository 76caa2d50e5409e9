"""Decides whether a change is in the files already. Every verb asks `judge`."""

from collections.abc import Sequence
from typing import NamedTuple

from patchctl.files.tree import Edits


class Evidence(NamedTuple):
    """What is known of a patch that changes nothing, or that does not fit."""

    gives_same_files: bool = False
    """Every step fits, and the files end as they began."""
    undoes_to_record: bool = False
    """Undoing it on paper gives the bytes that RECORD hashes, so a script made this change."""
    has_git_hashes: bool = False
    """The files have the hashes that its diffs give for their results."""
    undone: Sequence[Edits] = ()
    """The ways in which it can be undone on paper. That it can be is a likeness, not a proof."""
    checks_hold: bool = False
    checks_fail_undone: bool = False
    follows_release: bool = False
    """On a release that needs it, it makes just what is undone here, context and all.

    Only a survey sees two releases.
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
