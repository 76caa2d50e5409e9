"""The test files that a fix changes, and the repository as it was then."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from patchctl.authoring.rebase.bases import with_section
from patchctl.authoring.rebase.git import Repository
from patchctl.authoring.rebase.proof.changed import changed_tests, is_among_tests, is_test_file
from patchctl.authoring.rebase.proof.snapshot import Snapshot, is_storable
from patchctl.authoring.rebase.upstream import UpstreamDiff
from patchctl.diffs.section import Section
from patchctl.errors import Conflict
from patchctl.versions import parse_version

_COMMITS = re.compile(r"(?:[0-9a-f]{12}\.\.)?([0-9a-f]{12})")


class ChangedFile(NamedTuple):
    path: str
    tests: list[str]
    """The tests that the fix adds or changes, as `Class::test_it`."""


class Fix:
    def __init__(self, changes: list[UpstreamDiff], repository: Repository | None) -> None:
        self._repository = repository
        self._commits: list[str] = []
        """The last commit of each change, newest first."""
        self._files: dict[str, bytes] = {}
        self._tests: dict[str, list[str]] = {}
        self.partial: list[str] = []
        """The test files of which a diff holds only part."""
        for change in changes:
            if repository and (match := _COMMITS.fullmatch(change.origin)):
                self._commits[:0] = filter(None, [repository.find(match[1])])
            for section in change.sections:
                path = section.new_path or ""
                if is_among_tests(path) and is_storable(path):
                    self._read(path, section)
        self.paths = self._files.keys()

    def _read(self, path: str, section: Section) -> None:
        before = self._files.get(path)
        if self._repository and section.old_path and section.old_blob:
            before = self._repository.blob(section.old_blob) or before
        if before is None and (not section.old_path or section.may_create):
            before = b""
        with suppress(Conflict):
            if before is not None:
                self._files[path] = after = with_section(section, before)
                if path.endswith(".py"):
                    self._tests.setdefault(path, []).extend(changed_tests(before, after))
                return
        if is_test_file(path) and section.hunks and path not in self.partial:
            self.partial.append(path)

    def test_files(self) -> list[ChangedFile]:
        return [
            ChangedFile(path, list(dict.fromkeys(tests)))
            for path, tests in self._tests.items()
            if tests and path not in self.partial
        ]

    def snapshots(self, file: ChangedFile, package: str, version: str) -> list[Snapshot]:
        """The repository as the fix left it, and then with the release's own helpers."""
        found = [Snapshot(self._repository, self._commits[:1], self._files, {})]
        if self._repository and (
            tag := self._repository.release_tags(package).get(str(parse_version(version)))
        ):
            found.append(found[0].preferring(tag, {file.path: self._files[file.path]}))
        return found
