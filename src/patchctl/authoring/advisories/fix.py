"""Chooses the package, the repository and the commits that an advisory stands for."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import compress, pairwise

from packaging.version import Version

from patchctl.authoring.advisories.record import Advisory
from patchctl.authoring.rebase.git import Repository
from patchctl.diffs.section import Section
from patchctl.errors import StateError, UsageError
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target
from patchctl.versions import parse_version

_SETS_VERSION = re.compile(rb"(?i)(_*version(_info|_tuple)?_*|__build__) *(:[^=]*)?= *[\"'(\d]")


def package_of(advisory: Advisory, target: Target) -> str:
    id, packages = advisory.ids[0], advisory.packages
    installed = list(filter(target.find, packages))
    if len(installed) == 1:
        return installed[0]
    if installed:
        raise UsageError(f"{id} is about {', '.join(installed)}", "Name one with --package.")
    if not packages:
        raise UsageError(
            f"{id} names no Python package", _with_links("Name it with --package.", advisory)
        )
    raise StateError(
        f"{id} is about {', '.join(packages)}, which {target.name} does not have",
        "Name the right --python.",
    )


def require_affected(advisory: Advisory, found: Distribution) -> None:
    """A record that is silent about the package does not stop a user who names it."""
    if found.name in advisory.packages and not advisory.affects(found.name, _release(found)):
        raise StateError(
            f"{found.name} {found.version} is not affected, according to {advisory.ids[0]}",
            _with_links(
                "No patch was written. If the record is wrong, give --fixes in place of "
                "--advisory, with --package, --repo and --commit.",
                advisory,
            ),
        )


def require_commit(advisory: Advisory) -> None:
    if not advisory.commits:
        raise StateError(
            f"{advisory.ids[0]} names no commit",
            _with_links("Find the fix, and add --repo and --commit, or --diff.", advisory),
        )


def trusted_repository(advisory: Advisory, found: Distribution) -> str:
    """The record's repository, if the package's own metadata names it too. Its tests will run."""
    metadata = found.metadata.metadata
    assert metadata is not None
    fields = ("Project-URL", "Home-page", "Download-URL")
    own = [_place(url.split(",")[-1]) for name in fields for url in metadata.get_all(name) or ()]
    named = list(dict.fromkeys(each.repository for each in advisory.commits))
    for place in map(_place, named):
        if "/" in place and any(f"{each}/".startswith(f"{place}/") for each in own):
            return f"https://{place}"
    if not named:
        raise UsageError(f"{advisory.ids[0]} names no repository, so --commit needs --repo")
    raise UsageError(
        f"{advisory.ids[0]} names a repository that the metadata of {found.name} does not: "
        + ", ".join(named),
        "Its code would go into the package, and its tests would run. "
        "If it is the package's own, give it as --repo.",
    )


def fixing_commits(advisory: Advisory, repository: Repository, found: Distribution) -> list[str]:
    """The record's commits on the branch nearest to the installed release, oldest first."""
    release = _release(found)
    tags = {Version(name): commit for name, commit in repository.release_tags(found.name).items()}
    named = set(map(repository.find, {each.hash for each in advisory.commits}))
    # A host also serves the commits of forks, which anybody can make.
    tips = repository.tips("--branches", "--tags", "--remotes")
    commits = {each for each in named if each and not _reached(repository, [each], tips)}
    are_all_known = commits == named
    if release in tags:
        # A record may also link to the commit that brought the bug in.
        commits = {each for each in commits if not repository.is_ancestor(each, tags[release])}

    for fixed in advisory.fixed_versions(found.name):
        if fixed > release and fixed in tags:
            # A commit that the repository lacks is in none of its releases.
            released = {each for each in commits if repository.is_ancestor(each, tags[fixed])}
            if released:
                return _series(repository, released)
    series = _series(repository, commits)
    if are_all_known and _is_one_line(repository, series):
        return series
    raise StateError(
        f"{repository.shown} does not show which commit of {advisory.ids[0]} is the fix for "
        f"{found.name} {found.version}",
        _with_links("Name it with --commit, or fetch the repository's branches.", advisory),
    )


def _is_one_line(repository: Repository, series: list[str]) -> bool:
    return bool(series) and all(repository.is_ancestor(*pair) for pair in pairwise(series))


def _series(repository: Repository, commits: set[str]) -> list[str]:
    """Puts parents first. A commit that one of the merges brings in is not taken twice."""
    merged = set()
    for commit in commits:
        merged.update(_reached(repository, [commit], without=[f"{commit}^"])[:-1])
    return [each for each in _reached(repository, commits) if each in commits - merged]


def _reached(
    repository: Repository, commits: Iterable[str], without: Iterable[str] = ()
) -> list[str]:
    """The history of `commits` that is not in the history of `without`, parents first."""
    lines = [*sorted(commits), *(f"^{each}" for each in without)]
    listing = ("rev-list", "--topo-order", "--reverse", "--ignore-missing", "--stdin")
    return repository.read(*listing, lines=lines).decode().split()


def version_files(sections: Iterable[Section]) -> list[str]:
    """The files in which only the version changes. A fix is often the release's last commit."""
    changed: dict[str, list[bytes]] = {}
    for section in sections:
        for hunk in section.hunks:
            lines = changed.setdefault(section.new_path or "", [])
            lines += compress(hunk.old, (mark == "-" for mark in hunk.marks.replace("+", "")))
            lines += compress(hunk.new, (mark == "+" for mark in hunk.marks.replace("-", "")))
    return [path for path, lines in changed.items() if path and _set_the_version(path, lines)]


def _set_the_version(path: str, lines: list[bytes]) -> bool:
    # Elsewhere, a plain VERSION may be that of a protocol or a format.
    is_its_own = "version" in posixpath.basename(path) or all(b"__" in line for line in lines)
    return is_its_own and all(map(_SETS_VERSION.match, lines))


@contextmanager
def offering_links(advisory: Advisory) -> Iterator[None]:
    """Gives a way out to a failure that has none, as when the commit changes nothing installed."""
    try:
        yield
    except StateError as error:
        hint = "A record may name only the release's commit. Name the fix with --commit."
        error.hint = error.hint or _with_links(hint, advisory)
        raise


def link_to(advisory: Advisory, commits: list[str]) -> str:
    """The record's link to the last of the commits that has one, or ""."""
    own = [link for commit in commits for link in advisory.links if f"/{commit[:7]}" in link]
    return next(reversed(own), "")


def _release(found: Distribution) -> Version:
    if not (version := parse_version(found.release)):
        raise StateError(f"{found.name} {found.version} has no version that a record could name")
    return Version(version.public)


def _place(url: str) -> str:
    """A URL's host and path, spelled in one way."""
    return re.sub(r"^[a-z+]+://(www\.)?|(\.git)?/*(#.*)?$", "", url.strip().lower())


def _with_links(hint: str, advisory: Advisory) -> str:
    if not advisory.links:
        return hint
    return "\n  ".join([f"{hint} The record's links:", *advisory.links])
