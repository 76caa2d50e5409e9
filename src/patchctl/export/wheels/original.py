"""A wheel to patch."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from patchctl.errors import Conflict, UsageError
from patchctl.files.fingerprint import digest_of, read_chunks
from patchctl.versions import has_label


class Original:
    def __init__(self, path: str, name: str) -> None:
        """`name` is the wheel's real file name. In the download cache, `path` ends in another."""
        self.path = path
        self.name = name
        with reading(path):
            package, version, _, self.tags = parse_wheel_filename(name)
        self.package: str = package
        self.version = str(version)
        if has_label(self.version):
            raise UsageError(f"{path} is patched already; start from the original wheel")

    @classmethod
    def from_cache(cls, path: str, name: str) -> Original:
        """The cache has checked the file already, and names it by its digest."""
        wheel = cls(path, name)
        wheel.sha256 = os.path.basename(path)
        return wheel

    @cached_property
    def sha256(self) -> str:
        with reading(self.path):
            return digest_of(read_chunks(self.path))


def with_version(name: str, version: str) -> str:
    """A wheel's file name, for another version."""
    package, _, tags = name.split("-", 2)
    return f"{package}-{version}-{tags}"


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except (InvalidWheelFilename, InvalidVersion, Conflict, FileNotFoundError) as error:
        raise UsageError(f"{path} cannot be read as a wheel: {error}") from None
