"""Makes sure that patchctl's patches are in place before a program runs.

Each registry's wheel has a copy of this package, which runs whenever Python starts. This module
is all that a sound environment needs, so it uses only what Python has loaded by then. The rest is
in `stops`.
"""

import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The system calls themselves. A test's fake file system replaces those in `os`, but not these.
_system: "Any" = sys.modules[os.name]

# This repeats GUARD_CACHE in storage/names.py, which cannot be imported from here.
CACHE = ".patchctl-guard"
FORMAT = 2
_LARGE_BYTES = 1 << 18
_IS_FOLDER, _IS_FILE, _KIND = 0o040000, 0o100000, 0o170000


def identity(path: str) -> "tuple[int, ...] | None":
    """While this stays the same, the file or folder has not been touched."""
    try:
        status = _system.stat(path)
    except OSError:
        return None
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def contents(path: str) -> object:
    """A value that changes with the file or folder, and that survives a copy, as into an image."""
    try:
        status = _system.stat(path)
        kind = status.st_mode & _KIND
        if kind == _IS_FOLDER:
            return sorted(name for name in _system.listdir(path) if name != "__pycache__")
        if kind != _IS_FILE or status.st_size > _LARGE_BYTES:
            # An image keeps modification times in whole seconds only.
            return status.st_size, int(status.st_mtime)
        # `hashlib` takes too long to import.
        from _blake2 import blake2b

        return blake2b(_read(path), digest_size=16).digest(), status.st_mode & 0o100
    except OSError:
        return None


def installed_in(site: str) -> "list[str]":
    """Lists the site's dist-infos and egg-infos, and any unfinished transaction's journal."""
    try:
        names = _system.listdir(site)
    except OSError:
        return []
    return sorted([n for n in names if n[-5:] == "-info" or n[:17] == ".patchctl-journal"])


def _read(path: str) -> bytes:
    descriptor = _system.open(path, _system.O_RDONLY | getattr(_system, "O_BINARY", 0))
    try:
        data: bytes = _system.read(descriptor, _system.fstat(descriptor).st_size)
        return data
    finally:
        _system.close(descriptor)


class Guard:
    """Watches over the site folder `home`. `guard/cache.py` describes the cache."""

    def __init__(self, home: str, find_spec: "Any") -> None:
        self.home = home
        self._entry = _entry_for(home)
        self.find_unguarded = find_spec
        self.cache: Any = {"sites": [], "modules": {}, "unless": []}
        self.paused = 0
        """How many threads are running patchctl's API."""
        self._stops: Any = None
        self._seen: object = None

    def locate(self, path: str) -> str:
        """The cache gives a path in the environment from `home`, so that it can be moved."""
        return self.home + path[1:] if path[:1] == "." else path

    def home_identity(self) -> object:
        """This changes when anything is installed or removed."""
        return identity(self.home)

    def judges(self, site: str) -> bool:
        """Whether this guard has read the registries of that site folder too."""
        return identity(site) in [identity(self.locate(each)) for each in self.cache["sites"]]

    def judge(self) -> None:
        """Takes the cache's word if that still holds, and otherwise asks patchctl."""
        seen = self.home_identity()
        cache = self.stored()
        if cache and self.holds(cache) and self._is_same_install(cache):
            self.adopt(cache, seen)
        else:
            self.stops().ask()

    def stored(self) -> "Any":
        try:
            cache = marshal.loads(_read(f"{self.home}/{CACHE}"))
        except (OSError, EOFError, ValueError, TypeError):
            return None
        if isinstance(cache, dict) and cache.get("format") == FORMAT:
            return cache
        return None

    def holds(self, cache: "Any") -> bool:
        """Whether the registries and the patched files are as the cache has them."""
        for name, (was_identity, was_contents) in cache["stamps"].items():
            path = self.locate(name)
            if identity(path) != was_identity and contents(path) != was_contents:
                return False
        return cache["python"] in (sys.version, sys.version_info[:2]) and not _is_met(cache)

    def _is_same_install(self, cache: "Any") -> bool:
        for site, names in cache["installs"].items():
            if installed_in(self.locate(site)) != names:
                return False
        return True

    def adopt(self, cache: "Any", seen: object) -> None:
        self.cache, self._seen = cache, seen
        if cache["is_stopping"]:
            self.stops().block()

    def stops(self) -> "Any":
        from .stops import Stops

        self._stops = self._stops or Stops(self)
        return self._stops

    def find_spec(self, name: str, path: "Any", target: object = None) -> "Any":
        """Stands in for the function that asks the finders, so no finder can get ahead of it."""
        spec = self.find_unguarded(name, path, target)
        is_guarded = name in self.cache["modules"]
        if not is_guarded and (path is not None or not _lies_in(spec, self.home)):
            return spec
        # pip's isolated builds take the site folder off the path.
        if self.paused or self._entry not in sys.path:
            return spec
        # A notebook may install as it runs, and a program may set a variable that `when` names.
        if self.home_identity() != self._seen or _is_met(self.cache):
            self.judge()
            spec = self.find_unguarded(name, path, target)
        for package in self.cache["modules"].get(name, ()):
            if package["cause"] or not _lies_in(spec, self.locate(package["root"])):
                spec = self.stops().vetted(name, path, spec)
                break
        for package in self.cache["modules"].get(name, ()):
            for variable, value in package["env"].items():
                os.environ.setdefault(variable, value)
        return spec


def _entry_for(home: str) -> str:
    """How the search path spells the folder. A program may have added it by a relative path."""
    if home in sys.path:
        return home
    spellings = {os.path.realpath(each): each for each in sys.path if isinstance(each, str)}
    return spellings.get(os.path.realpath(home), home)


def _lies_in(spec: "Any", folder: str) -> bool:
    """Whether the module was found in that entry of the search path."""
    if not (folder and spec and spec.origin):
        return False
    return bool(spec.origin.startswith(os.sep.join([folder, *spec.name.split(".")])))


def _is_met(cache: "Any") -> bool:
    """Whether this process has the variables for a patch that is not applied without them."""
    for variables in cache["unless"]:
        if all(os.environ.get(name) == value for name, value in variables.items()):
            return True
    return False


def _is_patchctl() -> bool:
    """Whether the program is patchctl, whose commands have to see the environment as it is."""
    program = "".join(sys.argv[:1])
    if program == "-m":
        return sys.orig_argv[-len(sys.argv)] == "patchctl"
    return program.rpartition(os.sep)[2] in ("patchctl", "patchctl.exe", "patchctl.pyz")


def install() -> None:
    """Guards this site folder, unless the hook of another registry does."""
    home = os.path.dirname(os.path.dirname(__file__))
    mode = os.environ.get("PATCHCTL_GUARD")
    guards = sys.__dict__.setdefault("patchctl_guards", [])
    for other in guards:
        if other.home == home or other.judges(home):
            return
    if mode == "off" or _is_patchctl():
        return
    imports: Any = sys.modules["_frozen_importlib"]
    guard = Guard(home, imports._find_spec)
    guards.append(guard)
    if mode in (None, "", "apply", "check"):
        guard.judge()
    else:
        guard.stops().ask()
    imports._find_spec = guard.find_spec
    if not sys.modules.keys().isdisjoint(guard.cache["modules"]):
        guard.stops().require_patched_when_loaded()
