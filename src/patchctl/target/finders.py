"""Finds out which file an import would load, without running any package.

The probe runs this file in the target, so it must suit Python 3.9 and import next to nothing.
"""

from __future__ import annotations

import _thread
import os
import sys

# `importlib.machinery` has the same classes, but takes a millisecond to import.
from _frozen_importlib_external import FileFinder, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # A root folder, and paths of files below it.
    Question = tuple[str, list[str]]


def find_shadows(
    questions: list[Question],
    search_path: list[str],
    suffixes: list[str],
    use_hooks: bool,
    planned: dict[str, str],
) -> dict[str, str]:
    """Maps each shadowed file to what an import would load instead.

    A file that does not exist counts as shadowed if its module can still be imported. `planned`
    says what a path is about to become: "file", "dir", or "" for removed. Without `use_hooks`, only
    the folders of `search_path` are searched, so any interpreter can answer for another.
    """
    resolver = _Resolver(search_path, suffixes, use_hooks, planned)
    found = {
        _join(root, path): resolver.shadow(root, path)
        for root, paths in questions
        for path in paths
    }
    return {path: shadow for path, shadow in found.items() if shadow}


def is_only_thread() -> bool:
    """Whether this process has no other thread, which makes it safe to ask import hooks here.

    Asking a hook alters `sys.modules` for a moment, and no other thread may see that.
    """
    return _thread._count() == 0


class _Module:
    def __init__(self, origin: str | None, folders: Any = None, loader: Any = None) -> None:
        """A namespace package has no origin, and a plain module has no folders."""
        self.origin = _slashed(origin or "")
        self.folders: list[str] = list(map(_slashed, folders or ()))
        self.loader = loader

    @property
    def real_origin(self) -> str:
        if os.path.isabs(self.origin):
            return _in_real_folder(self.origin)
        return self.origin


class _Resolver:
    def __init__(
        self, search_path: list[str], suffixes: list[str], use_hooks: bool, planned: dict[str, str]
    ) -> None:
        self.search_path = search_path
        self.suffixes = suffixes
        self.use_hooks = use_hooks
        self.planned = planned
        self.modules: dict[str, _Module | None] = {}
        self.finders: dict[str, Any] = {}
        self.packages: dict[str, bool] = {}
        self.listings: dict[str, set[str]] = {}
        # A module moves to the end of `sys.modules` once it has run. So the modules before `site`
        # were loaded at start-up, and an import in any program returns those same modules.
        self.preloaded: set[str] = set()
        if use_hooks and not sys.flags.no_site:
            loaded = list(sys.modules)
            self.preloaded = set(loaded[: loaded.index("site")])

    def shadow(self, root: str, path: str) -> str:
        file = _join(root, path)
        *folders, name = path.split("/")
        stem, dot, suffix = name.partition(".")
        is_module = dot + suffix in self.suffixes and stem and path != "__main__.py"
        if not is_module or "." in "".join(folders):
            return self._data_shadow(root, path)
        parts = folders
        if stem != "__init__":
            parts = [*folders, stem]
        module = self._find(".".join(parts))
        if module and module.origin:
            if module.origin == file or _leads_to(module.real_origin, file):
                return ""
            return module.real_origin
        if self._kind(file) != "file":
            return self._data_shadow(root, path)
        # The file cannot be imported, so another module has the name of one of its parent
        # packages. That module is the shadow.
        above = (self._find(".".join(parts[:end])) for end in range(len(parts), 0, -1))
        blocker = next(filter(None, above), _Module(None))
        return blocker.real_origin or "".join(blocker.folders[:1])

    def _data_shadow(self, root: str, path: str) -> str:
        """Returns what shadows a data file, or "". Programs find such a file via its package."""
        parts = path.split("/")
        folders = [_join(root, *parts[:end]) for end in range(1, len(parts))]
        for depth, folder in enumerate(folders, 1):
            if "." in parts[depth - 1]:
                break
            package = self._find(".".join(parts[:depth]))
            if package is None:
                break
            for other in map(_realpath, package.folders):
                if other == folder:
                    break
                if os.path.isfile(copy := _join(other, *parts[depth:])):
                    return copy
            else:
                if any(map(self._is_package, folders[depth - 1 :])):
                    return package.real_origin
                break
        return ""

    def _find(self, name: str) -> _Module | None:
        if name not in self.modules:
            self.modules[name] = self._search(name)
        return self.modules[name]

    def _entries_of(self, package: str) -> list[str]:
        """Where the package's modules are searched for. "" stands for the top level."""
        if not package:
            return self.search_path
        found = self._find(package)
        return found.folders if found else []

    def _search(self, name: str) -> _Module | None:
        entries = self._entries_of(name.rpartition(".")[0])
        if not name or not entries:
            return None
        module = self._ask_finders(name, entries)
        if module and module.folders and _extends_its_path(module):
            portions = filter(None, (self._in_entry(name, entry) for entry in entries))
            folders = [folder for each in (module, *portions) for folder in each.folders]
            return _Module(module.origin, dict.fromkeys(folders))
        return module

    def _ask_finders(self, name: str, entries: list[str]) -> _Module | None:
        if name in self.preloaded:
            loaded = sys.modules[name]
            folders = getattr(loaded, "__path__", None)
            origin = getattr(loaded, "__file__", None)
            if not origin and not folders:
                origin = "built-in"
            return _Module(origin, folders)
        for finder in sys.meta_path[:] if self.use_hooks else [PathFinder]:
            try:
                if finder is PathFinder:
                    module = self._on_path(name, entries)
                else:
                    module = self._ask_hook(finder, name, entries)
            except Exception as error:
                return _Module(f"nothing (an import hook raises {type(error).__name__})")
            # A hook sees only the disk, so it may offer a file that the plan removes.
            if module and not (self.planned and self.planned.get(module.real_origin) == ""):
                return module
        return None

    def _ask_hook(self, finder: Any, name: str, entries: list[str]) -> _Module | None:
        """Asks one import hook for a module, in the state that a real import would set up.

        The parent packages are replaced by empty modules, so that none of their code runs.
        """
        parts = name.split(".")
        names = [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
        hidden = [each for each in names if each not in self.preloaded]
        saved = {each: sys.modules.pop(each) for each in hidden if each in sys.modules}
        saved_path, sys.path = sys.path, self.search_path[:]
        try:
            for parent in hidden[:-1]:
                sys.modules[parent] = type(sys)(parent)
                sys.modules[parent].__path__ = self._entries_of(parent)[:]
            folders = entries if len(parts) > 1 else None
            if hasattr(finder, "find_spec"):
                return _from_spec(finder.find_spec(name, folders, None))
            if sys.version_info < (3, 12) and (loader := finder.find_module(name, folders)):
                return _Module(_made_by(loader))
            return None
        finally:
            sys.path = saved_path
            for each in hidden:
                sys.modules.pop(each, None)
            sys.modules.update(saved)

    def _on_path(self, name: str, entries: list[str]) -> _Module | None:
        """Searches `entries` as `PathFinder` would, but also takes planned files into account."""
        portions = []
        for entry in entries:
            module = self._in_entry(name, entry)
            if module and module.origin:
                return module
            if module:
                portions += module.folders
        return _Module(None, portions) if portions else None

    def _in_entry(self, name: str, entry: str) -> _Module | None:
        if entry not in self.finders:
            self.finders[entry] = self.use_hooks and _hook_for(entry)
        finder = self.finders[entry]
        if finder and (type(finder) is not FileFinder or not self.planned):
            return _from_spec(finder.find_spec(name))
        # Planned files are known by their real paths.
        folder = _realpath(entry) if self.planned else entry
        stem = _join(folder, name.rpartition(".")[2])
        is_folder = self._kind(stem) == "dir"
        if is_folder and (init := self._module_file(f"{stem}/__init__")):
            return _Module(init, [stem])
        if file := self._module_file(stem):
            return _Module(file)
        if is_folder:
            return _Module(None, [stem])
        return None

    def _is_package(self, folder: str) -> bool:
        if folder not in self.packages:
            self.packages[folder] = bool(self._module_file(f"{folder}/__init__"))
        return self.packages[folder]

    def _module_file(self, stem: str) -> str:
        files = (stem + suffix for suffix in self.suffixes)
        return next((file for file in files if self._kind(file) == "file"), "")

    def _kind(self, path: str) -> str:
        if path in self.planned:
            return self.planned[path]
        if not os.access(path, os.F_OK) or not self._is_spelled_so(path):
            return ""
        return "dir" if os.path.isdir(path) else "file"

    def _is_spelled_so(self, path: str) -> bool:
        """Whether the name on disk has this exact case. Imports require that on every system."""
        if sys.platform not in ("win32", "darwin"):
            return True
        folder, name = os.path.split(path)
        if folder not in self.listings:
            self.listings[folder] = set(os.listdir(folder or "."))
        return name in self.listings[folder]


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")


def _join(folder: str, *names: str) -> str:
    return _slashed(os.path.join(folder, *names))


def _realpath(path: str) -> str:
    return _slashed(os.path.realpath(path))


def _hook_for(entry: str) -> Any:
    known = sys.path_importer_cache.get(entry)
    # Do not reuse a cached `FileFinder`, whose listing of its folder may be out of date.
    if known and type(known) is not FileFinder:
        return known
    for hook in sys.path_hooks:
        try:
            return hook(entry)
        except ImportError:
            continue
    return None


def _from_spec(spec: Any) -> _Module | None:
    if spec is None:
        return None
    folders = spec.submodule_search_locations
    origin = spec.origin
    if not origin and not folders:
        origin = _made_by(spec.loader)
    return _Module(origin, folders, spec.loader)


def _made_by(loader: object) -> str:
    return f"a module that {getattr(loader, '__name__', type(loader).__name__)} makes"


def _extends_its_path(package: _Module) -> bool:
    """Whether the package is a namespace package in the style of pkgutil or pkg_resources."""
    try:
        if hasattr(package.loader, "get_data"):
            source = package.loader.get_data(package.origin)
        else:
            with open(package.origin, "rb") as file:
                source = file.read()
        if b"extend_path" not in source and b"declare_namespace" not in source:
            return False
        names = compile(source, package.origin, "exec", dont_inherit=True).co_names
    except (OSError, SyntaxError, ValueError):
        return False
    return "declare_namespace" in names or {"extend_path", "__path__"} <= set(names)


def _in_real_folder(file: str) -> str:
    folder, name = os.path.split(file)
    return _join(_realpath(folder), name)


def _leads_to(origin: str, file: str) -> bool:
    """Whether `origin` is `file`, or a chain of symlinks that passes through `file`.

    Comparing real paths would be wrong: two links to the same file in uv's cache stop being the
    same file once one of them is patched.
    """
    seen = set()
    while origin != file and origin not in seen and os.path.islink(origin):
        seen.add(origin)
        origin = _in_real_folder(
            _join(os.path.dirname(origin), os.readlink(origin).removeprefix("\\\\?\\"))
        )
    return origin == file
