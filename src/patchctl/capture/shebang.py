"""The first lines of a script, where an installer writes the path of the environment's Python."""

from __future__ import annotations

import os
import re

from patchctl.files.node import Node
from patchctl.system import ospath

# Where the path is long or has spaces, the installer has the shell start Python.
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*(?:\n' | #)'''\n|#!.*\n")


def split_shebang(data: bytes, prefix: str) -> tuple[bytes, bytes]:
    """The lines that start this environment's Python, if there are any, and the rest."""
    found = _SHEBANG.match(data)
    paths = re.findall(rb"(?:[A-Za-z]:|/)[^\"'\n]*python", found[0]) if found and prefix else []
    # The installer may have reached the environment through a link.
    folders = (ospath.realpath(os.path.dirname(os.fsdecode(path))) for path in paths)
    end = found.end() if found and prefix in map(os.path.dirname, folders) else 0
    return data[:end], data[end:]


def as_installed(shipped: Node | None, installed: Node | None, prefix: str) -> Node | None:
    """A wheel's file. If it is a `#!python` script, it gets the installed one's first lines."""
    if not (shipped and installed and next(iter(shipped.chunks()), b"").startswith(b"#!python")):
        return shipped
    shebang = split_shebang(installed.read(), prefix)[0]
    return shipped.with_data(shebang + shipped.read().partition(b"\n")[2]) if shebang else shipped
