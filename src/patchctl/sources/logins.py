"""Finds the `Authorization` header for a URL."""

from __future__ import annotations

import base64
import netrc
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from patchctl.errors import MachineError
from patchctl.sources.locations import Location, host_of
from patchctl.system import ospath

KEYRING_SECONDS = 120
_PORTS = {"http": 80, "https": 443}


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or _PORTS.get(parts.scheme, 0)


def may_share_login(url: str, other: str) -> bool:
    """Whether the login for `url` may be sent to `other`.

    That is so for the same origin, and for an upgrade from http to https on the same host.
    """
    host = urlsplit(url).hostname
    pair = origin(url), origin(other)
    return pair[0] == pair[1] or pair == (("http", host, 80), ("https", host, 443))


def basic(user: str, password: str) -> str:
    pair = f"{user}:{password}".encode(errors="surrogateescape")
    return f"Basic {base64.b64encode(pair).decode()}"


def _written(url: str) -> tuple[str, str]:
    """The user and the password in the URL."""
    user, _, password = urlsplit(url).netloc.rpartition("@")[0].partition(":")
    return unquote(user, errors="surrogateescape"), unquote(password, errors="surrogateescape")


def from_url(url: str) -> str:
    """Returns the header for the login in the URL, or ""."""
    if any(login := _written(url)):
        return basic(*login)
    return ""


def from_netrc(url: str) -> str:
    """Returns the header for netrc's login, or "". A password or another user in the URL wins."""
    # An unreadable netrc is ignored, as in pip and curl.
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        path = ospath.expanduser(os.environ.get("NETRC", "~/.netrc"))
        found = netrc.netrc(path).authenticators(str(urlsplit(url).hostname))
        if found and _written(url) in (("", ""), (found[0], "")):
            return basic(found[0], found[2] or "")
    return ""


def from_variable(url: str, variable: str) -> str:
    """Returns the header for the token in an environment variable.

    If the URL names a user, the token is that user's password. Otherwise it is a bearer token.
    """
    token = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[ -~]+", token):
        cause = "holds more than one line of ASCII" if token else "is not set"
        raise MachineError(
            f"the download's token comes from ${variable}, which {cause}", "Nothing was changed."
        )
    if user := _written(url)[0]:
        return basic(user, token)
    return f"Bearer {token}"


def from_keyring(place: Location, python: str) -> str:
    """Returns the header for a login from the `keyring` program, which pip and uv also use.

    The program is looked for beside the target's Python, beside patchctl's, and on PATH.
    """
    folders = [os.path.dirname(python), os.path.dirname(sys.executable), *os.get_exec_path()]
    program = shutil.which("keyring", path=os.pathsep.join(folders))
    if not program:
        return ""
    parts = urlsplit(place.url)
    user, host = _written(place.url)[0], host_of(place.url)
    services = (place.keyring_service, f"{parts.scheme}://{host}{parts.path}", host)
    for service in filter(None, services):
        words, known = ["--mode", "creds", "get", service], []
        if user:
            words, known = ["get", service, user], [user]
        with suppress(subprocess.SubprocessError):
            answer = subprocess.run(
                [program, *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=KEYRING_SECONDS,
                check=True,
            )
            lines = os.fsdecode(answer.stdout).splitlines()
            if len(login := [*known, *lines]) == 2:
                return basic(*login)
    return ""
