"""git's binary patches: deflated blocks in base85, each a whole file or a delta."""

from __future__ import annotations

import base64
import re
import string
import zlib

from patchctl import limits
from patchctl.diffs.section import BinaryBlock
from patchctl.errors import Conflict, Invalid

# A line's first letter gives the number of bytes on it.
_LENGTHS = string.ascii_uppercase + string.ascii_lowercase
_TOO_LARGE = limits.exceeded(limits.BINARY_PATCH_BYTES)


def read_blocks(lines: list[str], at: int) -> tuple[list[BinaryBlock], int]:
    """Returns the forward block and any reverse block, and the index of the line after them."""
    blocks = []
    while at < len(lines) and (head := re.fullmatch(r"(literal|delta) (\d{1,18})\s*", lines[at])):
        first = at + 1
        if int(head[2]) > limits.BINARY_PATCH_BYTES:
            raise Invalid(f"this binary patch {_TOO_LARGE}", line=first)
        pieces = []
        try:
            while (at := at + 1) < len(lines) and (line := lines[at].strip()):
                pieces.append(base64.b85decode(line[1:])[: _LENGTHS.index(line[0]) + 1])
            blocks.append(BinaryBlock(head[1] == "delta", int(head[2]), b"".join(pieces)))
            _inflate(blocks[-1])
        except (ValueError, zlib.error) as error:
            raise Invalid("this binary patch is damaged or cut short", line=first) from error
        at += 1
    if not blocks:
        raise Invalid("the diff is cut short: this binary patch has no contents", line=at)
    return blocks, at


def apply_block(block: BinaryBlock, old: bytes) -> bytes:
    data = _inflate(block)
    try:
        if block.is_delta:
            return _apply_delta(data, old)
        return data
    except (StopIteration, ValueError) as error:
        raise Conflict("the binary patch does not fit the file") from error


def write_block(data: bytes) -> bytes:
    compressed = zlib.compress(data)
    lines = [b"literal %d\n" % len(data)]
    for start in range(0, len(compressed), len(_LENGTHS)):
        piece = compressed[start : start + len(_LENGTHS)]
        lines.append(_LENGTHS[len(piece) - 1].encode() + base64.b85encode(piece, pad=True) + b"\n")
    return b"".join(lines) + b"\n"


def _inflate(block: BinaryBlock) -> bytes:
    inflater = zlib.decompressobj()
    data = inflater.decompress(block.compressed, block.size + 1)
    if len(data) != block.size or not inflater.eof:
        raise ValueError("wrong size")
    return data


def _apply_delta(delta: bytes, old: bytes) -> bytes:
    """The format is in gitformat-pack(5), under "Deltified representation"."""
    stream = iter(delta)

    def varint() -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = next(stream)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    def sparse(present: int, width: int) -> int:
        return sum([next(stream) << 8 * n for n in range(width) if present >> n & 1])

    old_size, new_size = varint(), varint()
    if new_size > limits.BINARY_PATCH_BYTES:
        raise Conflict(f"the file that the binary patch makes {_TOO_LARGE}")
    new = bytearray()
    for opcode in stream:
        if opcode & 0x80:
            start = sparse(opcode, 4)
            new += old[start : start + (sparse(opcode >> 4, 3) or 0x10000)]
        else:
            new += bytes([next(stream) for _ in range(opcode)])
        if len(new) > new_size:
            break
    if old_size != len(old) or len(new) != new_size:
        raise ValueError("wrong size")
    return bytes(new)
