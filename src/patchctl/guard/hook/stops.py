"""What the hook does when its cache is not enough: it asks patchctl, and stops imports.

patchctl runs in a child process, which keeps its dependencies and its lock out of the program.
"""

import marshal
import os
import sys
from _frozen_importlib_external import PathFinder
from _thread import RLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ANSWER = b"\0patchctl answers\0"
# The folder in the hook's package that holds patchctl, and what that needs.
CARRIED = "lib"
_CHILD = """\
import sys
sys.path[:] = [sys.argv[1], *filter(None, sys.path)]
from patchctl.cli.guard import main
main(*sys.argv[2:])
"""
_WAY_OUT = "To run without the guard, and so perhaps unpatched, set PATCHCTL_GUARD=off."
_UV_BUCKETS = ("archive-v", "builds-v", "environments-v")


def is_in_uv_cache(path: str) -> bool:
    parts = os.path.realpath(path).split(os.sep)
    return any(
        part.startswith(_UV_BUCKETS) and os.path.exists(os.sep.join([*parts[:at], "CACHEDIR.TAG"]))
        for at, part in enumerate(parts)
    )


class Stops:
    def __init__(self, guard: "Any") -> None:
        """`guard` is the hook's `Guard`, whose module imports this one."""
        self._guard = guard
        self._lock = RLock()
        self._asked: set[tuple[str, ...]] = set()
        """The search paths with which patchctl has been asked."""
        self._changed: list[str] = []
        self._is_auditing = False
        self._blocked: dict[str, str] = {}
        """Maps the start of a path to the cause for which no code below it may run."""
        self._said: set[str] = set()

    def ask(self) -> None:
        """Has patchctl judge the environment, and repair it if it may."""
        # This is slow to import. Do it before the lock is taken, since an import may have to wait.
        import subprocess  # noqa: F401

        guard = self._guard
        with self._lock:
            self._asked.add(_package_folders())
            try:
                answer = _answer(guard.home)
            except Exception as error:
                answer = {"cache": self._without_patchctl(f"error: the guard cannot run: {error}")}
            for finder in list(sys.path_importer_cache.values()):
                if finder and hasattr(finder, "invalidate_caches"):
                    finder.invalidate_caches()
            self._changed += answer.get("changed", ())
            for note in answer.get("notes", ()):
                self._say(note)
            self._blocked = {}
            guard.adopt(answer["cache"], guard.home_identity())

    def _without_patchctl(self, cause: str) -> "Any":
        """Returns the stored cache if its files are as they were, or one that stops everything."""
        guard = self._guard
        stored = guard.stored()
        if stored and guard.holds(stored) and _mode() in ("apply", "check"):
            return stored
        # pip is exempt, because it is needed to mend the environment.
        names = {name.partition(".")[0] for name in os.listdir(guard.home)} - {"pip"}
        package = {"name": "", "cause": cause, "root": ".", "env": {}, "patched": ()}
        modules = {name: [package] for name in names if not name.startswith("_")}
        if stored:
            for name, packages in stored["modules"].items():
                modules[name] = [each | {"cause": cause} for each in packages]
        return {"sites": [], "modules": modules, "unless": [], "is_stopping": True}

    def block(self) -> None:
        """Stops the code of failing packages, also where a program loads it with no import."""
        self._blocked = {
            os.path.normcase(os.path.join(root, *module.split(".")) + end): package["cause"]
            for module, packages in self._guard.cache["modules"].items()
            for package in packages
            if package["cause"] and package["root"] and module not in sys.modules
            for root in _spellings(self._guard.locate(package["root"]))
            for end in (os.sep, ".")
        }
        # An audit hook cannot be removed, and slows the program, so only a failure gets one.
        if self._blocked and not self._is_auditing:
            self._is_auditing = True
            sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: "Any") -> None:
        if event == "exec":
            file = getattr(arguments[0], "co_filename", "")
        elif event == "import":
            # This names a file only for an extension module.
            file = arguments[1] or ""
        else:
            return
        # On Windows, a program may spell the path with either slash, and in any case.
        path = os.path.normcase(file)
        for start, cause in self._blocked.items():
            if path.startswith(start) and not self._guard.paused:
                self._stop(file, cause)

    def vetted(self, name: str, path: "Any", spec: "Any") -> "Any":
        """Returns the spec to import for a guarded module, or raises `ImportError`."""
        found, cause = self._vet(name, spec)
        # The cause may have passed, or be from a program with another search path.
        if cause and _package_folders() not in self._asked:
            self.ask()
            found, cause = self._vet(name, self._guard.find_unguarded(name, path))
        if cause:
            self._stop(name, cause)
        return found

    def _vet(self, name: str, spec: "Any") -> "tuple[Any, str]":
        for package in self._guard.cache["modules"].get(name, ()):
            root, is_patched = self._guard.locate(package["root"]), name in package["patched"]
            folders = _folders_of(spec)
            is_own = bool(root) and not _spellings(root).isdisjoint(map(os.path.realpath, folders))
            if package["cause"] and (is_own or is_patched):
                return spec, package["cause"]
            if is_own or not folders:
                continue
            other = dist_info_in(folders[0], package["name"])
            is_overlay = other and is_in_uv_cache(folders[0])
            if is_overlay and other == package["dist_info"]:
                # `uv run --with` has put a plain copy of the same release first.
                inside = os.path.join(root, *name.split(".")[:-1])
                spec = PathFinder.find_spec(name, [inside])
            elif is_overlay and root:
                return spec, (
                    f"error: uv has put {other.removesuffix('.dist-info')} ahead of the "
                    f"environment's own {package['name']}, and its cache is never patched\n"
                    "  Add what `--with` names to the project, or ask for the project's version."
                )
            elif (is_patched and root) or other not in ("", package["dist_info"]):
                return spec, (
                    f"error: Python would import {name} from {folders[0]}, instead of the patched "
                    "install\n"
                    "  Remove that copy, or take its folder off the path."
                )
        return spec, ""

    def require_patched_when_loaded(self) -> None:
        """Ends the process if code that ran before the hook has imported a package unpatched."""
        for name in self._guard.cache["modules"].keys() & sys.modules.keys():
            _, cause = self._vet(name, getattr(sys.modules[name], "__spec__", None))
            if not cause and any(f"{each}.".startswith(f"{name}.") for each in self._changed):
                cause = "Its patches are in place now. Start the program again."
            if cause:
                # Python would only print any other exception from a .pth file, and go on.
                sys.exit(f"patchctl: {name} was imported before the guard ran\n{cause}\n{_WAY_OUT}")

    def _stop(self, what: str, cause: str) -> None:
        if _mode() == "off":
            return
        # The cause is printed, and not raised, because a program may catch the error and hide it.
        self._say(f"{cause}\n{_WAY_OUT}")
        where = "; the cause is on standard error" if sys.stderr else f"\n{cause}"
        raise ImportError(f"patchctl stopped the import of {what}{where}", name=what)

    def _say(self, text: str) -> None:
        if sys.stderr and text not in self._said:
            self._said.add(text)
            sys.stderr.write(f"{text}\n")


def _mode() -> str:
    return os.environ.get("PATCHCTL_GUARD") or "apply"


def _answer(home: str) -> "Any":
    import subprocess

    if _mode() not in ("apply", "check"):
        raise ValueError(f"PATCHCTL_GUARD must be apply, check or off, not {_mode()!r}")
    # The child gets the program's search path as arguments, and puts the environment first.
    dropped: tuple[str, ...] = ("PYTHONPATH", "PYTHONINSPECT")
    if sys.flags.ignore_environment:
        dropped = ("PYTHON",)
    variables = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    variables["PATCHCTL_GUARD"] = "off"
    if sys.flags.no_user_site:
        variables["PYTHONNOUSERSITE"] = "1"
    if sys.dont_write_bytecode or _mode() == "check" or is_in_uv_cache(home):
        variables["PYTHONDONTWRITEBYTECODE"] = "1"
    carried = os.path.join(os.path.dirname(__file__), CARRIED)
    result = subprocess.run(
        [_python(home), "-c", _CHILD, carried, _mode(), home, *_package_folders()],
        cwd=home,
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    # Start-up code may have printed to standard output too.
    _, marker, data = result.stdout.partition(ANSWER)
    if not marker:
        raise RuntimeError(f"patchctl itself failed\n{result.stderr.decode(errors='replace')}")
    return marshal.loads(data)


def _python(home: str) -> str:
    """The environment's interpreter. Under uWSGI or `uv run --with`, that is not the program's."""
    if os.name == "nt":
        up, program, global_program = 2, "Scripts/python.exe", "python.exe"
    else:
        up, program, global_program = 3, "bin/python", f"bin/python3.{sys.version_info[1]}"
    prefix = home.rsplit(os.sep, up)[0]
    if os.path.exists(f"{prefix}/pyvenv.cfg"):
        return f"{prefix}/{program}"
    if os.path.basename(sys.executable or "").lower().startswith(("python", "pypy")):
        return sys.executable
    return f"{sys.exec_prefix}/{global_program}"


def _package_folders() -> "tuple[str, ...]":
    """The folders on the program's path in which something is installed."""
    folders = (os.path.abspath(each) for each in sys.path if isinstance(each, str))
    return tuple(each for each in folders if dist_info_in(each, ""))


def dist_info_in(folder: str, package: str) -> str:
    """The name of the package's dist-info in the folder, or "". An empty name matches any."""
    start = package and package.replace("-", "_") + "-"
    try:
        names = os.listdir(folder)
    except OSError:
        return ""
    for name in names:
        if name.endswith(".dist-info") and name.lower().replace(".", "_").startswith(start):
            return name
    return ""


def _folders_of(spec: "Any") -> "list[str]":
    """The entries of the search path in which the module was found."""
    if spec is None:
        return []
    paths = spec.submodule_search_locations or []
    if not paths and spec.has_location:
        paths = [spec.origin]
    return [os.path.abspath(path).rsplit(os.sep, spec.name.count(".") + 1)[0] for path in paths]


def _spellings(folder: str) -> "set[str]":
    return {os.path.normpath(folder), os.path.realpath(folder)}
