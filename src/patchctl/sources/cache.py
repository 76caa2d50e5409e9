"""The download cache. A file's name is its digest, which is checked at every use."""

from __future__ import annotations

import os
from collections.abc import Iterable

from patchctl.errors import StateError
from patchctl.files.paths import user_folder
from patchctl.files.signature import digest_of, holds
from patchctl.sources.download import Download


def cache_folder(*parts: str) -> str:
    root = os.environ.get("PATCHCTL_CACHE_DIR") or user_folder("XDG_CACHE_HOME", "~/.cache")
    return os.path.join(os.path.abspath(root), *parts)


def cached(digest: str) -> str | None:
    path = cache_folder("sha256", digest)
    return path if os.access(path, os.R_OK) and holds(path, digest) else None


def store(chunks: Iterable[bytes], wanted: Download | None = None) -> str:
    """Returns the digest. Nothing is kept unless it is whole and, if `wanted`, the right file."""
    import tempfile

    folder = cache_folder("sha256")
    os.makedirs(folder, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=folder, suffix=".partial")
    try:
        with open(descriptor, "wb") as file:
            digest = digest_of(chunk for chunk in chunks if file.write(chunk))
            # A cache that root fills in an image is read by the user who runs it.
            os.fchmod(descriptor, os.stat(folder).st_mode & 0o644)
        if wanted and digest != wanted.sha256:
            raise StateError(
                f"{wanted.shown} has the wrong sha256\nexpected {wanted.sha256}\nreceived {digest}",
                "Nothing was changed. If the new file is right, put its digest in the manifest.",
            )
        os.replace(partial, os.path.join(folder, digest))
    except BaseException:
        os.unlink(partial)
        raise
    return digest
