"""The download cache. A file's name is its digest, which is checked at every use."""

from __future__ import annotations

import os
from collections.abc import Iterable

from patchctl.errors import MachineError, StateError
from patchctl.files.fingerprint import digest_of, holds
from patchctl.sources.download import Download
from patchctl.system import ospath
from patchctl.system.filesystem import share_as_folder, write_cache_file
from patchctl.system.user_folders import user_folder


def cache_folder(*parts: str) -> str:
    root = os.environ.get("PATCHCTL_CACHE_DIR") or user_folder("XDG_CACHE_HOME", "~/.cache")
    return ospath.join(ospath.abspath(root), *parts)


def cached(digest: str) -> str | None:
    path = cache_folder("sha256", digest)
    return path if os.access(path, os.R_OK) and holds(path, digest) else None


def find(download: Download, python: str) -> str | None:
    """Returns the download's path in the cache, or None.

    If the download pins several wheels, this picks the cached wheel that suits `python` best.
    """
    paths = list(filter(None, map(cached, download.digests)))
    if paths and download.other_platforms:
        from patchctl.sources.compatibility import compatibility

        preference, best = max((compatibility(python).preference_of_file(p), p) for p in paths)
        return best if preference else None
    return paths[0] if paths else None


def remember(key: str, digest: str, name: str) -> None:
    """Records which file an index served for `key`, so that `--offline` can find it again."""
    pointer = _pointer(key)
    os.makedirs(os.path.dirname(pointer), exist_ok=True)
    write_cache_file(pointer, f"{digest} {name}".encode())


def remembered(key: str) -> tuple[str, str] | None:
    """Returns the cached path and the name of the file remembered for `key`, or None."""
    if not os.path.isfile(pointer := _pointer(key)):
        return None
    with open(pointer, encoding="utf-8", errors="replace") as file:
        digest, _, name = file.read().partition(" ")
    path = cached(digest) if digest.isalnum() else None
    return (path, name) if path else None


def _pointer(key: str) -> str:
    return cache_folder("wheels", digest_of([key.encode()]))


def not_cached(what: str, command: str) -> MachineError:
    return MachineError(
        f"not in the cache, and --offline was given: {what}",
        f"Run {command} where there is a network, with the cache {cache_folder()}",
    )


def store(chunks: Iterable[bytes], wanted: Download | None = None) -> str:
    """Writes a file into the cache, and returns its digest.

    Nothing is kept if the write fails, or if the digest differs from that of `wanted`.
    """
    import tempfile

    folder = cache_folder("sha256")
    os.makedirs(folder, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=folder, suffix=".partial")
    try:
        with open(descriptor, "wb") as file:
            digest = digest_of(chunk for chunk in chunks if file.write(chunk))
            # In a container image, root may fill the cache and another user may read it.
            share_as_folder(descriptor, folder)
        if wanted and digest != wanted.sha256:
            raise StateError(
                f"{wanted.shown} has the wrong sha256\nexpected {wanted.sha256}\nreceived {digest}",
                "Nothing was changed. If the new file is right, put its digest in the manifest.",
            )
        os.replace(partial, ospath.join(folder, digest))
    except BaseException:
        os.unlink(partial)
        raise
    return digest
