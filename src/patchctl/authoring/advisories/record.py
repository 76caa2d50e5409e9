"""What OSV records say about one vulnerability. See https://ossf.github.io/osv-schema/."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

from packaging.version import Version

from patchctl.errors import Invalid
from patchctl.registry.manifest import ADVISORY_ID
from patchctl.versions import canonical_name, parse_version

_HASH = r"[0-9a-fA-F]{7,64}"
# The page of a commit on GitHub, GitLab, Gitea or Bitbucket, also inside a pull request.
_COMMIT_LINK = re.compile(rf"(https?://[^?#\s]+?)(?:/-|/pull/\d+)?/commits?/({_HASH})\b")
_BEFORE_ALL = Version("0.dev0")

Item = TypeVar("Item")


class NamedCommit(NamedTuple):
    repository: str
    hash: str


class VersionRange(NamedTuple):
    events: list[tuple[Version, str]]
    """Each event's version and kind, in order."""

    def at(self, kind: str) -> list[Version]:
        return [version for version, each in self.events if each == kind]

    def holds(self, version: Version) -> bool:
        if (limits := self.at("limit")) and version >= max(limits):
            return False
        is_affected = False
        for at, kind in self.events:
            if kind == "introduced" and version >= at:
                is_affected = True
            elif (kind == "fixed" and version >= at) or (kind == "last_affected" and version > at):
                is_affected = False
        return is_affected


class Affected(NamedTuple):
    """One entry of a record's `affected`."""

    package: str
    versions: set[Version | None]
    ranges: list[VersionRange]


class Advisory:
    """The records that are aliases of each other, read as one."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.summary = ""
        self.links: list[str] = []
        self.commits: list[NamedCommit] = []
        self.affected: list[Affected] = []

    @property
    def packages(self) -> list[str]:
        return list(dict.fromkeys(each.package for each in self.affected))

    def affects(self, package: str, version: Version) -> bool:
        return any(
            version in each.versions or any(span.holds(version) for span in each.ranges)
            for each in self.affected
            if each.package == package
        )

    def fixed_versions(self, package: str) -> list[Version]:
        """Where the records disagree, the earlier version may have only a part of the fix."""
        entries = (each for each in self.affected if each.package == package)
        named = {at for each in entries for span in each.ranges for at in span.at("fixed")}
        return sorted(each for each in named if not self.affects(package, each))

    def add(self, record: dict[str, Any]) -> None:
        """Raises `Invalid` if the record does not follow the schema."""
        self.ids = list(dict.fromkeys([*self.ids, *ids_of(record)]))
        self.summary = self.summary or " ".join(_value(record, "summary", str).split())
        for entry in _items(record, "affected", dict):
            package = _value(entry, "package", dict)
            # The commits of any other entry are passed over. In a record that OSV made from a CVE,
            # they are where a release was tagged, which need not be the fix.
            if _value(package, "ecosystem", str) == "PyPI":
                self._add_affected(canonical_name(_value(package, "name", str)), entry)
        for reference in _items(record, "references", dict):
            url = " ".join(_value(reference, "url", str).split())
            self.links.append(url)
            found = _COMMIT_LINK.match(url)
            if found and _value(reference, "type", str) != "INTRODUCED":
                self.commits.append(NamedCommit(found[1], found[2].lower()))
        self.links = list(dict.fromkeys(self.links))

    def _add_affected(self, package: str, entry: dict[str, Any]) -> None:
        ranges = []
        for span in _items(entry, "ranges", dict):
            events = list(_events(span))
            if _value(span, "type", str) != "GIT":
                ranges.append(_version_range(events))
                continue
            for kind, at in events:
                if kind == "fixed" and re.fullmatch(_HASH, at):
                    self.commits.append(NamedCommit(_value(span, "repo", str), at.lower()))
        versions = set(map(parse_version, _items(entry, "versions", str)))
        self.affected.append(Affected(package, versions, ranges))


def ids_of(record: dict[str, Any]) -> list[str]:
    """The record's id, and then its aliases."""
    id = _value(record, "id", str)
    if not re.fullmatch(ADVISORY_ID, id):
        raise Invalid("it has no valid `id`")
    aliases = _items(record, "aliases", str)
    return [id, *(each for each in aliases if re.fullmatch(ADVISORY_ID, each))]


def _events(span: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for event in _items(span, "events", dict):
        yield from ((kind, _value(event, kind, str)) for kind in event)


def _version_range(events: list[tuple[str, str]]) -> VersionRange:
    parsed = []
    for kind, text in events:
        if text == "0":
            parsed.append((_BEFORE_ALL, kind))
        elif version := parse_version(text):
            parsed.append((version, kind))
    # Where one stretch ends and the next begins on the same version, the version is affected.
    return VersionRange(sorted(parsed))


def _value(table: dict[str, Any], key: str, kind: type[Item]) -> Item:
    """The value of a key, or an empty one if the key is absent or null."""
    value = table.get(key) or kind()
    if not isinstance(value, kind):
        raise Invalid(f"`{key}` has the wrong type")
    return value


def _items(table: dict[str, Any], key: str, kind: type[Item]) -> list[Item]:
    items = _value(table, key, list)
    if not all(isinstance(each, kind) for each in items):
        raise Invalid(f"an item of `{key}` has the wrong type")
    return items
