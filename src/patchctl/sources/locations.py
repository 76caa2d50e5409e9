"""A place that lists a package's files: an index, or a page or folder of links."""

import math
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from patchctl.errors import Invalid, MachineError, UsageError
from patchctl.sources.download import parse_url, redacted
from patchctl.system import ospath
from patchctl.system.paths import is_url


class NoWheel(MachineError):
    """The index answered, and has no such wheel for the target."""


class Location(NamedTuple):
    url: str
    """The URL, which may include credentials. Messages must use `shown` instead."""
    named_by: str
    is_flat: bool = False
    """Whether the location is a single list for all packages, as with pip's `--find-links`."""
    verify: bool = True
    cert: str = ""
    client_cert: str = ""
    authenticate: str = "always"
    """When netrc's login is sent, in uv's words: "always", "auto" after a refusal, or "never"."""
    uses_keyring: bool = True
    keyring_service: str = ""
    """The name under which Poetry or PDM keeps the password."""
    cutoff: float = math.inf
    """Only files that were uploaded before this Unix time count."""
    absent_statuses: tuple[int, ...] = (404, 410)

    @property
    def address(self) -> str:
        """The URL without credentials, query or trailing slash, for comparing locations."""
        return redacted(self.url).rstrip("/")

    @property
    def shown(self) -> str:
        """The location as messages show it. A server's path is left out, as it may hold a token."""
        parts = urlsplit(self.address)
        place = self.address if parts.scheme == "file" else f"{parts.scheme}://{parts.netloc}"
        return f"{place} ({self.named_by})"

    def with_login(self, user: str, password: str) -> "Location":
        """A password in the URL wins."""
        parts = urlsplit(self.url)
        if not user + password or parts.password:
            return self
        name = quote(user, safe="") or parts.username or ""
        netloc = f"{name}:{quote(password, safe='')}@{host_of(self.url)}"
        return self._replace(url=parts._replace(netloc=netloc).geturl())

    def trusting(self, hosts: list[str]) -> "Location":
        return self._replace(verify=not is_among(self.url, hosts))


Route = list[list[Location]]
"""Groups of locations. The first group that has a package serves it, and the rest are not asked."""


def location(text: str, named_by: str, folder: str = ".", *, is_flat: bool = False) -> Location:
    """Makes a location from a URL, or from a path relative to `folder`."""
    if not is_url(text):
        text = text.removeprefix("file:")
        # Messages show a path in full, so a mistyped URL with a login must not pass for one.
        if re.search(r"^[^/\\]*@|\w\w:.*@", text):
            raise UsageError(f"{named_by}: the index's URL must begin with https:// or http://")
        text = Path(ospath.abspath(ospath.join(folder, ospath.expanduser(text)))).as_uri()
    try:
        url = parse_url(text.replace(" ", "%20"))
        _ = urlsplit(url).port
    except Invalid as error:
        raise UsageError(f"{named_by}: the index's URL {error}") from None
    except ValueError:
        raise UsageError(f"{named_by}: the index's URL has no valid host and port") from None
    return Location(url, named_by, is_flat)


def public_index() -> Location:
    """The index that installers use when none is configured."""
    from distlib.index import DEFAULT_INDEX

    url = urlsplit(DEFAULT_INDEX)._replace(path="/simple").geturl()
    return Location(url, "the default index")


def host_of(url: str) -> str:
    """The URL's host and port, without any login."""
    return urlsplit(url).netloc.rpartition("@")[2]


def is_among(url: str, hosts: list[str]) -> bool:
    """Whether `hosts` has the URL's host, alone or with its port."""
    names = {host.split("://")[-1].rstrip("/").lower() for host in hosts}
    return not names.isdisjoint({urlsplit(url).hostname, host_of(url).lower()})
