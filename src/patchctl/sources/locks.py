"""What the project's lock file says of a package: its release, its source and its hashes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from patchctl.sources.settings.project import Project, Settings, gathered
from patchctl.sources.settings.requirements import Requirements
from patchctl.versions import canonical_name, has_label, without_label

_DIRECT = ("git", "url", "path", "editable", "directory", "virtual")


class LockedFile(NamedTuple):
    name: str
    """A requirements file gives only hashes, so there this is ""."""
    hash: str
    """As `sha256:…`, or "" if the lock file has none."""
    url: str = ""


class Locked(NamedTuple):
    path: str
    """The lock file."""
    version: str
    files: list[LockedFile]
    index_url: str = ""
    """The URL or folder of the index, if the lock file names one."""
    direct: str = ""
    """The URL or path of the source, if the package comes from no index."""

    @property
    def is_patched(self) -> bool:
        """Whether the lock has a patched wheel. Its source and hashes are not the release's."""
        return has_label(self.version)

    @property
    def release(self) -> str:
        return without_label(self.version)


def locked(project: Project, package: str) -> list[Locked]:
    """The package's entries in the project's lock. A lock may have one for each platform."""
    for name in _FORMATS:
        if project.paths(name):
            return locked_in(project, name, package)
    return list(_pinned(Requirements(project), package))


def locked_in(project: Project, name: str, package: str) -> list[Locked]:
    """The package's entries in the nearest lock file of that name."""
    files = project.files(name)[:1]
    entries = gathered(files, "package") + gathered(files, "packages")
    return [
        _FORMATS[name](each) for each in entries if canonical_name(each.text("name")) == package
    ]


def _uv(entry: Settings) -> Locked:
    source = entry.table("source")
    files = _files(entry.tables("wheels") + entry.tables("sdist"))
    direct = "".join(map(source.text, _DIRECT))
    return Locked(entry.path, entry.text("version"), files, source.text("registry"), direct)


def _poetry(entry: Settings) -> Locked:
    source = entry.table("source")
    found = _pdm(entry)
    if source.text("type") == "legacy":
        return found._replace(index_url=source.text("url"))
    return found._replace(direct=source.text("url"))


def _pdm(entry: Settings) -> Locked:
    files = _files(entry.tables("files"))
    direct = "".join(map(entry.text, ("git", "url", "path")))
    return Locked(entry.path, entry.text("version"), files, direct=direct)


def _pylock(entry: Settings) -> Locked:
    files = [
        _file(each, f"{algorithm}:{digest}")
        for each in entry.tables("wheels") + entry.tables("sdist") + entry.tables("archive")
        for algorithm, digest in each.table("hashes").values.items()
    ]
    sources = entry.tables("vcs") + entry.tables("directory") + entry.tables("archive")
    direct = "".join(map(_url, sources))
    return Locked(entry.path, entry.text("version"), files, entry.text("index"), direct)


def _url(entry: Settings) -> str:
    return entry.text("url") or entry.text("path")


def _files(entries: list[Settings]) -> list[LockedFile]:
    return [_file(each, each.text("hash")) for each in entries]


def _file(entry: Settings, hash: str) -> LockedFile:
    url = _url(entry)
    name = entry.text("name") or entry.text("file") or entry.text("filename")
    return LockedFile(name or unquote(urlsplit(url).path).rpartition("/")[2], hash.lower(), url)


def _pinned(requirements: Requirements, package: str) -> Iterator[Locked]:
    for path, text in requirements.about(package):
        if pin := re.match(r"[^;@]*?===?\s*([^\s;,*]+)(?:[\s;]|$)", text):
            hashes = re.findall(r"--hash[\s=]+(\w+:\w+)", text)
            yield Locked(path, pin[1], [LockedFile("", each.lower()) for each in hashes])


# An installer's own lock comes first, since the others may be stale exports of it.
_FORMATS = {"uv.lock": _uv, "poetry.lock": _poetry, "pdm.lock": _pdm, "pylock.toml": _pylock}
