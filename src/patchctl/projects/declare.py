"""Works out the files that make a registry a package, and a dependency of its project."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import tomlkit
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from patchctl.errors import UsageError
from patchctl.projects.settings import BACKEND, PYPROJECT, REQUIREMENTS, read_toml
from patchctl.system import ospath
from patchctl.versions import canonical_name

NEXT_COMMAND = {
    "uv": "uv sync",
    "poetry": "poetry lock && poetry install",
    "pdm": "pdm lock --update-reuse && pdm install",
    "pip": f"pip install -r {REQUIREMENTS}",
}
_PACKAGE = f"""\
# This makes the patches a package. Wherever it is installed, they are applied before their
# packages are imported.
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


class Declaration:
    """Plans the edits without writing them. `changes` maps each file to its new contents."""

    def __init__(self, project: str, registry: str) -> None:
        self.changes: dict[str, bytes] = {}
        self._project = project
        self._file = ospath.relpath(ospath.join(project, PYPROJECT))
        self._package_file = ospath.join(registry, PYPROJECT)
        self._path = Path(ospath.relpath(registry, project)).as_posix()
        self._settings = read_toml(self._file) if os.path.isfile(self._file) else {}
        self._metadata = self._table("project")
        self.installer = self._installer()
        self.name = self._version = ""

    def make_package(
        self, given: Requirement | None, own: Callable[[], Requirement]
    ) -> Requirement:
        """Plans the registry's pyproject.toml, and returns its requirement on patchctl.

        The requirement is `given`, else the one already in the file, else the result of `own()`.
        """
        name = self._metadata.get("name") or self._table("tool", "poetry").get("name")
        words = _words(str(name or os.path.basename(self._project))) or ["project"]
        # Each of a project's registries needs a name of its own.
        words += ["patches"] if self._path == "patches" else ["patches", *_words(self._path)]
        template = _PACKAGE.format(name="-".join(words))
        with self._editing(self._package_file, template) as document:
            if document.get("build-system", {}).get("build-backend") != BACKEND:
                raise UsageError(
                    f"{self._package_file} is another package's",
                    "Name another folder with --registry.",
                )
            project = document["project"]
            self.name, self._version = str(project["name"]), str(project["version"])
            lists = (document["build-system"]["requires"], project["dependencies"])
            there = [Requirement(each) for each in lists[1] if _name_of(each) == "patchctl"]
            reference = given or (there[0] if there else own())
            for requirements in lists:
                _put(
                    requirements, f"patchctl @ {reference.url}" if reference.url else str(reference)
                )
        return reference

    def add_dependency(self) -> None:
        if self.installer == "pip":
            self._add_to_requirements()
            return
        self._require_new_python()
        pin = f"{self.name}=={self._version}"
        with self._editing(self._file) as document:
            if self.installer == "pdm":
                # Use a plain path dependency. PDM allows editable ones only in development groups.
                pin = f"{self.name} @ file:///${{PROJECT_ROOT}}/{quote(self._path)}"
            elif self.installer == "uv":
                self._add_source(document, "uv", "sources", "editable")
            else:
                self._add_source(document, "poetry", "dependencies", "develop")
            if self.installer != "poetry" or "dependencies" in self._metadata:
                _put(document["project"].setdefault("dependencies", tomlkit.array()), pin)

    def _installer(self) -> str:
        tools = ("uv", "poetry", "pdm")
        found = [each for each in tools if os.path.exists(f"{self._project}/{each}.lock")]
        found += [each for each in tools if self._table("tool", each)]
        backend = str(self._table("build-system").get("build-backend"))
        found += ["poetry"] if backend.startswith("poetry") else []
        if found[:1] == ["poetry"]:
            return "poetry"
        if not self._metadata or "dependencies" in self._metadata.get("dynamic", ()):
            return "pip"
        return found[0] if found else "uv"

    def _table(self, *keys: str) -> dict[str, Any]:
        table = self._settings
        for key in keys:
            table = table.get(key, {})
            if not isinstance(table, dict):
                raise UsageError(f"{self._file}: {key} must be a table")
        return table

    def _require_new_python(self) -> None:
        """Raises `UsageError` if the project allows Python 3.9, where the guard cannot run.

        Locking such a project would fail. An environment marker would avoid the failure, but would
        silently leave Python 3.9 unpatched.
        """
        poetry = str(self._table("tool", "poetry", "dependencies").get("python", ""))
        allowed = self._metadata.get("requires-python") or poetry.replace("^", ">=")
        try:
            is_too_old = allowed and SpecifierSet(allowed).contains("3.9.99")
        except InvalidSpecifier:
            # This may be Poetry's own range syntax. Poetry will itself report a too-old Python.
            return
        if is_too_old:
            raise UsageError(
                f"{self._file} allows Python 3.9, and the guard needs 3.10 or later",
                "Raise the project's lowest Python, or run `patchctl apply` after each install.",
            )

    def _add_source(self, document: Any, tool: str, key: str, editable: str) -> None:
        table = document
        for name in ("tool", tool, key):
            if name not in table:
                table[name] = tomlkit.table(is_super_table=name != key)
            table = table[name]
        names = [each for each in table if canonical_name(each) == canonical_name(self.name)]
        if not names:
            source = tomlkit.inline_table()
            source.update({"path": self._path, editable: True})
            table[self.name] = source
        elif isinstance(source := table[names[0]], dict) and "path" in source:
            self._follow_move(source)

    def _follow_move(self, source: dict[str, Any]) -> None:
        """Updates the dependency's path if the registry moved. Raises if the old one remains."""
        old = ospath.join(self._project, str(source["path"]))
        if ospath.realpath(old) == ospath.realpath(os.path.dirname(self._package_file)):
            return
        if os.path.exists(ospath.join(old, PYPROJECT)):
            raise UsageError(
                f"{self._path} and {source['path']} are both packages named {self.name}",
                f"Give one of them another `name` in its {PYPROJECT}.",
            )
        source["path"] = self._path

    def _add_to_requirements(self) -> None:
        file = ospath.relpath(ospath.join(self._project, REQUIREMENTS))
        data = Path(file).read_bytes() if os.path.exists(file) else b""
        # PowerShell writes `pip freeze` as UTF-16.
        encodings = {BOM_UTF16_LE: "utf-16-le", BOM_UTF16_BE: "utf-16-be"}
        encoding = encodings.get(data[:2], "utf-8")
        text = data.decode(encoding, "replace").lstrip("\ufeff")
        there = (
            rf"""(?m)^\s*((-e|--editable)[ =]*)?["']?(\./)?{re.escape(self._path)}/?["']?\s*(#|$)"""
        )
        if re.search(there, text):
            return
        if "--hash" in text:
            raise UsageError(
                f"{file} has hashes, and pip cannot install a folder beside them",
                "Build the registry as a wheel, and add that with its hash: see docs/projects.md.",
            )
        end = "\r\n" if "\r\n" in text else "\n"
        path = f'"./{self._path}"' if " " in self._path else f"./{self._path}"
        start = end if text and not text.endswith("\n") else ""
        self.changes[file] = data + f"{start}-e {path}{end}".encode(encoding)

    @contextmanager
    def _editing(self, file: str, template: str = "") -> Iterator[Any]:
        """Yields a TOML document to edit, and stores the result in `changes`.

        Comments, line endings and any byte order mark are kept.
        """
        old = ""
        if os.path.exists(file):
            read_toml(file)
            old = Path(file).read_bytes().decode()
        mark = "\ufeff" if old.startswith("\ufeff") else ""
        plain = old.removeprefix(mark).replace("\r\n", "\n")
        document = tomlkit.parse(plain or template)
        try:
            yield document
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise UsageError(f"{file} is not laid out as a pyproject.toml is: {error}") from None
        if (new := tomlkit.dumps(document)) != plain:
            self.changes[file] = (
                mark + new.replace("\n", "\r\n" if "\r\n" in old else "\n")
            ).encode()


def _words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", text.lower())


def _name_of(requirement: str) -> str:
    return canonical_name(re.split(r"[^\w.-]", requirement.strip())[0])


def _put(requirements: Any, requirement: str) -> None:
    """Adds the requirement to the list, replacing any requirement on the same package."""
    names = [_name_of(each) for each in requirements]
    if _name_of(requirement) not in names:
        requirements.append(requirement)
    elif requirements[place := names.index(_name_of(requirement))] != requirement:
        requirements[place] = requirement
