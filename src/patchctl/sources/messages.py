"""The HTTP client's requests and responses. Importing this module does not load the client."""

from collections.abc import Iterator
from typing import NamedTuple

from patchctl.errors import MachineError
from patchctl.sources.locations import Location

CONNECTIONS = 8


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

    def __init__(self, shown: str, status: int, content_type: str, pause: float) -> None:
        hint = "Nothing was changed."
        if status in (401, 403):
            hint += " Check the login: in the URL, in a variable, in ~/.netrc or in keyring."
        wait = f"; the server asks to wait {pause:.0f} s" if pause else ""
        super().__init__(f"cannot download {shown}: HTTP {status}{wait}", hint)
        self.status = status
        self.content_type = content_type
        self.pause = pause
