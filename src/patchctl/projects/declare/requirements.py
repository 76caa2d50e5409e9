"""Requirements files: pip's own, and those that pip-tools or `uv pip compile` make from `.in`."""

from __future__ import annotations

import glob
import os
import re
import shlex
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from urllib.parse import quote

from patchctl.errors import UsageError
from patchctl.projects.declare.edits import Edits, is_about
from patchctl.projects.declare.installer import DEV, Installer
from patchctl.projects.declare.package import RegistryPackage
from patchctl.projects.declare.refusals import OTHER_WAYS
from patchctl.projects.reference import Reference
from patchctl.system import ospath

_MAIN = ("requirements", *(f"requirements/{each}" for each in ("base", "common", "main", "prod")))
_OF_GROUP = ("requirements-{}", "requirements_{}", "{}-requirements", "requirements/{}")
_ANY = ("*requirements*.in", "*requirements*.txt", "requirements/*.in", "requirements/*.txt")
_COMPILED = re.compile(r"(?m)^#\s+(pip-compile|uv pip compile)\b.*")
_PATCHCTL_PATH = re.compile(r"(\./|file:)(\S*/)?patchctl[^/\s]*\s*(#|$)")
# PowerShell writes `pip freeze` as UTF-16.
_ENCODINGS = {BOM_UTF16_LE: "utf-16-le", BOM_UTF16_BE: "utf-16-be"}


class _File:
    def __init__(self, edits: Edits, path: str) -> None:
        self._edits, self.path = edits, ospath.relpath(path)
        self.output = re.sub(r"\.in$", ".txt", self.path)
        """The file that gets installed: this one, or the one that is compiled from it."""
        self._encoding = _ENCODINGS.get(edits.read(self.path)[:2], "utf-8")

    @property
    def text(self) -> str:
        errors = "surrogateescape" if self._encoding == "utf-8" else "replace"
        return self._edits.read(self.path).decode(self._encoding, errors)

    @property
    def lines(self) -> list[str]:
        return [each.strip() for each in self.text.lstrip("\ufeff").split("\n")]

    def add(self, line: str) -> None:
        end = "\r\n" if "\r\n" in self.text else "\n"
        text = self.text
        if self.lines[-1]:
            text += end
        self._write(text + line + end)

    def replace(self, old: str, new: str) -> None:
        """Replaces a whole line. If `new` is empty, the line goes, with a compiler's `# via`."""
        line = rf"(?m)(^|(?<=\ufeff))[ \t]*{re.escape(old)}[ \t]*"
        end = r"(?=\r?$)"
        if not new:
            end = r"\r?(\n|\Z)( +# via.*\n( +#  .*\n)*)?"
        if old != new:
            self._write(re.sub(line + end, lambda _: new, self.text))

    def named(self, option: str) -> list[str]:
        """The files that this one names after `-r` or `-c`."""
        found = (re.match(rf"(?:{option})[ =]*(\S+)", each) for each in self.lines)
        folder = os.path.dirname(self.path)
        return [ospath.relpath(ospath.join(folder, each[1])) for each in found if each]

    def _write(self, text: str) -> None:
        self._edits.plain[self.path] = text.encode(self._encoding, "surrogateescape")


def is_locked_by_requirements(edits: Edits, project: str) -> bool:
    text = _File(edits, f"{project}/requirements.txt").text
    is_compiled = os.path.exists(f"{project}/requirements.in") or bool(_COMPILED.search(text))
    return is_compiled or "--hash" in text


class RequirementsInstaller(Installer):
    def __init__(self, edits: Edits, project: str, package: RegistryPackage) -> None:
        super().__init__(edits, project, package)
        found = (glob.glob(f"{glob.escape(project)}/{pattern}") for pattern in _ANY)
        self._all = [_File(edits, path) for paths in found for path in sorted(paths)]
        self.install_command = "pip install -r requirements.txt"
        self.removal_command = f"pip uninstall {package.name}"

    def add_registry(self, group: str) -> None:
        there = [file for file in self._all if self._lines_about(file, self.package.name)]
        files = self._place(group, there)
        source, installed = files[0], files[-1]
        self._require_fit(files, is_new=not there)
        is_source = source.path.endswith(".in")
        line = self._registry_line(there, is_source=is_source)
        for file in there:
            if group and file.path not in (source.path, installed.path):
                self._remove_from(file, self.package.name)
        for file in files:
            if not (lines := self._lines_about(file, self.package.name)):
                file.add(line)
            elif is_source and "file:" not in lines[0]:
                file.replace(lines[0], line)
        self.install_command = f"pip install -r {shlex.quote(installed.output)}"
        if is_source:
            self.install_command = f"compile {source.path} as you do, and {self.install_command}"

    def _registry_line(self, there: list[_File], *, is_source: bool) -> str:
        """The line that installs the registry: the one that is there, if a compiler keeps it."""
        path = _path_line(self.package.path, is_source=is_source)
        if not there:
            return f"-e {path}"
        old = self._lines_about(there[0], self.package.name)[0]
        if not is_source or "file:" in old:
            return old
        if old.startswith("-"):
            return f"-e {path}"
        return path

    def add_patchctl(self, reference: Reference, *, replaces: bool) -> None:
        there = [file for file in self._all if self._lines_about(file, "patchctl")]
        if there and not replaces:
            return
        # The compiler adds patchctl to its output, together with patchctl's dependencies.
        files = there[:1] or self._files_of([each.format(DEV) for each in _OF_GROUP])
        line = reference.requirement
        if reference.path:
            line = _path_line(reference.path, is_source=bool(files) and files[0].path[-3:] == ".in")
        if not files or any(map(self._has_hashes, files)):
            self.notes.append(
                f"To work on the patches, install patchctl too: pip install {shlex.quote(line)}"
            )
        elif there:
            files[0].replace(self._lines_about(files[0], "patchctl")[0], line)
        else:
            files[0].add(line)

    def remove(self, name: str) -> None:
        for file in self._all:
            if not self._has_hashes(file):
                self._remove_from(file, name)

    def _remove_from(self, file: _File, name: str) -> None:
        for line in self._lines_about(file, name):
            file.replace(line, "")

    def _lines_about(self, file: _File, name: str) -> list[str]:
        if name == "patchctl":
            return [e for e in file.lines if is_about(e, name) or _PATCHCTL_PATH.match(e)]
        path = "|".join(map(re.escape, (self.package.path, quote(self.package.path))))
        pattern = (
            rf"""((-e|--editable)[ =]*|\S+ @ )?["']?(file:)?(\./)?({path})/?["']?(\s*#.*|\s*)"""
        )
        return [each for each in file.lines if re.fullmatch(pattern, each)]

    def _place(self, group: str, there: list[_File]) -> list[_File]:
        """The file that people edit, and then the one that is compiled from it, if there is one."""
        if group:
            if files := self._files_of([each.format(group) for each in _OF_GROUP]):
                return files
            raise UsageError(
                f"the project has no requirements file for the group {group}",
                f"Make requirements-{group}.txt, and run this again.",
            )
        # A compiled file also has what its source takes in with `-r`, so look at sources first.
        sources = sorted(there, key=lambda file: not file.path.endswith(".in"))
        stems = [ospath.relpath(each.path, self.project).rpartition(".")[0] for each in sources]
        if files := self._files_of([*stems, *_MAIN]):
            return files
        if self._all or os.path.exists(f"{self.project}/Pipfile"):
            raise UsageError(
                "it is not clear which file lists the project's requirements",
                f"Add the line `-e ./{self.package.path}` to its requirements file, and run this "
                f"again.\n{OTHER_WAYS}",
            )
        return [_File(self.edits, f"{self.project}/requirements.txt")]

    def _files_of(self, stems: list[str]) -> list[_File]:
        for stem in stems:
            source, output = (
                _File(self.edits, f"{self.project}/{stem}.{e}") for e in ("in", "txt")
            )
            command = _COMPILED.search(output.text)
            if command and not os.path.exists(source.path):
                source = self._source_in(command[0], output)
            if files := [each for each in (source, output) if os.path.exists(each.path)]:
                return files
        return []

    def _source_in(self, command: str, output: _File) -> _File:
        for word in command.split():
            if word.endswith(".in") and os.path.exists(path := ospath.join(self.project, word)):
                return _File(self.edits, path)
        raise UsageError(
            f"{output.path} is compiled, and has no .in file that could name the registry",
            f"Make an empty {output.path.removesuffix('.txt')}.in, add it to the command that "
            "compiles, and run this again.",
        )

    def _require_fit(self, files: list[_File], *, is_new: bool) -> None:
        path = files[-1].path
        if any(map(self._has_hashes, files)) or self._generates_hashes():
            raise UsageError(
                f"{path} has hashes, or is compiled with them, and pip installs no folder "
                "beside them",
                OTHER_WAYS,
            )
        for file in self._all:
            if files[-1].output in file.named("-c|--constraint"):
                raise UsageError(
                    f"{file.path} takes {path} as constraints, and those cannot hold a folder",
                    "Change its -c to -r, and run this again.",
                )
        read_by_build = str(self.file.get("tool", "setuptools", "dynamic", "dependencies"))
        if is_new and any(os.path.basename(each.path) in read_by_build for each in files):
            raise UsageError(
                f"{self.file.path} takes its dependencies from {path}, which can hold no folder",
                f"Make requirements-dev.txt, then: patchctl init --group dev\n{OTHER_WAYS}",
            )

    def _has_hashes(self, file: _File) -> bool:
        """Whether the file has hashes, or one that it takes in. pip then wants them for all."""
        paths = [file.path]
        for path in paths:
            each = _File(self.edits, path)
            if re.search(
                r"(?m)^[^#\n]*--(hash|require-hashes)|compile.*--generate-hashes", each.text
            ):
                return True
            paths += [new for new in each.named("-r|--requirement") if new not in paths]
        return False

    def _generates_hashes(self) -> bool:
        own = self.edits.toml(self.project, ".pip-tools.toml")
        tables = (("pip-tools",), ("pip-tools", "compile"), ("uv", "pip"))
        return any(
            file.get("tool", *keys, key)
            for file in (self.file, own)
            for keys in tables
            for key in ("generate-hashes", "generate_hashes")
        )


def _path_line(path: str, *, is_source: bool) -> str:
    if is_source:
        # pip-compile makes a plain path absolute, but keeps this form as it is.
        return f"file:{quote(path)}"
    return f'"./{path}"' if " " in path else f"./{path}"
