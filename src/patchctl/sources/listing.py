"""Reads the files that one location has for a package."""

from __future__ import annotations

import json
import math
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
from patchctl.sources.cutoff import timestamp
from patchctl.sources.locations import Location
from patchctl.sources.messages import HttpRequest, HttpResponse, Refused
from patchctl.system.urls import path_of
from patchctl.versions import canonical_name, has_label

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
    upload_time: str = ""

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
    if links is None:
        return None
    files = list(filter(None, (_file(link, place, package) for link in links)))
    if place.is_flat:
        return files or None
    if place.cutoff == math.inf:
        return files
    # As in uv, a file with no upload time counts as too new, though not in a flat list.
    return [file for file in files if timestamp(file.link.upload_time) < place.cutoff]


def _file(link: FileLink, place: Location, package: str) -> File | None:
    try:
        if sdist := _SDIST.fullmatch(link.name):
            owner, file = canonical_name(sdist[1]), File(link, place, Version(sdist[2]))
        else:
            owner, version, build, tags = parse_wheel_filename(link.name)
            file = File(link, place, version, tags, build)
    except ValueError:
        return None
    if owner != package:
        return None
    return file


def _links(
    place: Location, package: str, client: Client, progress: Progress
) -> list[FileLink] | None:
    parts = urlsplit(place.url)
    if parts.path.endswith(".whl"):
        return [_link(place.url, {})]
    url = place.url
    if not place.is_flat:
        url = parts._replace(path=f"{parts.path.rstrip('/')}/{package}/").geturl()
    if parts.scheme != "file":
        return _page(url, place, package, client, progress)
    path = Path(path_of(url))
    if not place.is_flat and (path / "index.html").exists():
        return _page(f"{url}index.html", place, package, client, progress)
    if path.is_dir():
        return [FileLink(each.as_uri()) for each in sorted(path.iterdir())]
    if path.is_file():
        return _page(url, place, package, client, progress)
    # A local index that does not exist is skipped, as in pip.
    return None


def _page(
    url: str, place: Location, package: str, client: Client, progress: Progress
) -> list[FileLink] | None:
    parts = urlsplit(place.url)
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
            str(file.get("upload-time")),
        )


def _link(url: str, attributes: dict[str, str]) -> FileLink:
    url, _, fragment = url.partition("#")
    digest = parse_qs(fragment).get("sha256", [""])[0].lower()
    requires_python = attributes.get("data-requires-python", "")
    upload_time = attributes.get("data-upload-time", "")
    return FileLink(url, digest, requires_python, "data-yanked" in attributes, upload_time)


class _Page(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._base = url
        self.links: list[FileLink] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        url = urljoin(self._base, attributes.get("href", ""))
        if tag == "base":
            self._base = url
        elif tag == "a":
            self.links.append(_link(url, attributes))
