"""A large file on a web server, of which only the parts that are read get downloaded."""

from __future__ import annotations

import io
import os
from typing import TYPE_CHECKING, Any

from patchctl import limits
from patchctl.errors import Conflict, PatchctlError
from patchctl.sources.messages import HttpRequest, HttpResponse

if TYPE_CHECKING:
    from patchctl.sources.http import Client

SMALLEST_BYTES = 32 * limits.MIB
BLOCK_BYTES = 128 * 1024
# Beyond either limit, downloading the whole file is quicker than making more range requests.
LARGEST_SHARE = 0.25
MOST_BLOCKS = 256


def suits_ranges(request: HttpRequest, response: HttpResponse) -> bool:
    return response.has_ranges and response.size >= SMALLEST_BYTES and _is_safe(request, response)


def _is_safe(request: HttpRequest, response: HttpResponse) -> bool:
    """Whether the file may be read in parts, which leaves its digest unchecked.

    An https index may link to a file over plain http. Only the digest protects such a file.
    """
    is_index_plain = request.place is not None and request.place.url.startswith("http:")
    return is_index_plain or all(url.startswith("https:") for url in (request.url, response.url))


class RemoteFile(io.RawIOBase):
    """A seekable file that downloads blocks as they are read.

    Once a range request fails or too many blocks are needed, every read raises `Conflict`.
    """

    def __init__(self, client: Client, request: HttpRequest, size: int) -> None:
        self._client = client
        self._request = request
        self._size = size
        self._position = 0
        self._blocks: dict[int, bytes] = {}
        self._most_blocks = min(MOST_BLOCKS, size * LARGEST_SHARE / BLOCK_BYTES)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        number, offset = divmod(self._position, BLOCK_BYTES)
        if number not in self._blocks and len(self._blocks) < self._most_blocks:
            self._blocks[number] = self._download(number * BLOCK_BYTES)
        data = self._blocks.get(number, b"")[offset : offset + len(buffer)]
        if not data:
            self._blocks, self._most_blocks = {}, 0
            raise Conflict(f"{self._request.shown} cannot be read in parts")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _download(self, start: int) -> bytes:
        """Returns the block that begins at `start`, or b"" on any error.

        The error is dropped here, because the later download of the whole file will report it.
        """
        end = min(start + BLOCK_BYTES, self._size)
        request = self._request._replace(byte_range=f"{start}-{end - 1}", limit=end - start)

        def read(response: HttpResponse) -> bytes:
            return b"".join(response.chunks) if _is_safe(request, response) else b""

        try:
            return self._client.get(request, read, lambda *_: None)
        except PatchctlError:
            return b""
