"""A fingerprint is what stands at a path, as one string.

It is a file's sha256, `link:` and a link's target, or `dir`. None stands for nothing at all.
"""

from __future__ import annotations

import hashlib
import os

from patchctl.system import ospath

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

DIRECTORY = "dir"
LINK = "link:"
CHUNK_BYTES = 1 << 18


def read_chunks(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def digest_of(chunks: Iterable[bytes], algorithm: str = "sha256") -> str:
    # Only sha256 is relied on to verify files. A FIPS build would refuse some of the others.
    digest = hashlib.new(algorithm, usedforsecurity=algorithm == "sha256")
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def holds(path: str, fingerprint: str | None) -> bool:
    """Whether `fingerprint` describes `path` now.

    A link to a file counts as that file, because uv can install files as links.
    """
    if fingerprint is None:
        return not os.path.lexists(path)
    if fingerprint == DIRECTORY:
        return os.path.isdir(path) and not ospath.islink(path)
    if fingerprint.startswith(LINK):
        return ospath.islink(path) and LINK + ospath.readlink(path) == fingerprint
    return os.path.isfile(path) and digest_of(read_chunks(path)) == fingerprint
