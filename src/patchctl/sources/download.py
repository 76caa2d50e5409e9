"""A file that a step needs from elsewhere, pinned by its digest."""

import re
from typing import NamedTuple

from patchctl import fields
from patchctl.errors import Invalid

# The message does not quote the value, which may be the token itself.
_VARIABLE = fields.require(
    lambda name: re.fullmatch(r"[A-Z_][A-Z0-9_]*", name),
    "must be a variable's name in capitals, not its value",
)
TOKEN_ENV = fields.Key(
    "token-env",
    fields.STRING.then(_VARIABLE),
    "The variable that holds the download's token.",
    default="",
)


class Download(NamedTuple):
    sha256: str
    origin: str
    """A URL, or `name==version` for a wheel from the package index."""
    limit: int
    token_variable: str = ""
    other_platforms: tuple[str, ...] = ()
    """The digests of the release's other wheels. One of them may suit the target better."""

    @property
    def digests(self) -> tuple[str, ...]:
        return self.sha256, *self.other_platforms

    @property
    def shown(self) -> str:
        return redacted(self.origin)


def parse_url(text: str) -> str:
    if not re.fullmatch(r"(?i)(https?://[^/?#]|file://)[^\0- \x7f]*", text):
        raise Invalid("must be an http, https or file URL, with any space written as %20")
    # A password with / ? or # in it would be parsed as the host or the path, and be printed.
    if not re.fullmatch(r"(?s)[^/]*//([^/?#]*@)?(\[[^]]*]|[^/?#@:]*)(:\d*)?([/?#].*)?", text):
        raise Invalid("has no valid host; in a password, write / ? # as %2F %3F %23")
    return text


def redacted(text: str) -> str:
    """`text` without the credentials of its URLs: the user, the password and the query."""
    without_user = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?]{0,2000})\?[^\s'\"]*", r"\1", without_user)
