"""The user's package index, reached through pip so that their configuration holds."""

from __future__ import annotations

import glob
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from patchctl.errors import MachineError
from patchctl.sources.download import redacted

# An image's constraints pin the installed release, and would hide every other.
_OVERRIDES = {
    "PIP_CONSTRAINT": os.devnull,
    "PIP_REQUIRE_HASHES": "0",
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_INPUT": "1",
    "PIP_QUIET": "0",
}
_UNREACHABLE = r"Retrying \(|Could not fetch URL|ConnectionError|HTTP error|timed out"


class NoWheel(MachineError):
    """The index answered, and has no such wheel for the target."""


class Index:
    def __init__(self, python: str) -> None:
        self.python = python

    def releases(self, package: str, *, pre: bool = False) -> list[str]:
        """The releases that are not yanked, oldest first."""
        flags = ["--ignore-requires-python", *["--pre"] * pre]
        output = self._pip(f"the releases of {package}", "index", "versions", *flags, package)
        listing = re.search(r"(?m)^Available versions: (.*)$", output)
        if not listing:
            raise MachineError(f"pip did not list the releases of {package}:\n{redacted(output)}")
        return listing[1].strip().split(", ")[::-1]

    @contextmanager
    def wheel(self, requirement: str) -> Iterator[str]:
        """The path of the wheel that pip would pick for the target. No sdist is ever built."""
        with tempfile.TemporaryDirectory(prefix="patchctl-") as folder:
            flags = ["--no-deps", "--only-binary", ":all:", "--ignore-requires-python"]
            self._pip(f"a wheel of {requirement}", "download", *flags, "-d", folder, requirement)
            yield os.path.join(folder, os.listdir(folder)[0])

    def _pip(self, what: str, *arguments: str) -> str:
        result = self._run([*self._command, *arguments])
        if result.returncode == 0:
            return result.stdout
        errors = [line for line in result.stderr.splitlines() if not line.startswith("WARNING")]
        said = redacted("\n".join(line[:300] for line in errors[-4:]))
        if re.search(_UNREACHABLE, result.stderr):
            raise MachineError(f"pip cannot reach the package index for {what}\n{said}")
        kind = NoWheel if "No matching distribution" in said else MachineError
        raise kind(f"pip cannot get {what}\n{said}")

    @cached_property
    def _command(self) -> list[str]:
        for command in self._candidates():
            if self._run([*command, "--version"]).returncode == 0:
                return command
        raise MachineError(
            "pip is needed to reach the package index, and there is none",
            f"Install it for {self.python}, or fill the cache elsewhere with `patchctl fetch`.",
        )

    def _candidates(self) -> Iterator[list[str]]:
        """Each runs in the target's interpreter. A venv made by uv has no pip of its own."""
        yield [self.python, "-m", "pip"]
        if importlib.util.find_spec("pip"):
            yield [sys.executable, "-m", "pip", "--python", self.python]
        bundled = os.path.join(glob.escape(sysconfig.get_path("stdlib")), "ensurepip", "_bundled")
        for wheel in glob.glob(os.path.join(bundled, "pip-*.whl")):
            yield [self.python, os.path.join(wheel, "pip")]
        if pip := shutil.which("pip") or shutil.which("pip3"):
            yield [pip, "--python", self.python]

    @staticmethod
    def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            env=os.environ | _OVERRIDES,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
