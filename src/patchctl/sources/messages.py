"""The HTTP client's requests and responses. Importing this module does not load the client."""

from collections.abc import Iterator
from typing import NamedTuple

from patchctl.errors import MachineError
from patchctl.sources.locations import Location

CONNECTIONS = 8
_LOGINS = """ The login is missing or wrong. Give one in any of these ways:
  user:password@ in the URL, also that of --index-url
  ~/.netrc, or the file that NETRC names
  the keyring program; uv needs keyring-provider = "subprocess"
  for uv, UV_INDEX_<NAME>_USERNAME and _PASSWORD; the store of `uv auth` is not read
  for Poetry, POETRY_HTTP_BASIC_<NAME>_USERNAME and _PASSWORD, or its auth.toml
  for PDM, pypi.<name>.username and .password in its configuration
  for a step's URL, the variable that its token-env names"""


class HttpRequest(NamedTuple):
    url: str
    shown: str
    limit: int
    place: Location | None = None
    """The index that the URL belongs to. Its login is sent only to the index's own origin."""
    token_variable: str = ""
    accept: str = ""
    """The `Accept` header, set only for index pages. Pages may arrive compressed; files may not."""
    byte_range: str = ""
    """Such as `0-99`, for a part of the file."""


class HttpResponse(NamedTuple):
    url: str
    """The final URL, after any redirects."""
    content_type: str
    chunks: Iterator[bytes]
    size: int = 0
    """The body's length in bytes, or 0 if it is not known."""
    has_ranges: bool = False


class Refused(MachineError):
    """The server answered with an error."""

    def __init__(
        self, shown: str, status: int, content_type: str, pause: float, text: str = ""
    ) -> None:
        message = f"cannot download {shown}: HTTP {status}"
        if pause:
            message += f"; the server asks to wait {pause:.0f} s"
        hint = "Nothing was changed."
        if status in (401, 403):
            hint += _LOGINS
        super().__init__(message, hint)
        self.status = status
        self.content_type = content_type
        self.pause = pause
        self.text = text
        """The start of the answer, if that is JSON."""
