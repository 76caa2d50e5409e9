"""Decides which advisories a checked environment is free of."""

from __future__ import annotations

from collections.abc import Sequence

from patchctl.model import IN_PLACE, PASSING, PatchStatus

Fixed = dict[tuple[str, str], list[PatchStatus]]
"""Maps (advisory id, package) to the patches that fix the advisory."""


def fixed_advisories(patches: Sequence[PatchStatus]) -> Fixed:
    """Returns the fixed advisories. If several patches fix one advisory, all of them must pass."""
    lacking = {(id, p.package) for p in patches if p.state not in PASSING for id in p.fixes}
    fixed: Fixed = {}
    for patch in patches:
        named = dict.fromkeys((id, patch.package) for id in patch.fixes)
        # A patch's ids may be aliases of one advisory, so if one is unfixed, count none of them.
        if patch.state in IN_PLACE and lacking.isdisjoint(named):
            for key in named:
                fixed.setdefault(key, []).append(patch)
    return dict(sorted(fixed.items()))


def fixed_everywhere(patches: Sequence[PatchStatus], fixed: Fixed) -> list[str]:
    """Returns the ids fixed in all packages, since pip-audit cannot ignore an id in only one."""
    unfixed = {id for p in patches if p.version for id in p.fixes if (id, p.package) not in fixed}
    aliases = {id for patch in patches if unfixed.intersection(patch.fixes) for id in patch.fixes}
    return sorted({id for id, _ in fixed} - aliases)
