"""A target's Python. It is started only for what patchctl's own cannot answer."""

from __future__ import annotations

import marshal
import os
import sys
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from patchctl import versions
from patchctl.errors import UsageError
from patchctl.target import probe
from patchctl.target.locate import own_path

if TYPE_CHECKING:
    import ast

OLDEST = (3, 9)


class Interpreter:
    def __init__(self, executable: str) -> None:
        self.executable = executable
        is_own = executable == sys.executable
        facts: Any = probe.describe() | {"path": own_path()} if is_own else self._ask("describe")
        self.version: tuple[int, ...] = facts["version"]
        self.name = f"Python {'.'.join(map(str, self.version))}"
        if self.version < OLDEST:
            raise UsageError(f"{executable} is {self.name}, and targets start at 3.9")
        self.abi: str = facts["abi"]
        self.path: list[str] = facts["path"]
        self.stdlib: str = facts["stdlib"]
        self.sites: list[str] = facts["sites"]
        self.user_site: str = facts["user_site"]
        self.pycache_prefix: str = facts["pycache_prefix"]
        self._is_same_build = facts["build"] == sys.version

    def marker_holds(self, marker: str) -> bool:
        return versions.marker_holds(marker, self._markers)

    @cached_property
    def _markers(self) -> dict[str, str]:
        return probe.markers() if self._is_same_build else dict(self._ask("markers"))

    def compile_errors(self, sources: dict[str, bytes]) -> dict[str, str]:
        if self._is_same_build or not sources:
            return probe.compile_errors(sources)
        return dict(self._ask("compile_errors", sources))

    def parse(self, text: str) -> ast.Module:
        from patchctl.pysource.module import parse_here, rebuilt

        try:
            return parse_here(text)
        except SyntaxError:
            if self.version[:2] <= sys.version_info[:2]:
                raise
        answer = self._ask("parse", text)
        if isinstance(answer, tuple):
            raise SyntaxError(answer[1], ("", answer[0], 0, ""))
        module: ast.Module = rebuilt(answer)
        return module

    def _ask(self, *request: Any) -> Any:
        # Importing `subprocess` takes about as long as the answer does.
        source = probe.__spec__.loader.get_source(probe.__name__)  # type: ignore[union-attr]
        request_out, request_in = os.pipe()
        answer_out, answer_in = os.pipe()
        with open(request_in, "wb") as requests, open(answer_out, "rb") as answers:
            try:
                child = os.posix_spawn(
                    self.executable,
                    [self.executable, "-B", "-c", source],
                    os.environ,
                    file_actions=[
                        (os.POSIX_SPAWN_DUP2, request_out, 0),
                        (os.POSIX_SPAWN_DUP2, answer_in, probe.ANSWER_DESCRIPTOR),
                        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                        (os.POSIX_SPAWN_DUP2, 1, 2),
                    ],
                )
            except OSError as error:
                raise UsageError(f"{self.executable} cannot be run: {error.strerror}") from error
            finally:
                os.close(request_out)
                os.close(answer_in)
            with suppress(BrokenPipeError), requests:
                requests.write(marshal.dumps(request, 4))
            answer = answers.read()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status or not answer:
            raise UsageError(
                f"{self.executable} does not answer as Python 3.9 or later does (exit {status})",
                "Run it by hand to see why.",
            )
        return marshal.loads(answer)
