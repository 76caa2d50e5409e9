"""Finds the earlier commits that a change needs, and tries the change with them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from itertools import chain
from typing import NamedTuple

from patchctl.authoring.rebase.git import Span
from patchctl.authoring.rebase.lineage import Lineage
from patchctl.authoring.rebase.merge import Merger
from patchctl.authoring.rebase.renames import installed_as
from patchctl.errors import StateError, UsageError, counted
from patchctl.files.tree import Tree

# More commits than this are an upgrade, and no longer a backport.
MOST_COMMITS = 8
# How patchctl and Python say that a name is missing. The groups join into a dotted name.
_MISSING = (
    r"([\w.]+)'? is not defined",
    r"No module named '([\w.]+)'",
    r"module '([\w.]+)' has no attribute '(\w+)'",
)


class Obstacle(StateError):
    """A conflict, or a result that cannot work. An earlier commit may clear it."""

    def __init__(
        self, message: str, hint: str, lines: Mapping[str, list[range]], change: str = ""
    ) -> None:
        """`lines` has the files at fault, and for each the lines in conflict before `change`."""
        super().__init__(message, hint)
        self.lines, self.change = lines, change

    @property
    def names(self) -> list[str]:
        """The names that the result lacks."""
        found = (match for pattern in _MISSING for match in re.finditer(pattern, self.message))
        return list(dict.fromkeys(".".join(match.groups()) for match in found))


class Prerequisites(NamedTuple):
    commits: list[str]
    """The earlier commits, oldest first."""
    revisions: list[str]
    """The `--commit` options that take them too. It is empty if they cannot be taken."""
    is_enough: bool
    """Whether the series merges cleanly and can work."""


class HistorySearch:
    def __init__(self, lineage: Lineage, tree: Tree, attempt: Callable[[list[str]], None]) -> None:
        """`tree` is the release. `attempt` merges revisions into a copy, or raises `StateError`."""
        self._lineage, self._tree, self._attempt = lineage, tree, attempt
        self._repository = lineage.repository

    def find(self, changes: list[str], obstacle: Obstacle) -> Prerequisites:
        """Adds the commits behind each obstacle in turn, since they may need others themselves.

        If that leads to no clean merge, the result has only those behind the first obstacle.
        """
        spans = self._repository.spans
        if not all(name in spans for name in changes):
            # A saved diff does not say which commit it was made on.
            return Prerequisites([], [], False)
        given = [spans[name] for name in changes]
        series, first = given, None
        while needed := self._behind(obstacle, series):
            if len(series) + len(needed) > len(given) + MOST_COMMITS:
                return first or Prerequisites(needed, [], False)
            series = self._with(series, needed)
            revisions = [span.revision for span in series]
            added = [span.new for span in series if span not in given]
            found = Prerequisites(added, revisions, False)
            first = first or found
            try:
                self._attempt(revisions)
            except Obstacle as error:
                obstacle = error
            except (StateError, UsageError):
                # The commits just added cannot be taken at all.
                if first is found:
                    return found._replace(revisions=[])
                break
            else:
                return found._replace(is_enough=True)
        return first or Prerequisites([], [], False)

    def _behind(self, obstacle: Obstacle, series: list[Span]) -> list[str]:
        """Returns the commits that made the obstacle and that the series lacks, oldest first.

        It stops at one more than `MOST_COMMITS`.
        """
        lineage = self._lineage
        parent, paths = series[-1].old, list(obstacle.lines)
        if obstacle.change:
            parent = self._repository.spans[obstacle.change].old
        if not (release := self._release(parent, paths)):
            return []
        taken = {each for span in series for each in lineage.between(span.old, span.new)}
        found: set[str] = set()
        for name in obstacle.names:
            commits = lineage.defining(release, parent, name, paths)
            if not commits and "NameError" in obstacle.message:
                # A name for type checkers is missing only without `__future__`'s `annotations`.
                commits = lineage.defining(release, parent, "annotations", paths)
            found.update([each for each in commits if each not in taken][-1:])
        for commit in chain.from_iterable(
            lineage.changing(release, parent, *each) for each in obstacle.lines.items()
        ):
            found |= {commit} - taken
            if len(found) > MOST_COMMITS:
                break
        return [each for each in lineage.between(release, parent) if each in found]

    def _release(self, parent: str, paths: list[str]) -> str:
        installed = filter(None, (installed_as(path, self._tree) for path in paths))
        return self._lineage.release(parent, map(self._tree.read, installed))

    def _with(self, series: list[Span], commits: list[str]) -> list[Span]:
        """Puts each commit before the first change that was made on top of it."""
        series = list(series)
        for commit in commits:
            later = (self._repository.is_ancestor(commit, span.old) for span in series)
            at = next((at for at, is_later in enumerate(later) if is_later), 0)
            series.insert(at, Span(commit, f"{commit}^", commit))
        return series


def advice(
    earlier: Prerequisites,
    lineage: Lineage,
    merger: Merger,
    command_for: Callable[[list[str]], str],
) -> str:
    """Returns the hint that names the commits, and the command that takes them, or ""."""
    commits, revisions, is_enough = earlier
    if not commits:
        return ""
    count = counted(len(commits), "commit")
    if len(commits) > MOST_COMMITS:
        count = f"at least {count}"
    lines = [f"It builds on {count} that {merger.release} lacks:"]
    lines += [f"  {lineage.title(each)}" for each in commits]
    if revisions:
        outcome = "merges cleanly" if is_enough else "needs work by hand too, and perhaps more"
        before = f"move {merger.folder.path} away and " if merger.folder.edited() else ""
        lines.append(
            f"The whole series {outcome}. To take it, {before}run: {command_for(revisions)}"
        )
    return "\n".join(lines)
