"""Turns a `file:` URL into a path."""

import os
import sys
from urllib.parse import unquote_to_bytes, urlsplit


def path_of(url: str) -> str:
    parts = urlsplit(url)
    path = os.fsdecode(unquote_to_bytes(parts.path))
    if sys.platform == "win32":
        if parts.netloc.endswith(":"):
            return parts.netloc + path
        if parts.netloc not in ("", "localhost"):
            return f"//{parts.netloc}{path}"
        if path[2:3] == ":":
            return path[1:]
    return path
