"""The projects in which the guard cannot run, and what they can do in its place."""

from __future__ import annotations

import os
import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from patchctl.errors import UsageError
from patchctl.projects.declare.edits import TomlFile
from patchctl.system import ospath

OTHER_WAYS = (
    "Without init, run this after each install: patchctl apply\n"
    "Or install patched wheels, made by: patchctl wheel NAME==VERSION -o wheelhouse"
)
OLDEST = (3, 10)
_TOO_OLD = [f"3.{minor}.{micro}" for minor in range(6, OLDEST[1]) for micro in range(30)]


def too_old(cause: str) -> UsageError:
    return UsageError(f"{cause}, and the guard needs 3.10 or later", OTHER_WAYS)


def require_new_python(file: TomlFile) -> None:
    """Raises `UsageError` if the project allows a Python on which the guard cannot run.

    Locking such a project would fail. An environment marker would avoid the failure, but would
    silently leave that Python unpatched.
    """
    # Poetry locks for its own range if there is one, which may be the narrower.
    allowed = file.get("tool", "poetry", "dependencies", "python")
    allowed = allowed or file.get("project", "requires-python")
    choices = re.split(r"\|+", str(allowed)) if allowed else []
    for choice in choices:
        try:
            old = list(SpecifierSet(_standard(choice.strip())).filter(_TOO_OLD))
        except InvalidSpecifier:
            # The installer will itself report a range that it cannot read, or that is too wide.
            continue
        if old:
            raise too_old(f"{file.path} allows Python {old[-1].rpartition('.')[0]}")
    pinned = ospath.join(os.path.dirname(file.path), ".python-version")
    if os.path.isfile(pinned):
        with open(pinned, encoding="utf-8", errors="replace") as stream:
            if found := re.match(r"3\.\d\b", stream.read()):
                raise too_old(f"{pinned} asks for Python {found[0]}")


def _standard(allowed: str) -> str:
    """Turns Poetry's forms of a range into standard ones with the same lower bound."""
    if found := re.fullmatch(r"[~^]?(\d[\d.]*?)(\.\*)?", allowed):
        return f">={found[1]}"
    return allowed.removeprefix("*")
