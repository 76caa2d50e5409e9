"""The local version label of a patched wheel: `patchctl.NUMBER.hDIGEST`.

Installers order labels by NUMBER. A numeric part sorts above a part with letters, so these labels
also sort above a label with no number, `patchctl.hDIGEST`.
"""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress

from packaging.utils import parse_wheel_filename

from patchctl.errors import UsageError
from patchctl.export.wheels.origin import FORMAT
from patchctl.registry.load import Registry
from patchctl.registry.patch import Patch
from patchctl.storage.companions import Companion, encode_companions
from patchctl.system import ospath
from patchctl.system.paths import is_within
from patchctl.versions import LOCAL_LABEL, without_label


def digest(patches: list[Patch], companions: list[Companion]) -> str:
    """Hashes what patching adds to a release's wheels. A marker decides which of them get it."""
    lines = [f"{each.id} {each.exact_revision} {each.coverage.marker}\n" for each in patches]
    text = "".join([f"origin {FORMAT}\n", *lines])
    return hashlib.sha256(text.encode() + encode_companions(companions)).hexdigest()


def labelled(version: str, digest: str, changed_at: Callable[[], int], earlier: list[str]) -> str:
    """Returns `version` with a label that sorts above those of the `earlier` versions.

    If the highest earlier label has the same digest, that label is used again.
    """
    # The "h" keeps a digest that is all digits from being read as a number.
    ending = f"h{digest[:12]}"
    labels = (re.search(rf"{LOCAL_LABEL}\.(\d+)\.(\w+)$", each) for each in earlier)
    highest, its_ending = max(((int(m[1]), m[2]) for m in labels if m), default=(0, ""))
    number = highest if its_ending == ending else max(changed_at(), highest + 1)
    return f"{version}{'.' if '+' in version else '+'}{LOCAL_LABEL}.{number}.{ending}"


def patched_wheels(folder: str, package: str, version: str) -> Iterator[tuple[str, str]]:
    """The path and full version of each patched wheel of this release in the folder."""
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        with suppress(ValueError):
            its_package, parsed, _, _ = parse_wheel_filename(name)
            if its_package == package and str(parsed) != without_label(str(parsed)) == version:
                yield ospath.join(folder, name), str(parsed)


def last_change(registry: Registry) -> int:
    """Returns when the registry last changed, in milliseconds since the epoch.

    The current time is not used, because it would give every build a different version.
    """
    if epoch := os.environ.get("SOURCE_DATE_EPOCH"):
        if not re.fullmatch("[0-9]{1,12}", epoch):
            raise UsageError(f"SOURCE_DATE_EPOCH must be a number of seconds, not {epoch!r}")
        return int(epoch) * 1000
    read = registry.facts.names("listing", "fingerprint")
    folders = [ospath.abspath(folder) for folder in registry.folders]
    elsewhere = [path for path in read if not any(is_within(path, each) for each in folders)]
    commits = [_commit_time(folder, elsewhere) for folder in folders]
    if all(commits):
        return max(commits) * 1000
    return max(os.stat(path).st_mtime_ns for path in read) // 10**6


def _commit_time(folder: str, elsewhere: list[str]) -> int:
    """Returns the time of the last commit to these paths, which is the same in every clone.

    Returns 0 if the paths have uncommitted changes, or if git fails.
    """

    def git(*words: str) -> bytes:
        command = ["git", "--no-optional-locks", "-C", folder, *words]
        return subprocess.run(command, capture_output=True, check=True).stdout

    paths = ("--", ".", *elsewhere)
    with suppress(OSError, subprocess.CalledProcessError, ValueError):
        if git("status", "--porcelain", "--untracked-files=normal", *paths):
            return 0
        log = git(
            "log", "-1", "--first-parent", "--no-show-signature", "--format=%ct %H %P", *paths
        )
        time, commit, *parents = log.decode().split()
        # The oldest commit of a shallow clone hides its parents, so it seems to change every file.
        if not parents and b"\nparent " in git("cat-file", "commit", commit).partition(b"\n\n")[0]:
            raise UsageError(
                f"this shallow clone does not show when {folder} last changed, so the wheels "
                "would get another label than in a full clone",
                "Run `git fetch --unshallow`, or set SOURCE_DATE_EPOCH. A label that the lock or "
                "the output folder has for the same patches needs neither.",
            )
        return int(time)
    return 0
