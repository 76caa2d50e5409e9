"""Finds where a pull request starts. Its ref names only the last commit, and no target branch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Protocol

from patchctl.errors import UsageError

_REF = re.compile(r"((?:.*/)?(?:pull|merge-requests)/(\d+))/(?:head|merge)")


class History(Protocol):
    """What this module asks of a `git.Repository`."""

    shown: str

    def find(self, revision: str) -> str: ...

    def tips(self, *kinds: str) -> list[str]: ...

    def is_like_its_host(self) -> bool: ...

    def read(self, *arguments: str, lines: Sequence[str] = ()) -> bytes: ...


def ends(repository: History, revision: str) -> tuple[str, str] | None:
    """Returns the range A, B of a pull request, or None if `revision` names none that exists."""
    if not (match := _REF.fullmatch(revision)):
        return None
    stem, number = match.groups()
    head, trial = repository.find(f"{stem}/head"), repository.find(f"{stem}/merge")
    # The host's trial merge joins the target branch and the head, unless it is out of date.
    if trial:
        parents = _words(repository, "rev-parse", f"{trial}^@")
        if len(parents) == 2 and head in ("", parents[1]):
            return parents[0], parents[1]
    elif not head:
        return None
    hint = "Give --commit A..B, where A is the commit before its first, or the branch it is for."
    if head:
        if start := _before_named_merge(repository, head, number):
            return start, head
        start = _on_default_branch(repository, head)
        if start and repository.is_like_its_host() and _are_its_own(repository, start, head):
            return start, head
        hint += f"\nB is {head[:12]}."
    raise UsageError(f"--commit: {repository.shown} does not show where {revision} starts", hint)


def _before_named_merge(repository: History, head: str, number: str) -> str:
    """Returns the first parent of the one merge of `head` that cites the request's number."""
    tips = repository.tips("--branches", "--remotes")
    return _before_merge(repository, head, tips, "-E", f"--grep=[#!]{number}([^0-9]|$)")


def _on_default_branch(repository: History, head: str) -> str:
    """Returns the default branch as it was without `head`, or "" if no commit shows that."""
    default = repository.find("HEAD")
    if not default or _words(repository, "rev-list", "-1", head, f"^{default}"):
        return default
    return _before_merge(repository, head, [default], "--first-parent")


def _before_merge(repository: History, head: str, tips: list[str], *filters: str) -> str:
    arguments = ("rev-list", "--merges", "--parents", *filters, "--stdin")
    merges = repository.read(*arguments, lines=[*tips, f"^{head}"]).decode().splitlines()
    found = {words[1] for words in map(str.split, merges) if words[2:] == [head]}
    return found.pop() if len(found) == 1 else ""


def _are_its_own(repository: History, start: str, head: str) -> bool:
    """Whether no commit of `start..head` can belong to a branch that the request is aimed at."""
    commits = set(_words(repository, "rev-list", head, f"^{start}"))
    if len(commits) == 1:
        return True
    tips = [*repository.tips("--branches", "--tags"), f"^{start}"]
    lines = repository.read("rev-list", "--first-parent", "--stdin", lines=tips)
    return commits.isdisjoint(lines.decode().split())


def _words(repository: History, *arguments: str) -> list[str]:
    return repository.read(*arguments).decode().split()
