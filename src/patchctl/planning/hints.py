"""What to run next, for each way in which a patch can be in the wrong state."""

from __future__ import annotations

import os
from shlex import quote
from typing import TYPE_CHECKING

from patchctl.versions import without_label

if TYPE_CHECKING:
    from patchctl.model import State
    from patchctl.planning.layer import Layer
    from patchctl.planning.request import Request
    from patchctl.planning.subject import Subject
    from patchctl.target.distribution import Distribution


def for_state(state: State, subject: Subject, request: Request) -> str:
    id = quote(subject.id)
    apply = "patchctl apply" if request.registry else "patchctl apply --registry DIR"
    if state in ("pending", "outdated"):
        return f"Try: {apply}"
    if state == "drifted":
        force = "add --force" if request.action != "check" else f"{apply} --force"
        keep = f"To keep the edit: patchctl new {id} --update\n" if subject.patch else ""
        return f"{keep}To save the edit elsewhere and go on: {force}"
    if state == "uncovered" and subject.distribution:
        version = quote(without_label(subject.distribution.version).partition("+")[0])
        return (
            f"To see what the release does to it: patchctl survey {subject.package}=={version}\n"
            f"To carry it over: patchctl refresh {id} --to {version}"
        )
    if state == "missing":
        return "Install it, check --python and the name in `pip list`, or set `optional = true`."
    return _for_orphan(subject, request) if state == "orphaned" else ""


def _for_orphan(subject: Subject, request: Request) -> str:
    given = request.registry.folders if request.registry else []
    origin = subject.registry
    if origin and os.path.isdir(origin) and origin not in map(os.path.realpath, given):
        return f"It came from another registry. Add: --registry {quote(origin)}"
    return (
        f"If {origin or 'its registry'} has moved or is not whole, name it with --registry.\n"
        "Only if the patch was removed on purpose: patchctl apply --orphans revert"
    )


def for_conflict(
    layer: Layer,
    distribution: Distribution,
    *,
    was_edited: bool,
    seems_made: bool,
    is_for_one_release: bool,
) -> str:
    id, version = quote(layer.patch.id), without_label(distribution.version)
    has_diff = any(part.kind == "diff" for part in layer.steps)
    hints = []
    if was_edited:
        requirement = quote(f"{distribution.name}=={version}")
        hints.append(f"To drop the edit: pip install --force-reinstall --no-deps {requirement}")
    if not layer.patch.file:
        return "\n".join(hints)
    if seems_made:
        hints.append(f"If upstream has the fix: patchctl retire {id}, or set `fixed-in`.")
        if has_diff:
            hints.append("If the diff points backwards: set `reverse = true` in its step.")
    elif has_diff and not was_edited and not is_for_one_release:
        hints.append(f"Try: patchctl refresh {id} --to {quote(version.partition('+')[0])}")
    elif has_diff and not was_edited:
        hints.append(
            f"The diff was not made from this release. Take it out of the registry, then make the "
            f"change with `patchctl edit {distribution.name}` and `patchctl new`."
        )
    return "\n".join(hints)
