"""JSON with a format number and a checksum, so that damage is noticed and not acted on."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

from patchctl.errors import MachineError
from patchctl.files.fingerprint import digest_of
from patchctl.system.paths import below_root, is_contained, is_outside, is_within
from patchctl.system.spelling import refusal_of_name

Loaded = TypeVar("Loaded")


class Damaged(MachineError):
    """Stored state that cannot be trusted."""


def checksummed(content: object, format: int = 1) -> bytes:
    body = _canonical(content)
    return b'{"format":%d,"sha256":"%s","content":%s}\n' % (
        format,
        digest_of([body]).encode(),
        body,
    )


def read_checksummed(
    path: str, load: Callable[[Any], Loaded], way_out: str, newest: int = 1
) -> Loaded | None:
    """Verifies the file and returns `load(content)`, or None if the file does not exist.

    `load` raises `ValueError` to reject the content. A bad file raises `Damaged`, with `way_out` as
    the hint.
    """
    try:
        with open(path, "rb") as file:
            document = json.load(file)
        if document["format"] > newest:
            raise MachineError(f"{path} was written by a newer patchctl", "Upgrade patchctl.")
        if digest_of([_canonical(document["content"])]) != document["sha256"]:
            raise ValueError("its checksum is wrong")
        return load(document["content"])
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = str(error) if type(error) is ValueError else "it is not as patchctl wrote it"
        raise Damaged(f"{path} is damaged: {cause}", way_out) from error


def _canonical(content: object) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


def require_safe_path(path: str, outside: list[str], *, is_folder: bool) -> None:
    """Raises `ValueError` if a stored path leads somewhere that patchctl must not write.

    An absolute path must lie in one of the `outside` folders, or be a folder above one of them.
    """
    is_known = not is_outside(path) or any(
        is_within(path, root) or (is_folder and is_within(root, path)) for root in outside
    )
    if not is_known or not is_contained(below_root(path)) or refusal_of_name(path):
        raise ValueError(f"it names {path}, which lies outside the distribution")
