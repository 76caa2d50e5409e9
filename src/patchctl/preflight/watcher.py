"""The guard's cached check, which runs inside the application, in the middle of an import.

The hook runs this file without importing it. It may use only what Python has loaded at start-up.
Whatever the guard's cache cannot confirm is checked by a child process.
"""

import _imp
import marshal
import os
import stat
import sys
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# This repeats GUARD_CACHE in storage/names.py, which cannot be imported from here.
_CACHE = ".patchctl-guard"
ANSWER = b"\0patchctl answers\0"
# The format number is the key of the cache's checksum, so a cache in another format is ignored.
_FORMAT = 1
_LARGE_BYTES = 1 << 18
_CHILD = """\
import sys
if sys.path[0] == "":
    del sys.path[0]
from patchctl.guard.child import main
main(*sys.argv[1:])
"""
_WAY_OUT = "To run without the guard, and so perhaps unpatched, set PATCHCTL_GUARD=off."


def stamp(path: str) -> object:
    """Returns a value that changes when the file or folder does, or None if it is unreadable.

    A large file is not read. Its size and modification time are used instead.
    """
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return sorted(name for name in os.listdir(path) if name != "__pycache__")
        if status.st_size > _LARGE_BYTES or not stat.S_ISREG(status.st_mode):
            # A container image keeps modification times in whole seconds only.
            return status.st_size, int(status.st_mtime)
        with open(path, "rb", buffering=0) as file:
            # This is the hash that Python's bytecode uses. `hashlib` takes too long to import.
            return _imp.source_hash(0, file.read()), status.st_mode & 0o100
    except OSError:
        return None


def installed_in(site: str) -> list[str]:
    """Lists the site's dist-infos and egg-infos, and any unfinished transaction's journal."""
    names = os.listdir(site) if os.path.isdir(site) else []
    return sorted(
        name
        for name in names
        if name.endswith((".dist-info", ".egg-info")) or name.startswith(".patchctl-journal")
    )


def encode(cache: "dict[str, Any]") -> bytes:
    body = marshal.dumps(cache, 2)
    return _imp.source_hash(_FORMAT, body) + body


def _decode(data: bytes) -> "Any":
    return marshal.loads(data[8:]) if data[:8] == _imp.source_hash(_FORMAT, data[8:]) else None


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")


def _hold(stamps: "dict[str, object]") -> bool:
    return all(stamp(path) == known for path, known in stamps.items())


def _are_set(variables: "dict[str, str]") -> bool:
    return all(os.environ.get(name) == value for name, value in variables.items())


class Watcher:
    def __init__(self, guard: "Any", load: "Any") -> None:
        self._guard, self._load = guard, load
        self._home = _slashed(os.path.realpath(guard.patchctl_sites[0]))
        self._cache: Any = None
        self._site_time = 0
        self._unknown = ""
        """The error that prevented finding out which modules are patched, or ""."""
        self._passed: set[str] = set()
        self._replaced: dict[str, list[str]] = {}
        """By package, the modules that were loaded before the guard changed their files."""

    def refusal(self, name: str, path: "Any", mode: str) -> str:
        """Returns why the module must not be imported, or "".

        Raises LookupError if the guard cannot find out whether the module is patched.
        """
        if mode not in ("apply", "check"):
            raise LookupError(f"error: PATCHCTL_GUARD must be apply, check or off, not {mode!r}")
        causes = None
        # Look for new installs at each top-level import, since a notebook may install as it runs.
        if (path is None or not self._site_time) and self._site_has_changed():
            self._passed.clear()
            if not self._read_cache():
                causes = self._ask_child(name, mode)
        packages = self._cache["modules"].get(name) if self._cache else None
        if self._unknown and not packages:
            raise LookupError(self._unknown)
        if not packages:
            return ""
        if self._unknown or not self._are_verified(packages) or self._shadow(name, path):
            causes = self._ask_child(name, mode) if causes is None else causes
            cause = self._unknown or causes or self._shadow(name, path)
            if cause:
                return cause
        for package in self._cache["modules"].get(name, ()):
            if loaded := self._replaced.get(package):
                return (
                    f"error: {', '.join(loaded)} had been imported before it was patched\n"
                    "  The patches are in place now. Start the program again."
                )
            if package not in self._passed:
                os.environ.update(self._cache["packages"][package]["env"])
                self._passed.add(package)
        return ""

    def _site_has_changed(self) -> bool:
        before = self._site_time
        self._site_time = os.stat(self._home).st_mtime_ns or 1 if os.path.isdir(self._home) else 1
        return before != self._site_time

    def _read_cache(self) -> bool:
        """Loads the guard's cache, and returns whether its list of patched modules is current."""
        try:
            with open(os.path.join(self._home, _CACHE), "rb", buffering=0) as file:
                cache = _decode(file.read())
        except OSError:
            return False
        # A copied environment contains the original's cache, which does not describe the copy.
        if not cache or cache["home"] != self._home:
            return False
        self._cache, self._unknown = cache, ""
        is_same_install = all(installed_in(site) == was for site, was in cache["sites"].items())
        return is_same_install and _hold(cache["manifests"])

    def _are_verified(self, packages: list[str]) -> bool:
        cache = self._cache
        new = [cache["packages"].get(each) for each in packages if each not in self._passed]
        return not new or (
            all(each and each["is_lasting"] and _hold(each["files"]) for each in new)
            and not any(_are_set(variables) for each in new for variables in each["unless"])
            and _hold(cache["payloads"])
        )

    def _shadow(self, name: str, path: "Any") -> str:
        """Returns an error if the program's search path finds another copy of a patched module."""
        root = self._cache["roots"].get(name)
        spec = PathFinder.find_spec(name, path) if root else None
        if not spec or not spec.origin or _slashed(spec.origin).startswith(root + "/"):
            return ""
        if _slashed(os.path.realpath(os.path.dirname(spec.origin)) + "/").startswith(root + "/"):
            return ""
        return (
            f"error: Python would import {spec.origin} instead of the patched install\n"
            f"  Remove that copy, or take its folder off the path.\n{_WAY_OUT}"
        )

    def _ask_child(self, name: str, mode: str) -> str:
        """Runs the guard's child process, and keeps the new cache that it sends.

        Returns why the module's patches are not in place, or "".
        """
        if self._guard.patchctl_threads:
            # Another thread is inside patchctl's API. The child would wait for that thread's site
            # lock, while that thread could wait for the import lock that this thread holds.
            self._site_time = 0
            raise LookupError("error: patchctl is at work in another thread; import it afterwards")
        flags = {"-E": sys.flags.ignore_environment, "-s": sys.flags.no_user_site}
        flags["-B"] = mode == "check" or sys.dont_write_bytecode
        command = [sys.executable, *filter(flags.get, flags), "-c", _CHILD, mode, name, self._home]
        try:
            run = self._load("system", "spawn")["output_of"]
            output = run(command, os.environ | {"PATCHCTL_GUARD": "off"})
        except OSError as error:
            output = f"{sys.executable}: {error.strerror}".encode(errors="replace")
        noise, _, data = output.partition(ANSWER)
        answer = _decode(data[8 : 8 + int.from_bytes(data[:8], "little")]) or {
            "cause": f"error: patchctl itself failed\n{noise.decode(errors='replace').strip()}"
        }
        cause = answer["cause"] and f"{answer['cause']}\n{_WAY_OUT}"
        self._unknown = "" if "cache" in answer else cause
        self._cache = answer.get("cache", self._cache)
        self._site_has_changed()
        if changed := answer.get("changed"):
            self._notice(changed)
        return str(cause)

    def _notice(self, changed: "dict[str, str]") -> None:
        """Clears the import caches, and records the modules that were loaded before being patched.

        `changed` maps each module whose file was changed to its package.
        """
        for finder in list(sys.path_importer_cache.values()):
            if finder and hasattr(finder, "invalidate_caches"):
                finder.invalidate_caches()
        for module, package in changed.items():
            if module in sys.modules and module != "_distutils_hack":
                self._replaced.setdefault(package, []).append(module)
