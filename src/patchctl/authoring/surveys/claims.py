"""Works out what a manifest may say about later releases, from trials of every one of them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from packaging.version import Version

from patchctl.findings import Finding


class Claims(NamedTuple):
    first_fixed: str
    """The first release that has the fix."""
    unaffected: list[str]
    """A specifier for each stretch of fixed releases that is followed by one that is not."""
    fixed_in: str
    """The release from which on all have the fix, or "" if the newest is not seen to have it."""


def claims(findings: Sequence[Finding], nameable: Collection[str]) -> Claims | None:
    """Returns None if no release has the fix. The findings are in the order of their releases.

    A stretch begins and ends on `nameable` releases. The others can only interrupt it.
    """
    # A range cannot tell one local build of a release from another.
    unfixed = {_public(each.version) for each in findings if each.verdict != "upstream"}
    versions = [each.version for each in findings]
    stretches, is_open = [], False
    for is_fixed, group in groupby(versions, lambda version: _public(version) not in unfixed):
        named = [_public(version) for version in group if version in nameable]
        is_open = is_fixed and bool(named)
        if is_open:
            stretches.append((named[0], named[-1]))
    if not stretches:
        return None
    first_fixed, fixed_in = stretches[0][0], ""
    if is_open:
        fixed_in, _ = stretches.pop()
    return Claims(first_fixed, [_specifier(*each) for each in stretches], fixed_in)


def _specifier(first: str, last: str) -> str:
    if first == last:
        return f"=={first}"
    return f">={first},<={last}"


def _public(version: str) -> str:
    return Version(version).public
