"""The first lines of a script, where an installer writes the path of the environment's Python."""

from __future__ import annotations

import os
import re

from patchctl.files.node import Node
from patchctl.system import ospath

# Also matches the `#!/bin/sh` wrapper that installers write if Python's path is long or has spaces.
_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*(?:\n' | #)'''\n|#!.*\n")


def split_shebang(data: bytes, prefix: str) -> tuple[bytes, bytes]:
    """Splits a script into its shebang lines and the rest.

    The first part is empty unless the shebang runs the Python in `prefix`.
    """
    found = _SHEBANG.match(data)
    if found and prefix:
        for python in re.findall(rb"(?:[A-Za-z]:|/)[^\"'\n]*python", found[0]):
            # The installer may have reached the environment through a link.
            folder = ospath.realpath(os.path.dirname(os.fsdecode(python)))
            if os.path.dirname(folder) == prefix:
                return found[0], data[found.end() :]
    return b"", data


def as_installed(shipped: Node | None, installed: Node | None, prefix: str) -> Node | None:
    """The wheel's file as it was installed: `#!python` becomes the installed script's shebang."""
    if not (shipped and installed and next(iter(shipped.chunks()), b"").startswith(b"#!python")):
        return shipped
    if shebang := split_shebang(installed.read(), prefix)[0]:
        return shipped.with_data(shebang + shipped.read().partition(b"\n")[2])
    return shipped
