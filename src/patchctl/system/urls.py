"""Turns a `file:` URL into a path."""

import os
from urllib.parse import unquote_to_bytes, urlsplit


def path_of(url: str) -> str:
    return os.fsdecode(unquote_to_bytes(urlsplit(url).path))
