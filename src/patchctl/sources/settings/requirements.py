"""The indexes and URLs that a project's requirements name."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from patchctl.sources.settings.project import Project, Settings, expanded, gathered, read_text
from patchctl.system import ospath
from patchctl.versions import canonical_name

_SHORT = {"-i": "index-url", "-f": "find-links", "-r": "requirement", "-c": "constraint"}
_OPTION = re.compile(r"""(?:^|\s)(--[a-z-]+|-[ifrc])[\s=]*("[^"]*"|'[^']*'|[^-\s]\S*|)""")
_INDEX_OPTIONS = {"index-url", "extra-index-url", "find-links", "no-index", "trusted-host"}
_OTHER_OPTIONS = {
    *("editable", "pre", "prefer-binary", "require-hashes", "hash"),
    *("no-binary", "only-binary", "use-feature", "config-settings"),
}
_FORMS = (
    r"(?:-e\s+|--editable[\s=]+)?(?P<url>\S+)#egg=(?P<name>[\w.-]+)",
    r"(?P<url>(?:[^\s@]*[/\\]|\w+://\S*/)?(?P<name>[\w.]+)-[^\s/@]+\.whl[^\s;[]*)",
    r"(?:-e\s+)?(?P<name>\w[\w.-]*)\s*(?:\[[^]]*])?\s*(?:@\s*(?P<url>\S+))?",
)


class Line(NamedTuple):
    path: str
    text: str

    @property
    def parts(self) -> dict[str, str]:
        """The `name` and the `url` that the line requires. Either may be ""."""
        for form in _FORMS:
            if found := re.match(form, self.text):
                return found.groupdict("")
        return {"name": "", "url": ""}

    @property
    def options(self) -> Settings:
        values = {}
        if self.text.startswith("-"):
            for name, value in _OPTION.findall(self.text):
                values[_SHORT.get(name, name[2:])] = value.strip("\"'") or "true"
        return Settings(self.path, values)


class Requirements:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._files = {
            path: list(_lines(path, read_text(path), set()))
            for folder in map(glob.escape, project.folders)
            for path in sorted(
                glob.glob(f"{folder}/requirements*.txt") + glob.glob(f"{folder}/requirements/*.txt")
            )
        }

    def about(self, package: str) -> list[Line]:
        """The lines of the requirements files that require the package."""
        lines = (line for file in self._files.values() for line in file)
        return _about(list(dict.fromkeys(lines)), package)

    def urls(self, package: str) -> list[Settings]:
        """Each `url` that a requirement gives for the package, as in `name @ URL`."""
        files = self._project.files("pyproject.toml")
        tables = gathered(files, "project") + gathered(files, "dependency-groups")
        tables += gathered(self._project.tool("pdm"), "dev-dependencies")
        declared = [Line(each.path, text) for each in tables for text in _texts(each.values)]
        lines = self.about(package) + _about(declared, package)
        return [Settings(line.path, line.parts) for line in lines]

    def options(self, package: str, constraints: str) -> tuple[list[Settings], list[str]]:
        """Returns the index options for the package in order, and what is not modelled of them.

        The files that name the package count, and requirements.txt before the others. That way an
        index in requirements-gpu.txt does not serve the packages of other files.
        """

        def rank(path: str) -> tuple[bool, bool]:
            is_main = os.path.basename(path) == "requirements.txt"
            return bool(_about(self._files[path], package)), is_main

        best = max(map(rank, self._files), default=None)
        ranked = {path: _options(self._files[path]) for path in self._files if rank(path) == best}
        includes = re.sub(r"(\S+)\s*", r"-c \1\n", constraints)
        options = _options(list(_lines("the installer's constraints", includes, set())))
        options += next(filter(None, ranked.values()), [])
        unmodelled = []
        if len({str([line.values for line in each]) for each in filter(None, ranked.values())}) > 1:
            unmodelled.append(f"different index options in {' and '.join(ranked)}")
        for line in options:
            unmodelled += line.besides(_INDEX_OPTIONS | _OTHER_OPTIONS)
        return options, unmodelled


def _about(lines: list[Line], package: str) -> list[Line]:
    return [line for line in lines if canonical_name(line.parts["name"]) == package]


def _options(lines: list[Line]) -> list[Settings]:
    return [line.options for line in lines if line.options.values.keys() - _OTHER_OPTIONS]


def _texts(value: Any) -> Iterator[str]:
    """Yields each string in a TOML value."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _texts(each)
    else:
        yield str(value)


def _lines(path: str, text: str, seen: set[str]) -> Iterator[Line]:
    """Yields the lines of a requirements file, with those of each local file that it includes.

    An include of a URL or of a missing file stays, and is refused as an unknown option.
    """
    for written in re.sub(r"\\\r?\n", "", text).splitlines():
        line = Line(path, expanded(re.sub(r"(^|\s)#.*", "", written)).strip())
        name = line.options.text("requirement") + line.options.text("constraint")
        included = ospath.join(os.path.dirname(path), name)
        if not os.path.isfile(included):
            yield line
        elif ospath.realpath(included) not in seen:
            yield from _lines(included, read_text(included), seen | {ospath.realpath(included)})
