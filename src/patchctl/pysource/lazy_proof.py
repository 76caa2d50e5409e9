"""Proves a `lazy-import` step by importing the patched modules.

This file's text runs in the target, so it has to suit Python 3.9 and use the standard library
alone. Each import is tried in a child process, which loads as little as it can beforehand.
"""

from __future__ import annotations

import importlib.machinery
import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

IMPORT_SECONDS = 120
_IMPORT_SYSTEM = ("importlib", "importlib._bootstrap", "importlib._bootstrap_external")


def main(
    modules: list[tuple[str, str, list[str]]],
    originals: dict[str, tuple[str, bytes | None]],
    own_modules: list[str],
) -> None:
    """Checks that each import is really deferred, and exits with a message if one is not.

    `modules` has each patched module, the module that it defers, and the deferred names.
    `originals` has the path and the source, before the patch, of each module that the patch edits.
    """
    if len(sys.argv) == 1:
        for index, (name, deferred, _) in enumerate(modules):
            if problem := _problem(index, name, deferred, name in originals, own_modules):
                raise SystemExit(problem)
        return
    _, version, number, report_path = sys.argv
    del sys.argv[1:]
    if version == "original":
        sys.meta_path.insert(0, _Originals(originals))
    _observe(*modules[int(number)], report_path, use_names=version == "patched")


def _problem(index: int, name: str, deferred: str, is_edited: bool, own_modules: list[str]) -> str:
    report = _in_child("patched", index)
    importer, lines = report.get("loaded by", ("", ""))
    still_loads = f"importing {name} still loads {deferred}, through\n{lines}"
    if importer == name:
        return still_loads
    if "replaced" in report:
        return f"the first use of {deferred} would replace {report['replaced']} with a submodule"

    if "imported" not in report:
        problem = f"{name} imported before the patch, and no longer does:\n{report['output']}"
    elif "used" not in report:
        problem = f"{name} can no longer get its names from {deferred}:\n{report['output']}"
    elif importer in own_modules:
        problem = f"{still_loads}\ndefer the import in {importer} too"
    else:
        return ""
    # Blame the patch only if the unpatched module imports here. That import may fail too, as in an
    # image without torch, or with an import cycle that the patch breaks.
    if is_edited and "imported" in _in_child("original", index):
        return problem
    return ""


def _in_child(version: str, index: int) -> dict[str, Any]:
    import contextlib
    import os
    import subprocess

    stem = os.path.abspath(f"{version}-{index}")
    report: dict[str, Any] = {}
    with open(f"{stem}.output", "w+", errors="replace") as output:
        command = [sys.executable, __file__, version, str(index), f"{stem}.report"]
        try:
            code = subprocess.call(command, stdout=output, stderr=output, timeout=IMPORT_SECONDS)
            ending = f"it exited with {code}"
        except subprocess.TimeoutExpired:
            ending = f"it timed out after {IMPORT_SECONDS} s"
        output.seek(0)
        report["output"] = "".join(output.readlines()[-20:]).rstrip() or ending
    with contextlib.suppress(FileNotFoundError, EOFError), open(f"{stem}.report", "rb") as file:
        while True:
            key, value = marshal.load(file)
            report[key] = value
    return report


def _observe(name: str, deferred: str, names: list[str], report_path: str, use_names: bool) -> None:
    """Imports the module, and writes what happens to `report_path`.

    Each fact is written at once, since the import may end the process.
    """

    def report(key: str, value: Any = True) -> None:
        with open(report_path, "ab") as file:
            marshal.dump((key, value), file)

    watcher = _Watcher(name, deferred, report)
    sys.meta_path.insert(0, watcher)
    __import__(name)
    watcher.is_active = False
    report("imported")
    if not use_names:
        return

    packages = [each for each in list(sys.modules) if f"{name}.".startswith(f"{each}.")]
    before = {package: dict(vars(sys.modules[package])) for package in packages}
    for each in names:
        getattr(sys.modules[name], each)
    # Importing a submodule binds its name in the package, which may overwrite another value.
    for package, namespace in before.items():
        for key, value in namespace.items():
            now = vars(sys.modules[package]).get(key, value)
            if now is not value and now is sys.modules.get(f"{package}.{key}", value):
                report("replaced", f"{package}.{key}")
    report("used")


class _Watcher:
    """An import hook that only observes. It reports who imports `deferred` while `name` runs."""

    def __init__(self, name: str, deferred: str, report: Any) -> None:
        self.name = name
        self.deferred = deferred
        self.report = report
        self.is_active = True

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname != self.deferred or not self.is_active:
            return
        callers = []
        frame: FrameType | None = sys._getframe(1)
        while frame:
            module = frame.f_globals.get("__name__")
            if module not in (*_IMPORT_SYSTEM, "__main__"):
                file = frame.f_code.co_filename.replace("\\", "/")
                callers.append((module, f"  {file}:{frame.f_lineno}"))
            frame = frame.f_back
        if any(module == self.name for module, _ in callers):
            lines = "\n".join(line for _, line in reversed(callers))
            self.report("loaded by", (callers[0][0], lines))


class _Originals:
    """A finder that serves the modules as they were before the patch."""

    def __init__(self, originals: dict[str, tuple[str, bytes | None]]) -> None:
        self.originals = originals

    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname not in self.originals:
            return None
        file, source = self.originals[fullname]
        if source is None:
            raise ModuleNotFoundError(f"No module named {fullname!r}", name=fullname)

        class Loader(importlib.machinery.SourceFileLoader):
            def get_code(self, fullname: str) -> CodeType:
                return compile(source or b"", file, "exec", dont_inherit=True)

        from importlib.util import spec_from_file_location

        return spec_from_file_location(fullname, file, loader=Loader(fullname, file))
