"""The registry's own pyproject.toml."""

from __future__ import annotations

import os
import re

from patchctl.errors import UsageError
from patchctl.projects import shim
from patchctl.projects.declare.edits import Edits
from patchctl.projects.reference import Reference, parse_reference
from patchctl.projects.settings import BACKEND, PYPROJECT, SHIM_BACKEND
from patchctl.system import ospath

_TEMPLATE = f"""\
# This makes the patches a package. Where it is installed, Python applies them as it starts.
[build-system]
requires = []
build-backend = "{BACKEND}"

[project]
name = "{{name}}"
# No public index takes a version with a "+", so no stranger's package can stand in for this one.
version = "0+local"
requires-python = ">=3.10"
dependencies = []

[tool.uv]
cache-keys = [{{{{ file = "**/*" }}}}]
"""
_REQUIRES = ("build-system", "requires")
_BACKEND = ("build-system", "build-backend")
_BACKEND_PATH = ("build-system", "backend-path")


class RegistryPackage:
    def __init__(self, edits: Edits, project: str, folder: str) -> None:
        self._edits, self._project, self._folder = edits, project, folder
        self._shim = ospath.relpath(ospath.join(folder, shim.FILE))
        self.path = ospath.relpath(folder, project)
        """The registry's folder, from the project's."""
        self._file = edits.toml(folder, PYPROJECT, _TEMPLATE.format(name=self._new_name()))
        if self._file.get(*_BACKEND) not in (BACKEND, SHIM_BACKEND):
            raise UsageError(
                f"{self._file.path} is another package's", "Name another folder with --registry."
            )
        self.name: str = self._text("name")
        self.version: str = self._text("version")

    def is_at(self, folder: str, path: object) -> bool:
        """Whether `path`, from `folder`, leads to the registry."""
        return ospath.realpath(ospath.join(folder, str(path))) == ospath.realpath(self._folder)

    def reference(self) -> Reference | None:
        """Where the registry gets patchctl now."""
        if self._file.get(*_BACKEND) == SHIM_BACKEND:
            path = shim.source_of(self._folder)
            if not os.path.exists(path):
                raise UsageError(
                    f"{self._shim} is missing, or leads to no patchctl",
                    "Say where it is: patchctl init --patchctl PATH",
                )
            return parse_reference(path, self._project, self._shim)
        if there := self._file.requirement(_REQUIRES, "patchctl"):
            return parse_reference(there, self._project, self._file.path)
        return None

    def build_with(self, reference: Reference) -> None:
        self._file.drop(("project", "dependencies"), "patchctl")
        if reference.path:
            self._file.drop(_REQUIRES, "patchctl")
            self._file.set(_BACKEND, SHIM_BACKEND)
            self._file.set(_BACKEND_PATH, [shim.FOLDER])
            text = shim.text(self._folder, ospath.join(self._project, reference.path))
            if self._edits.read(self._shim).replace(b"\r\n", b"\n") != text:
                self._edits.plain[self._shim] = text
        else:
            self._file.put(_REQUIRES, "patchctl", reference.requirement)
            self._file.set(_BACKEND, BACKEND)
            self._file.delete(_BACKEND_PATH)
            self._remove_shim()

    def remove(self) -> None:
        self._edits.plain[self._file.path] = None
        self._remove_shim()

    def _remove_shim(self) -> None:
        if os.path.exists(self._shim):
            # Remove the whole folder, since a build leaves bytecode in it.
            self._edits.plain[os.path.dirname(self._shim)] = None

    def _text(self, key: str) -> str:
        if not isinstance(value := self._file.get("project", key), str):
            raise UsageError(f"{self._file.path}: [project] has no {key}")
        return value

    def _new_name(self) -> str:
        settings = self._edits.toml(self._project, PYPROJECT)
        name = settings.get("project", "name") or settings.get("tool", "poetry", "name")
        words = _words(str(name or os.path.basename(self._project))) or ["project"]
        words.append("patches")
        # Each of a project's registries needs a name of its own.
        if self.path != "patches":
            words += _words(self.path)
        return "-".join(words)


def _words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", text.lower())
