"""A target's Python. It is started only for questions that patchctl's own Python cannot answer."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from patchctl import versions
from patchctl.errors import UsageError
from patchctl.system import ospath
from patchctl.system.layout import own_python, standard_folders
from patchctl.system.paths import is_within
from patchctl.target import compiler, finders, probe
from patchctl.target.bytecode import linked_folders
from patchctl.target.locate import own_path

if TYPE_CHECKING:
    import ast

    from patchctl.target.probe_process import ProbeProcess

OLDEST = (3, 9)

Answer = TypeVar("Answer")


class Interpreter:
    def __init__(self, executable: str, *, in_new_process: bool = False) -> None:
        self.executable = executable
        self._probe: ProbeProcess | None = None
        self._is_own = ospath.is_same(executable, own_python()) and not in_new_process
        facts: Any = self._call(self._is_own, probe.describe)
        if self._is_own:
            facts["path"] = own_path()
        self.description = facts
        # A shim may pick a different Python in another working folder, so keep the real executable.
        self.executable = ospath.slashed(facts["executable"] or executable)
        self.is_behind_shim = not ospath.is_same(self.executable, executable)
        self.version: tuple[int, ...] = facts["version"]
        self.name = f"Python {'.'.join(map(str, self.version))}"
        if self.version < OLDEST:
            raise UsageError(f"{executable} is {self.name}, and targets start at 3.9")
        self.path: list[str] = list(map(ospath.slashed, facts["path"]))
        self.suffixes: list[str] = facts["suffixes"]
        self.stdlib: str = ospath.slashed(facts["stdlib"])
        self.sites: list[str] = list(map(ospath.slashed, facts["sites"]))
        self.user_site: str = ospath.slashed(facts["user_site"])
        self.pycache_prefix: str = ospath.slashed(facts["pycache_prefix"])
        self.links = linked_folders(self.path, self.pycache_prefix)
        self._is_same_build = facts["build"] == sys.version

    def marker_holds(self, marker: str) -> bool:
        return versions.marker_holds(marker, self._markers)

    @cached_property
    def _markers(self) -> dict[str, str]:
        return self._call(self._is_same_build, probe.markers)

    def searches(self, folder: str) -> bool:
        """Whether `folder`, a real path, is on this Python's `sys.path`. A `--site` tree is not."""
        return folder in self._real_path

    def is_standard(self, origin: str) -> bool:
        """Whether the module at `origin` belongs to the standard library."""
        stdlib = ospath.realpath(self.stdlib)
        entry = max((each for each in self._real_path if is_within(origin, each)), default="")
        return origin in ("built-in", "frozen") or entry in standard_folders(stdlib)

    @cached_property
    def _real_path(self) -> set[str]:
        return set(map(ospath.realpath, self.path))

    def find_shadows(
        self, site: str, question: finders.Question, suffixes: list[str], planned: dict[str, str]
    ) -> dict[str, str]:
        """Runs `finders.find_shadows` for the files of a distribution installed in `site`."""
        if not question[1] or not self.searches(site):
            return finders.find_shadows([question], [question[0]], suffixes, False, planned)
        is_local = self._is_own and finders.is_only_thread()
        arguments = ([question], self.path, suffixes, True, planned)
        return self._call(is_local, finders.find_shadows, *arguments)

    def compile_errors(self, sources: dict[str, bytes]) -> dict[str, str]:
        return self._call(self._is_same_build, compiler.compile_errors, sources)

    def code_digests(self, files: list[str]) -> dict[bytes, bytes]:
        return self._call(self._is_same_build, compiler.code_digests, files)

    def wrong_bytecode(self, bytecode: dict[str, str], any_tag: bool) -> list[str]:
        return self._call(self._is_same_build, compiler.wrong_bytecode, bytecode, {}, any_tag)

    def parse(self, text: str) -> ast.Module:
        from patchctl.pysource.module import parse_here, tree_from_plain

        try:
            return parse_here(text)
        except SyntaxError:
            if self.version[:2] <= sys.version_info[:2]:
                raise
        answer = self._ask("parse", text)
        if isinstance(answer, tuple):
            raise SyntaxError(answer[1], ("", answer[0], 0, ""))
        module: ast.Module = tree_from_plain(answer)
        return module

    def _call(self, is_local: bool, function: Callable[..., Answer], *arguments: Any) -> Answer:
        if is_local:
            return function(*arguments)
        answer: Answer = self._ask(function.__name__, *arguments)
        return answer

    def _ask(self, *request: Any) -> Any:
        from patchctl.target.probe_process import ProbeProcess

        self._probe = self._probe or ProbeProcess(self.executable)
        return self._probe.ask(request)
