"""The indexes and URLs that a project's requirements name."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from patchctl.sources.locations import Location, is_among, location
from patchctl.sources.settings.project import Project, direct, expanded, read_text
from patchctl.system import ospath
from patchctl.versions import canonical_name

_SHORT = {"-i": "--index-url", "-f": "--find-links", "-r": "--requirement", "-c": "--constraint"}
_OPTION = re.compile(r"""(?:^|\s)(--[a-z-]+|-[ifrc])[\s=]*("[^"]*"|'[^']*'|[^-\s]\S*|)""")
_NAMED = re.compile(r"(?:-e\s+)?(?P<name>\w[\w.-]*)\s*(?:\[[^]]*])?\s*(?:@\s*(?P<url>\S+))?")
_EGG = re.compile(r"(?:-e\s+|--editable[\s=]+)?(?P<url>\S+)#egg=(?P<name>[\w.-]+)")


class _Line(NamedTuple):
    path: str
    text: str

    def about(self, package: str) -> re.Match[str] | None:
        found = _EGG.match(self.text) or _NAMED.match(self.text)
        return found if found and canonical_name(found["name"]) == package else None

    def options(self) -> Iterator[tuple[str, str]]:
        for name, value in _OPTION.findall(self.text) if self.text.startswith("-") else ():
            yield _SHORT.get(name, name), value.strip("\"'")


class Requirements:
    def __init__(self, project: Project) -> None:
        self._files = {
            path: list(_lines(path, set()))
            for folder in project.folders
            for pattern in ("requirements.txt", "requirements*.txt", "requirements/*.txt")
            for path in sorted(glob.glob(f"{glob.escape(folder)}/{pattern}"))
        }
        self._dependencies = [
            _Line(file.path, text)
            for file in project.files("pyproject.toml")
            for text in file.table("project").texts("dependencies")
        ]

    def about(self, package: str) -> list[tuple[str, str]]:
        """The path and text of each line that requires the package."""
        return [line for line in dict.fromkeys(self._governing(package)) if line.about(package)]

    def direct(self, package: str) -> list[Location]:
        """Returns the package's location if a requirement gives one, as in `name @ URL`."""
        for line in [*self._governing(package), *self._dependencies]:
            if (found := line.about(package)) and found["url"]:
                return direct(package, found["url"], line.path)
        return []

    def over(self, configured: list[Location], package: str) -> list[Location]:
        """Applies the requirements files' options to the configured locations.

        As in pip, `--index-url` replaces the configured indexes, while `--extra-index-url` and
        `--find-links` add to them.
        """
        lines = self._governing(package)
        options = [(name, value, line.path) for line in lines for name, value in line.options()]

        def named(option: str) -> list[Location]:
            return [
                location(value, path, os.path.dirname(path), is_flat=option == "--find-links")
                for name, value, path in options
                if name == option
            ]

        places = [*(each for each in configured if each.is_flat), *named("--find-links")]
        if not any(name == "--no-index" for name, _, _ in options):
            places += named("--index-url") or [each for each in configured if not each.is_flat]
            places += named("--extra-index-url")
        trusted = [value for name, value, _ in options if name == "--trusted-host"]
        return [
            each._replace(verify=False) if is_among(each.url, trusted) else each for each in places
        ]

    def _governing(self, package: str) -> list[_Line]:
        """Returns the lines of the requirements files whose options apply to this package.

        These are the files that name the package, else requirements.txt, else all files. That way
        an index in requirements-gpu.txt does not serve the packages of other files.
        """
        files = self._files
        naming = [path for path in files if any(line.about(package) for line in files[path])]
        main = [path for path in files if os.path.basename(path) == "requirements.txt"]
        return [line for path in naming or main or files for line in files[path]]


def _lines(path: str, seen: set[str]) -> Iterator[_Line]:
    """Yields the lines of a requirements file, and of the files that it includes."""
    if ospath.realpath(path) in seen or not os.path.isfile(path):
        return
    seen.add(ospath.realpath(path))
    for written in re.sub(r"\\\r?\n", "", read_text(path)).splitlines():
        line = _Line(path, expanded(re.sub(r"(^|\s)#.*", "", written)).strip())
        yield line
        for name, value in line.options():
            if name in ("--requirement", "--constraint"):
                yield from _lines(ospath.join(os.path.dirname(path), value), seen)
