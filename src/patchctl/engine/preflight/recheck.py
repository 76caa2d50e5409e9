"""Checks again for shadows and wrong bytecode, which the hashes of patched files cannot reveal."""

from __future__ import annotations

import os
import sys

from patchctl.system.spawn import exit_code, start
from patchctl.target import finders
from patchctl.target.bytecode import bytecode_of, linked_folders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from patchctl.target.locate import Address


class Recheck:
    """Repeats the cached queries about shadows and bytecode.

    Entering it starts the target's Python, if needed, which works while the caller hashes files.
    """

    def __init__(self, address: Address, cached: dict[str, Any]) -> None:
        self._python = address.python
        self._child = 0
        # Each item pairs a question for the probe with the answer that the cache recorded for it.
        self._local: list[tuple[Any, object]] = []
        self._remote: list[tuple[Any, object]] = []

        description = cached["description"]
        use_hooks = cached["has_startup_code"] or (address.is_own and not address.site)
        is_local = not use_hooks or (address.is_own and finders.is_only_thread())
        search = (cached["questions"], cached["path"], cached["suffixes"], use_hooks)
        shadows: tuple[Any, object] = (("find_shadows", *search, {}), cached["shadows"])
        if is_local:
            self._local.append(shadows)
        else:
            self._remote += [(("describe",), description), shadows]

        prefix = description["pycache_prefix"]
        links = linked_folders(description["path"], prefix)
        if bytecode := bytecode_of(cached["sources"], prefix, links):
            request = ("wrong_bytecode", bytecode, cached["code_digests"], bool(address.site))
            if description["build"] == sys.version:
                self._local.append((request, []))
            else:
                self._remote.append((request, []))

    def __enter__(self) -> Recheck:
        if self._remote:
            from patchctl.target import probe

            request_out, request_in = os.pipe()
            with open(request_in, "wb") as requests:
                with open(request_out, "rb"), open(os.devnull, "wb") as nowhere:
                    command = probe.command(self._python, "confirm()")
                    self._child = start(command, probe.variables(), request_out, nowhere.fileno())
                probe.send(requests, self._remote)
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            exit_code(self._child)

    def hold(self) -> bool:
        if any(_answer(*request) != answer for request, answer in self._local):
            return False
        if not self._child:
            return True
        from patchctl.target.probe import CONFIRMED

        child, self._child = self._child, 0
        return exit_code(child) == CONFIRMED


def _answer(name: str, *arguments: Any) -> object:
    if name == "find_shadows":
        return finders.find_shadows(*arguments)
    from patchctl.target.compiler import wrong_bytecode

    return wrong_bytecode(*arguments)
