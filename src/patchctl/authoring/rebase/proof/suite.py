"""Gathers the files that some of upstream's tests need, and never the package's own source."""

from __future__ import annotations

import ast
import posixpath
import sys
from collections.abc import Collection
from functools import partial
from typing import Literal, NamedTuple

from patchctl.authoring.rebase.proof.changed import (
    is_among_tests,
    is_test_file,
    mentioned,
    strings_in,
)
from patchctl.authoring.rebase.proof.pruning import ALWAYS, Pruned, fixtures_of
from patchctl.authoring.rebase.proof.snapshot import Snapshot
from patchctl.pysource.imports import Import, absolute_name, from_clause, module_of
from patchctl.system.paths import is_within, parents

MOST_MODULES = 60
MOST_FILES_OF_A_NAME = 40
MOST_DATA_FILES = 80
LARGEST_DATA = 512 * 1024

Extent = Literal["named", "usual", "whole"]
"""What is kept of a helper: what the tests name, also what acts by itself, or everything."""


class Suite(NamedTuple):
    test_file: str
    modules: dict[str, bytes]
    data: dict[str, bytes]
    """The files that the modules may read, going by their strings."""
    imports: frozenset[str]
    """What the modules import from elsewhere, as dotted names."""
    extent: Extent

    @property
    def top_imports(self) -> set[str]:
        return {name.partition(".")[0] for name in self.imports}


class SuiteLayout:
    """Tells upstream's source from its tests, for one test file."""

    def __init__(self, test_file: str, paths: Collection[str], installed: Collection[str]) -> None:
        """`paths` are the repository's files, and `installed` are the release's."""
        self.test_file = test_file
        modules = filter(None, map(module_of, installed))
        self.own = {name.partition(".")[0] for name in modules} - {"test", "tests", "conftest"}
        self._installed = {path for path in installed if not is_among_tests(path)}
        self.package = ""
        """The package's folder in the repository, if the test is inside it."""
        for folder in parents(test_file):
            name = posixpath.basename(folder)
            # In a repository of several projects, the project's folder may have the same name.
            is_project = f"{folder}/pyproject.toml" in paths or f"{folder}/setup.py" in paths
            if name in self.own and not is_project and not is_among_tests(f"{folder}/"):
                self.package = folder

    def may_take(self, path: str) -> bool:
        if self.package and is_within(path, self.package):
            return is_among_tests(path)
        parts = path.split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        is_source = parts[0] in self.own and not is_among_tests(path)
        return not is_source and self._installed.isdisjoint(endings)

    def imported_as(self, path: str) -> str:
        if self.package and is_within(path, self.package):
            return posixpath.basename(self.package) + path.removeprefix(self.package)
        return path

    def stored(self, path: str) -> str:
        """Tests inside the package move to a package beside it, so that they do not hide it."""
        if self.package and is_within(path, self.package):
            return f"{posixpath.basename(self.package)}_tests{path.removeprefix(self.package)}"
        return path


class Gatherer:
    def __init__(self, snapshot: Snapshot, layout: SuiteLayout, extent: Extent) -> None:
        self._snapshot, self._layout, self._extent = snapshot, layout, extent
        self._modules: dict[str, Pruned] = {}
        self._plugins = {layout.test_file}
        """The modules in which pytest looks for fixtures."""
        self._imported: set[str] = set()
        """The helpers that something names, as opposed to those that Python or pytest finds."""
        self._imports: set[str] = set()
        self._strings: set[str] = set()
        self._folders = ["", *sorted(parents(layout.test_file))]

    def gather(self, tests: list[str], changed: Collection[str]) -> Suite:
        """`changed` are the paths that the fix changes."""
        path = self._layout.test_file
        self._take(path, tests).wanted.add(ALWAYS)
        for folder in self._folders:
            if self._has(conftest := posixpath.join(folder, "conftest.py")):
                self._take(conftest)
                self._plugins.add(conftest)
        progress = None
        while progress != (progress := self._progress()):
            for each, module in list(self._modules.items()):
                for statement in list(module.kept()):
                    self._follow(each, statement)
        files = self._texts(), self._data(changed)
        return Suite(self._layout.stored(path), *files, frozenset(self._imports), self._extent)

    def _progress(self) -> list[int]:
        return [len(self._plugins), *(len(each.wanted) for each in self._modules.values())]

    def _has(self, path: str) -> bool:
        return path in self._snapshot.paths and self._layout.may_take(path)

    def _take(self, path: str, tests: Collection[str] = ()) -> Pruned:
        if path not in self._modules:
            kept = None if self._extent == "whole" else tests
            self._modules[path] = Pruned(self._snapshot.read(path), kept)
            if self._extent == "usual":
                self._modules[path].wanted.add(ALWAYS)
            for folder in parents(path):
                if self._has(f"{folder}/__init__.py"):
                    self._take(f"{folder}/__init__.py")
        return self._modules[path]

    def _follow(self, path: str, statement: ast.stmt) -> None:
        """Notes everything that one statement needs."""
        module, strings = self._modules[path], strings_in(statement)
        self._strings |= strings
        fixtures = fixtures_of(statement)
        for plugin in self._plugins:
            self._modules[plugin].wanted |= fixtures
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                module.wanted.add(node.id)
            elif isinstance(node, ast.Attribute):
                module.wanted.add(f".{node.attr}")
            elif isinstance(node, Import):
                self._follow_import(path, node)
        is_plugin_list = "pytest_plugins" in mentioned(statement)
        for text in strings:
            # A string may name a module, as for `mock.patch`.
            parts = text.replace(":", ".").split(".")
            if all(map(str.isidentifier, parts)) and (is_plugin_list or len(parts) > 1):
                for end in range(1, len(parts) + 1):
                    found = self._want(".".join(parts[:end]), parts[end : end + 1])
                    if found and is_plugin_list:
                        self._plugins.add(found)

    def _follow_import(self, path: str, node: Import) -> None:
        wanted = self._modules[path].wanted
        attributes = [name[1:] for name in wanted if name.startswith(".")]
        for alias in node.names:
            name, found = alias.name, ""
            if isinstance(node, ast.ImportFrom):
                source = self._absolute(path, node)
                found = self._want(source, list(wanted) if name == "*" else [name])
                name = f"{source}.{name}"
            if not self._want(name, attributes) and not found:
                self._imports.add(name)

    def _absolute(self, path: str, node: ast.ImportFrom) -> str:
        return absolute_name(from_clause(node), self._layout.imported_as(path))

    def _want(self, module: str, names: list[str]) -> str:
        """Takes these names of a module if it is a helper, and returns its path or ""."""
        path = self._find(module)
        if path in self._modules or (path and len(self._modules) < MOST_MODULES):
            self._take(path).wanted.update(names)
            self._imported.add(path)
            return path
        return ""

    def _find(self, module: str) -> str:
        top, layout = module.partition(".")[0], self._layout
        folders = [each for each in self._folders if not self._is_package(each)]
        if top in layout.own:
            folders = [posixpath.dirname(layout.package)] if layout.package else []
        elif top in sys.stdlib_module_names - {"test"}:
            return ""
        stems = (posixpath.join(folder, *module.split(".")) for folder in reversed(folders))
        paths = (stem + ending for stem in stems for ending in ("/__init__.py", ".py"))
        return next(filter(self._has, paths), "")

    def _is_package(self, folder: str) -> bool:
        return bool(folder) and f"{folder}/__init__.py" in self._snapshot.paths

    def _source_of(self, path: str, node: ast.ImportFrom) -> str:
        """The module to name in a `from` clause, once tests have moved out of the package."""
        name = self._absolute(path, node)
        top, dot, rest = name.partition(".")
        if top not in self._layout.own:
            return from_clause(node)
        if self._find(name) in self._modules:
            return f"{top}_tests{dot}{rest}"
        return name

    def _texts(self) -> dict[str, bytes]:
        needed = {path for path, module in self._modules.items() if not module.is_empty()}
        if needed != {self._layout.test_file} or self._imported or self._extent == "whole":
            helpers = self._modules.keys() - self._plugins
            needed |= helpers
            # Even an empty conftest.py puts its folder on the path, unless that is a package.
            folders = {folder for path in helpers for folder in parents(path)}
            roots = {f"{each}/conftest.py" for each in folders if not self._is_package(each)}
            needed |= roots & self._plugins
        texts = {}
        for path in sorted(needed):
            stored = self._layout.stored(path)
            texts[stored] = self._modules[path].text(partial(self._source_of, path))
            if stored != path and len(needed) > 1:
                for folder in parents(stored):
                    texts.setdefault(f"{folder}/__init__.py", b"")
        return texts

    def _data(self, changed: Collection[str]) -> dict[str, bytes]:
        # Each file of a partial clone is a download, so take those that are named best.
        groups = [self._few_of(paths, changed) for paths in self._files_by_word().values()]
        groups.sort(key=lambda group: (len(group), group))
        named = dict.fromkeys(path for group in groups for path in group)
        paths = [path for path in named if path not in self._modules][:MOST_DATA_FILES]
        files = {self._layout.stored(path): self._snapshot.read(path) for path in paths}
        return {path: data for path, data in files.items() if len(data) <= LARGEST_DATA}

    def _files_by_word(self) -> dict[str, list[str]]:
        """Maps each word of a string to the nearby files that have that name, stem or folder."""
        tops = {path.partition("/")[0] for path in self._modules}
        words = {word for text in self._strings for word in text.split("/")[-2:]}
        by_word: dict[str, list[str]] = {}
        for path in self._snapshot.paths:
            *folders, name = path.split("/")
            is_code = is_test_file(path) or name in ("conftest.py", "__init__.py")
            if is_code or not folders or folders[0] not in tops:
                continue
            for word in words.intersection([name, name.partition(".")[0], *folders[1:]]) - {""}:
                if self._layout.may_take(path):
                    by_word.setdefault(word, []).append(path)
        return by_word

    def _few_of(self, paths: list[str], changed: Collection[str]) -> list[str]:
        """All of the paths if they are few, or else those beside the test or in the fix."""
        folder = posixpath.dirname(self._layout.test_file)
        near = [path for path in paths if is_within(path, folder)]
        choices = (paths, near, [path for path in paths if path in changed])
        return next((each for each in choices if 0 < len(each) <= MOST_FILES_OF_A_NAME), [])
