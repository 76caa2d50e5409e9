"""The test files that a fix changes, and the repository as it was then."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from patchctl.authoring.rebase.bases import with_section
from patchctl.authoring.rebase.git import Repository
from patchctl.authoring.rebase.proof.changed import (
    changed_tests,
    is_among_tests,
    is_test_file,
    tests_naming,
)
from patchctl.authoring.rebase.proof.snapshot import Snapshot, is_storable
from patchctl.authoring.rebase.upstream import UpstreamDiff
from patchctl.diffs.section import Section
from patchctl.errors import Conflict
from patchctl.system.paths import parents
from patchctl.versions import parse_version

MOST_READERS = 50
_COMMITS = re.compile(r"(?:[0-9a-f]{12}\.\.)?([0-9a-f]{12})")


class ChangedFile(NamedTuple):
    path: str
    tests: list[str]
    """The tests that the fix adds or changes, as `Class::test_it`."""


class Fix:
    def __init__(self, changes: list[UpstreamDiff], repository: Repository | None) -> None:
        self._repository = repository
        commits = []
        self._files: dict[str, bytes] = {}
        self._tests: dict[str, list[str]] = {}
        self.partial: list[str] = []
        """The test files of which a diff holds only part."""
        for change in changes:
            if repository and (match := _COMMITS.fullmatch(change.origin)):
                commits = list(filter(None, [repository.find(match[1])]))
            for section in change.sections:
                path = section.new_path or ""
                if is_among_tests(path) and is_storable(path):
                    self._read(path, section)
        self.paths = self._files.keys()
        self.snapshot = Snapshot(repository, commits, self._files, {})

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
        """If no test has changed, the cases may be data: then these are the tests that read it."""
        found = [
            ChangedFile(path, list(dict.fromkeys(tests)))
            for path, tests in self._tests.items()
            if tests and path not in self.partial
        ]
        data = [path for path in self._files if not path.endswith(".py")]
        return found or list(self._readers(data))

    def _readers(self, data: list[str]) -> Iterator[ChangedFile]:
        # The folder's name is tried too, for a test that lists it.
        words = {word for path in data for word in path.split("/")[1:][-2:]}
        folders = {folder for path in data for folder in parents(path)}
        near = [path for path in self.snapshot.paths if posixpath.dirname(path) in folders]
        for path in sorted(filter(is_test_file, near))[:MOST_READERS]:
            text = self.snapshot.read(path)
            if tests := [test for word in sorted(words) for test in tests_naming(word, text)]:
                yield ChangedFile(path, list(dict.fromkeys(tests)))

    def snapshots(self, file: ChangedFile, package: str, version: str) -> list[Snapshot]:
        """The repository as the fix left it, and then with the release's own helpers."""
        tags = self._repository.release_tags(package) if self._repository else {}
        if not (tag := tags.get(str(parse_version(version)))):
            return [self.snapshot]
        data = (path for path in self._files if not path.endswith(".py"))
        return [self.snapshot, self.snapshot.preferring(tag, [file.path, *data])]
