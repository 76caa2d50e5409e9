"""What to run next, for each way in which a patch can be in the wrong state."""

from __future__ import annotations

import os
from collections.abc import Mapping
from shlex import quote
from typing import Any

from patchctl.engine.planning.layer import Layer
from patchctl.engine.planning.request import Request
from patchctl.engine.planning.subject import Subject
from patchctl.model import State
from patchctl.registry.bare import SERIES
from patchctl.registry.location import MANIFEST
from patchctl.registry.patch import Patch
from patchctl.registry.path_keys import escaped
from patchctl.sources.download import redacted
from patchctl.system import ospath
from patchctl.target.distribution import Distribution
from patchctl.versions import has_label, is_version


def for_state(state: State, subject: Subject, request: Request) -> str:
    registry = "" if request.registry else " --registry DIR"
    if state in ("pending", "outdated"):
        remedy = _to_rebuild(subject) or f"patchctl apply{registry}"
        return f"Try: {remedy}"
    if state == "drifted":
        return _for_drift(subject, request, registry)
    if state == "uncovered" and subject.distribution:
        return _for_release(subject, subject.distribution.release, registry)
    if state == "missing":
        return _for_missing(subject.patch)
    if state == "orphaned":
        return _for_orphan(subject, request)
    return ""


def _for_missing(patch: Patch | None) -> str:
    advice = "Install it, or check --python and the name in `pip list`.\n"
    advice += "If only some environments have it, "
    if not (patch and patch.is_bare):
        return f"{advice}set `optional = true` in the patch's manifest."
    folder = os.path.dirname(patch.file)
    if not patch.has_folder:
        folder = ospath.join(folder, patch.id)
        advice += f"move {', '.join(patch.paths)} into a new folder {folder}, and "
    elif os.path.basename(patch.file) == SERIES:
        advice += f"delete {patch.file}, and "
    # The guard gives this hint too, and carries no TOML writer. JSON spells these values alike.
    import json

    lines = [f'package = "{patch.package}"', f'versions = "{patch.coverage.versions}"']
    lines.append("optional = true")
    for step in patch.behaviour["steps"]:
        lines.append("[[steps]]")
        for key, value in escaped(step).items():
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}")
    return "\n  ".join([f"{advice}save this as {ospath.join(folder, MANIFEST)}:", *lines])


def _for_drift(subject: Subject, request: Request, registry: str) -> str:
    force = request.how_to_force
    if request.action == "check":
        force = f"patchctl apply{registry} --force"
    go_on = f"To save the edit elsewhere and go on: {force}"
    if subject.patch is None:
        return go_on
    return f"To keep the edit: patchctl new {quote(subject.id)} --update{registry}\n{go_on}"


def _for_release(subject: Subject, release: str, registry: str) -> str:
    version, _, build = release.partition("+")
    if not is_version(version):
        return ""
    refresh = f"patchctl refresh {quote(subject.id)} --to {quote(version)}{registry}"
    if build:
        # For a local build such as +cu130, `survey` would try the index's wheel, which differs.
        return f"To carry it over: {refresh}"
    survey = f"patchctl survey {quote(f'{subject.package}=={version}')}{registry}"
    return f"To see what the release does to it: {survey}\nTo carry it over: {refresh}"


def _to_rebuild(subject: Subject) -> str:
    """Returns the command that rebuilds the installed patched wheel, or "" if there is none.

    Rebuilding is better advice than `apply`, whose changes are lost when the wheel is reinstalled.
    """
    found = subject.distribution
    if not found or not has_label(found.version):
        return ""
    requirement = quote(f"{subject.package}=={found.release}")
    return f"patchctl wheel {requirement} -o DIR, then install the rebuilt wheel"


def _for_orphan(subject: Subject, request: Request) -> str:
    given = request.registry.folders if request.registry else []
    origin = subject.registry
    if origin and os.path.isdir(origin) and origin not in map(ospath.realpath, given):
        options = " ".join(f"--registry {quote(folder)}" for folder in (*given, origin))
        return f"It came from another registry. Name them all: {options}"
    remedy = _to_rebuild(subject) or "patchctl apply --orphans revert"
    return (
        f"If {origin or 'its registry'} has moved or is not whole, name it with --registry.\n"
        f"Only if the patch was removed on purpose: {remedy}"
    )


def for_conflict(
    layer: Layer,
    distribution: Distribution,
    *,
    was_edited: bool,
    seems_made: bool,
) -> str:
    from patchctl.registry.steps.diff import Diff

    id, version = quote(layer.patch.id), distribution.release
    has_diff = any(part.kind == "diff" for part in layer.steps)
    hints = []
    if was_edited:
        hints.append(to_reinstall(distribution))
    if not layer.patch.file:
        return "\n".join(hints)
    if seems_made:
        hints.append(f"If upstream has the fix: patchctl retire {id}, or set `fixed-in`.")
        if has_diff:
            hints.append("If the diff points backwards: set `reverse = true` in its step.")
    elif has_diff and not was_edited and not layer.is_for_one_release:
        hints.append(f"Try: patchctl refresh {id} --to {quote(version.partition('+')[0])}")
    elif has_diff and not was_edited:
        diffs = [part.action.origin for part in layer.steps if isinstance(part.action, Diff)]
        command = command_line(
            ["new", layer.patch.id], {"package": distribution.name, "diff": diffs}
        )
        hints.append(f"The diff was not made from this release. To merge it: {command}")
    return "\n".join(hints)


def to_reinstall(distribution: Distribution) -> str:
    return f"To drop the edit: {distribution.reinstall_command()}"


def command_line(words: list[str], keywords: Mapping[str, Any]) -> str:
    """Returns the shell command that is equivalent to an API call with these keywords."""
    words = ["patchctl", *words]
    for name, given in keywords.items():
        option = f"--{name.replace('_', '-')}"
        if given is True:
            words.append(option)
        elif given and name not in ("progress", "lock_timeout"):
            for value in [given] if isinstance(given, (str, os.PathLike)) else given:
                words += [option, redacted(os.fspath(value))]
    return " ".join(map(quote, words))
