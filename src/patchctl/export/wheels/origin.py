"""The file in a patched wheel that names the wheel that it was made from.

Once a lock names the patched wheel, this is what still holds the original to a hash. Wheels from
before this file was added lack it.
"""

from __future__ import annotations

import json
import zipfile
from typing import NamedTuple

from patchctl.storage.checksummed import checksummed

ORIGIN = "patchctl.origin"
FORMAT = 1
_LARGEST_BYTES = 4096


class WheelOrigin(NamedTuple):
    name: str
    sha256: str

    def encode(self) -> bytes:
        return checksummed(self._asdict(), FORMAT)


def origin_of(wheel: str) -> WheelOrigin | None:
    """None if the wheel does not say, or says so in a format that is not known."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            (member,) = (name for name in archive.namelist() if name.endswith(f"-info/{ORIGIN}"))
            document = json.loads(archive.open(member).read(_LARGEST_BYTES))
        return WheelOrigin(**document["content"]) if document["format"] == FORMAT else None
    except (ValueError, LookupError, TypeError, zipfile.BadZipFile):
        return None
