"""Gives the planner the target's interpreter, parsed sources and cached downloads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from patchctl.pysource import Parser
from patchctl.registry.steps.base import Context
from patchctl.sources.download import Download
from patchctl.target.interpreter import Interpreter

TREES_KEPT = 8


class NotFetched(Exception):
    """Raised when planning needs files that are not in the download cache.

    Planning never downloads. The caller fetches the files with no lock held, and plans again.
    """

    def __init__(self, downloads: list[Download], interpreter: Interpreter) -> None:
        super().__init__()
        self.interpreter = interpreter
        self.downloads = downloads


class PlanContext:
    def __init__(self, interpreter: Interpreter, protected: Sequence[str]) -> None:
        self.interpreter = interpreter
        self.protected = protected
        # Steps often read the same file, so keep the latest syntax trees.
        self.parse: Parser = lru_cache(TREES_KEPT)(interpreter.parse)
        self._cached: dict[Download, str] = {}

    def downloaded(self, download: Download) -> str:
        self.require([download])
        return self._cached[download]

    def require(self, downloads: Iterable[Download]) -> None:
        missing = []
        for download in downloads:
            from patchctl.sources.cache import find

            if path := self._cached.get(download) or find(download, self.interpreter.executable):
                self._cached[download] = path
            else:
                missing.append(download)
        if missing:
            raise NotFetched(missing, self.interpreter)

    def for_steps(self, packages: Sequence[str], trusts: Callable[[str], bool]) -> Context:
        return Context(self.protected, packages, self.parse, self.downloaded, trusts, [])
