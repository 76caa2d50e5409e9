"""The local version label of a patched wheel: `patchctl.NUMBER.hDIGEST`.

Installers order labels by NUMBER. A numeric part sorts above a part with letters, so these labels
also sort above a label with no number, `patchctl.hDIGEST`.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from packaging.utils import parse_wheel_filename

from patchctl.errors import UsageError
from patchctl.registry.load import Registry
from patchctl.system import ospath
from patchctl.system.paths import is_within
from patchctl.versions import LOCAL_LABEL, without_label


def labelled(version: str, digest: str, changed_at: int, earlier: list[str]) -> str:
    """Returns `version` with a label that sorts above those of the `earlier` versions.

    If the highest earlier label has the same digest, that label is used again.
    """
    # The "h" keeps a digest that is all digits from being read as a number.
    ending = f"h{digest[:12]}"
    labels = (re.search(rf"{LOCAL_LABEL}\.(\d+)\.(\w+)$", each) for each in earlier)
    highest, its_ending = max(((int(m[1]), m[2]) for m in labels if m), default=(0, ""))
    number = highest if its_ending == ending else max(changed_at, highest + 1)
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
        command = ["git", "--no-optional-locks", "-C", folder, *words, "--", ".", *elsewhere]
        return subprocess.run(command, capture_output=True, check=True).stdout

    with suppress(OSError, subprocess.CalledProcessError, ValueError):
        if not git("status", "--porcelain", "--untracked-files=normal"):
            return int(git("log", "-1", "--first-parent", "--no-show-signature", "--format=%ct"))
    return 0
