"""Runs git to merge a file, and to read a repository's commits."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from patchctl.engine.options import Options
from patchctl.errors import MachineError, UsageError
from patchctl.sources.download import redacted
from patchctl.system import ospath

# `git merge-file` exits with the number of conflicts, at most 127. A higher code is an error.
MOST_CONFLICTS = 127
# A git hook sets these, and they would lead git to the user's own repository.
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


def _git(folder: str, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    variables = {name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY}
    try:
        return subprocess.run(["git", "-C", folder, *arguments], env=variables, capture_output=True)
    except FileNotFoundError:
        raise MachineError(
            "merging a change needs git, which is not on PATH",
            "Install git and run this again. `apply` does not need it.",
        ) from None


def _complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    return redacted(result.stderr.decode(errors="replace").strip())


def merge_file(sides: Sequence[bytes], labels: Sequence[str]) -> bytes:
    """Returns the three-way merge of `sides` (ours, base, theirs), with any conflicts marked."""
    with tempfile.TemporaryDirectory(prefix="patchctl-") as folder:
        names = ("ours", "base", "theirs")
        for name, data in zip(names, sides, strict=True):
            with open(ospath.join(folder, name), "wb") as file:
                file.write(data)
        # --diff3 shows the base in a conflict, but also reports conflicts that --no-diff3 resolves.
        # So it is used only if --no-diff3 leaves a conflict.
        for style in ("--no-diff3", "--diff3"):
            options = [word for label in labels for word in ("-L", label)]
            result = _git(folder, "merge-file", "--stdout", style, *options, *names)
            if not 0 <= result.returncode <= MOST_CONFLICTS:
                raise MachineError(f"git merge-file failed: {_complaint(result)}")
            if not result.returncode:
                break
        return result.stdout


class Repository:
    def __init__(self, folder: str, shown: str, *, is_clone: bool) -> None:
        self._folder = folder
        self._is_clone = is_clone
        self._shown = shown

    def commit(self, revision: str) -> tuple[str, bytes]:
        """Returns a commit's short hash, and its message followed by its diff.

        A merge commit is compared with its first parent.
        """
        found = self._resolved(revision)
        # A clone lacks the commits that no branch has, such as a pull request's.
        if not found and self._is_clone:
            fetched = _git(self._folder, "fetch", "--quiet", "--", "origin", revision)
            found = "" if fetched.returncode else self._resolved("FETCH_HEAD")
        if not found:
            raise UsageError(f"--commit: {self._shown} has no commit {revision!r}")
        if not self._resolved(f"{found}^"):
            raise UsageError(
                f"--commit: {revision} has no parent in {self._shown}",
                "If that is a shallow clone, run `git fetch --deepen 1` in it.",
            )
        layout = "--format=commit %H%nAuthor: %an <%ae>%n%n%w(0,4,4)%B"
        message = self._read("log", "-1", "--no-show-signature", "--encoding=UTF-8", layout, found)
        # `:/` is the whole repository, even from a folder inside it.
        diff = self._read(
            "diff-tree", "-M", "--binary", "--full-index", f"{found}^", found, "--", ":/"
        )
        if not diff:
            raise UsageError(f"--commit: {revision} changes no file")
        return found[:12], message + diff

    def blob(self, hash: str) -> bytes | None:
        result = _git(self._folder, "cat-file", "blob", hash)
        return None if result.returncode else result.stdout

    def _resolved(self, revision: str) -> str:
        name = f"{revision}^{{commit}}"
        result = _git(self._folder, "rev-parse", "--verify", "--quiet", "--end-of-options", name)
        return "" if result.returncode else result.stdout.decode().strip()

    def _read(self, *arguments: str) -> bytes:
        result = _git(self._folder, *arguments)
        if result.returncode:
            raise MachineError(f"{self._shown} cannot be read: {_complaint(result)}")
        return result.stdout


@contextmanager
def opened(location: str, options: Options) -> Iterator[Repository]:
    """Yields the repository. A folder is read in place. A URL gets a temporary partial clone."""
    shown = redacted(location)
    if os.path.isdir(location):
        if (result := _git(location, "rev-parse", "--git-dir")).returncode:
            raise UsageError(f"--repo {shown}: {_complaint(result)}")
        yield Repository(location, shown, is_clone=False)
        return
    if ":" not in location:
        raise UsageError(f"--repo {shown} is neither a folder nor a URL")
    if options.offline:
        raise UsageError(f"with --offline, --repo must be a folder, not {shown}")
    options.progress(f"Cloning {shown}", 0, 0)
    with tempfile.TemporaryDirectory(prefix="patchctl-") as folder:
        result = _git(
            folder, "clone", "--quiet", "--bare", "--filter=blob:none", "--", location, "."
        )
        if result.returncode:
            raise MachineError(f"{shown} cannot be cloned: {_complaint(result)}")
        yield Repository(folder, shown, is_clone=True)
