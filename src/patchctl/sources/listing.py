"""Reads the files that one location has for a package."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from patchctl import limits
from patchctl.errors import MachineError
from patchctl.model import Progress
from patchctl.sources.locations import Location
from patchctl.sources.messages import HttpRequest, HttpResponse, Refused
from patchctl.system.urls import path_of
from patchctl.versions import canonical_name, has_label, parse_version

if TYPE_CHECKING:
    from patchctl.sources.http import Client

PAGE_BYTES = 256 * limits.MIB
_JSON = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{_JSON}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_SDIST = re.compile(r"(.+)-([^-]+)\.(?:tar\.\w+|tgz|zip)")


class FileLink(NamedTuple):
    url: str
    sha256: str = ""
    requires_python: str = ""
    is_yanked: bool = False

    @property
    def name(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]


class File(NamedTuple):
    link: FileLink
    place: Location
    version: Version
    tags: frozenset[Tag] = frozenset()
    """Empty for an sdist."""
    build: tuple[Any, ...] = ()

    @property
    def is_release(self) -> bool:
        """False for a patched wheel, whose version has patchctl's local label."""
        return not has_label(str(self.version))


def files_at(
    place: Location, package: str, client: Client, progress: Progress
) -> list[File] | None:
    """Returns the package's files at this location, or None if the package is unknown there."""
    links = _links(place, package, client, progress)
    files = [file for link in links or () if (file := _file(link, place, package))]
    return None if links is None or (place.is_flat and not files) else files


def _file(link: FileLink, place: Location, package: str) -> File | None:
    name = link.name
    if not canonical_name(name).startswith(f"{package}-"):
        return None
    if sdist := _SDIST.fullmatch(name):
        release = parse_version(sdist[2]) if canonical_name(sdist[1]) == package else None
        return File(link, place, release) if release else None
    try:
        owner, version, build, tags = parse_wheel_filename(name)
    except ValueError:
        return None
    return File(link, place, version, tags, build) if owner == package else None


def _links(
    place: Location, package: str, client: Client, progress: Progress
) -> list[FileLink] | None:
    parts = urlsplit(place.url)
    path = parts.path if place.is_flat else f"{parts.path.rstrip('/')}/{package}/"
    url = parts._replace(path=path).geturl()
    if parts.scheme == "file" and os.path.isdir(folder := path_of(url)):
        if place.is_flat or not os.path.exists(f"{folder}/index.html"):
            return [FileLink(each.as_uri()) for each in sorted(Path(folder).iterdir())]
        url += "index.html"
    # A local index that does not exist is skipped, as in pip.
    if parts.scheme == "file" and not os.path.isfile(path_of(url)):
        return None
    if path.endswith(".whl"):
        return [_link(url, {})]

    shown = f"the list of {package}'s files from {place.shown}"
    request = HttpRequest(url, shown, PAGE_BYTES, place, accept=_ACCEPT)
    try:
        links = client.get(request, _parsed, progress)
    except Refused as refusal:
        if refusal.status in place.absent_statuses:
            return None
        if refusal.status != 403 or "/xml" not in refusal.content_type:
            raise
        # A storage bucket answers 403 for a missing path too. If the index's front page opens, the
        # login is valid, so the package is simply absent.
        front = request._replace(url=parts._replace(path=parts.path.rstrip("/") + "/").geturl())
        client.get(front, lambda _: None, progress)
        return None
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError):
        raise MachineError(f"{shown} is not a valid index page") from None
    return [link for link in links if parts.scheme == "file" or not link.url.startswith("file:")]


def _parsed(response: HttpResponse) -> list[FileLink]:
    text = b"".join(response.chunks).decode("utf-8-sig", "replace")
    if response.content_type.startswith(_JSON):
        return list(_from_json(json.loads(text)["files"], response.url))
    page = _Page(response.url)
    page.feed(text)
    return page.links


def _from_json(files: Iterable[dict[str, Any]], base: str) -> Iterator[FileLink]:
    for file in files:
        yield FileLink(
            urljoin(base, file["url"]),
            file.get("hashes", {}).get("sha256", "").lower(),
            str(file.get("requires-python") or ""),
            bool(file.get("yanked")),
        )


def _link(url: str, attributes: dict[str, str | None]) -> FileLink:
    url, _, fragment = url.partition("#")
    digest = parse_qs(fragment).get("sha256", [""])[0].lower()
    requires_python = attributes.get("data-requires-python") or ""
    return FileLink(url, digest, requires_python, "data-yanked" in attributes)


class _Page(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._base = url
        self.links: list[FileLink] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        href = attributes.get("href")
        if href and tag == "base":
            self._base = urljoin(self._base, href)
        elif href and tag == "a":
            self.links.append(_link(urljoin(self._base, href), attributes))
