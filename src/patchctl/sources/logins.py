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


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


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


def from_url(url: str) -> str:
    """Returns the header for the login in the URL, else for the login in netrc, else ""."""
    parts = urlsplit(url)
    user, password = (
        unquote(each or "", errors="surrogateescape") for each in (parts.username, parts.password)
    )
    if not password:
        # An unreadable netrc is ignored, as in pip and curl.
        with suppress(OSError, ValueError, netrc.NetrcParseError):
            path = ospath.expanduser(os.environ.get("NETRC") or "~/.netrc")
            found = netrc.netrc(path).authenticators(parts.hostname or "")
            if found and user in ("", found[0]):
                return basic(found[0], found[2] or "")
    return basic(user, password) if user or password else ""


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
    user = urlsplit(url).username
    return basic(unquote(user), token) if user else f"Bearer {token}"


def from_keyring(place: Location, python: str) -> str:
    """Returns the header for a login from the `keyring` program, which pip and uv also use.

    The program is looked for beside the target's Python, beside patchctl's, and on PATH.
    """
    folders = [os.path.dirname(python), os.path.dirname(sys.executable), *os.get_exec_path()]
    program = shutil.which("keyring", path=os.pathsep.join(folders))
    parts = urlsplit(place.url)
    user, host = unquote(parts.username or ""), host_of(place.url)
    services = (place.keyring_service, f"{parts.scheme}://{host}{parts.path}", host)
    for service in filter(None, services if program else ()):
        words = ["get", service, user] if user else ["--mode", "creds", "get", service]
        with suppress(subprocess.SubprocessError):
            answer = subprocess.run(
                [str(program), *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=KEYRING_SECONDS,
                check=True,
            )
            lines = os.fsdecode(answer.stdout).splitlines()
            if len(login := [user, *lines] if user else lines) == 2:
                return basic(*login)
    return ""
