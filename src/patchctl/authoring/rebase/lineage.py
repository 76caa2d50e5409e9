"""Asks a repository what became of a file, or of its lines, since the installed release."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from patchctl.authoring.rebase.git import Repository
from patchctl.diffs.content import SHA256_DIGITS, blob_id
from patchctl.versions import parse_version

# git merges with this limit on the number of files that it compares to find renames.
_RENAME_LIMIT = "-l7000"
# Lists each commit with the hashes of the files that it changes, and needs none of those files.
_RAW = ("--format=%H", "--raw", "--no-renames", "--no-abbrev")
_DEFINES = "(def|class) +{0}[(: ]|import.*[ (]{0}[ ,)]|import.*[ (]{0}$|^ *{0} *([:=,]|$)"


class Lineage:
    def __init__(self, repository: Repository, package: str, version: str) -> None:
        self.repository = repository
        self._package, self._version = package, version
        self._renames: dict[tuple[str, ...], dict[str, str]] = {}

    @cached_property
    def _tag(self) -> str:
        """The hash of the commit that is tagged as the release, or ""."""
        wanted = parse_version(self._version.partition("+")[0])
        tags = self.repository.release_tags(self._package).items()
        return next((hash for version, hash in tags if parse_version(version) == wanted), "")

    def former_names(self, commit: str, path: str) -> Iterator[str]:
        """Yields what the file at `path` in `commit` may be called in the release, best first."""
        if self._tag and (name := self._renamed(self._tag, commit).get(path)):
            yield name
        # A file that changed much since the release is still like itself at each rename.
        bound = [f"^{self._tag}"] if self._tag else []
        adding = ("-1", "--no-renames", "--diff-filter=A")
        while found := self._log(*adding, commit, *bound, "--", f":(literal){path}"):
            if not (path := self._renamed(found[0]).get(path, "")):
                return
            yield path
            commit = f"{found[0]}^"

    def release(self, commit: str, installed: Iterable[bytes]) -> str:
        """Returns the release's commit, or "".

        With no tag, that is the ancestor of `commit` that made one of these installed files.
        """
        if self._tag:
            return self._tag
        algorithm = "sha256" if len(commit) == SHA256_DIGITS else "sha1"
        for data in installed:
            blob = blob_id(data, algorithm)
            listed = self.repository.read("log", *_RAW, f"--find-object={blob}", commit, "--")
            making = rf"(?m)^(\w+)\n\n(?::.*\n)*?:\d+ \d+ \w+ {blob} "
            if found := re.findall(making, listed.decode(errors="replace")):
                return str(found[-1])
        return ""

    def changing(self, release: str, commit: str, path: str, lines: list[range]) -> Iterator[str]:
        """Yields the commits since `release` that changed these lines of `commit`'s file."""
        if lines:
            self._fetch(release, commit, [_anywhere(path.rpartition("/")[2])])
        # git may abort if it is given several ranges at once.
        for each in lines:
            yield from self._log(f"-L{each.start + 1},{each.stop}:{path}", f"{release}..{commit}")

    def defining(self, release: str, commit: str, name: str, paths: list[str]) -> list[str]:
        """Returns the commits since `release` that changed how these files define the name.

        A dotted name is looked for in its module instead, and may itself be a module.
        """
        *packages, word = name.split(".")
        files, span = list(map(_anywhere, paths)), f"{release}..{commit}"
        if packages:
            files = _module_files(packages)
        elif not files:
            return []
        self._fetch(release, commit, files)
        found = self._log(f"-G{_DEFINES.format(word)}", span, "--", *files)
        if packages and not found:
            return self._log("--diff-filter=A", span, "--", *_module_files([*packages, word]))
        return found

    def between(self, old: str, new: str) -> list[str]:
        """Returns the commits of a range, each after its ancestors."""
        return self._log("--topo-order", "--reverse", f"{old}..{new}")

    def title(self, commit: str) -> str:
        """Returns the commit's short hash and subject."""
        line = self.repository.read("log", "-1", "--format=%s", commit, "--")
        return f"{commit[:12]} {line.decode(errors='replace').strip()}"

    def _log(self, *arguments: str) -> list[str]:
        """Returns the hashes that `git log` finds, newest first, less merges and root commits."""
        found = self.repository.read_fetching("log", "-s", "--format=%H %P", *arguments)
        rows = map(str.split, found.decode(errors="replace").splitlines())
        return [row[0] for row in rows if len(row) == 2]

    def _renamed(self, *commits: str) -> dict[str, str]:
        """Maps new names to old ones, for one commit or between two."""
        if commits not in self._renames:
            listing = ("-r", "-z", "--no-commit-id", "--name-status", "--diff-filter=R")
            found = self.repository.read_fetching(
                "diff-tree", "-M", _RENAME_LIMIT, *listing, *commits, "--", ":/"
            )
            words = os.fsdecode(found).split("\0")
            self._renames[commits] = dict(zip(words[2::3], words[1::3], strict=True))
        return self._renames[commits]

    def _fetch(self, release: str, commit: str, files: list[str]) -> None:
        listed = self.repository.read("log", *_RAW, f"{release}..{commit}", "--", *files)
        found = listed.decode(errors="replace")
        hashes = {each for pair in re.findall(r"(?m)^:\d+ \d+ (\w+) (\w+)", found) for each in pair}
        self.repository.fetch_blobs([each for each in hashes if each.strip("0")])


def _anywhere(path: str) -> str:
    """Returns a pathspec for `path` under any folder, since the package may have moved."""
    return ":(top,glob)**/" + re.sub(r"[][*?\\]", r"\\\g<0>", path)


def _module_files(names: list[str]) -> list[str]:
    stem = "/".join(names)
    return [_anywhere(f"{stem}.py"), _anywhere(f"{stem}/__init__.py")]
