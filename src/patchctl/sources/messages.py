"""What the HTTP client takes and gives. Importing this does not load the client."""

from collections.abc import Iterator
from typing import NamedTuple

from patchctl.errors import MachineError
from patchctl.sources.locations import Location

CONNECTIONS = 8


class Request(NamedTuple):
    url: str
    shown: str
    limit: int
    place: Location | None = None
    """The index that the URL belongs to. Its login and certificates hold on its own origin."""
    token_variable: str = ""
    accept: str = ""
    """The types of a page. A page may be sent compressed; a file must come as it is."""
    byte_range: str = ""
    """Such as `0-99`, for a part of the file."""


class Response(NamedTuple):
    url: str
    """After any redirect."""
    content_type: str
    chunks: Iterator[bytes]
    size: int = 0
    """0 if it is not known."""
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
