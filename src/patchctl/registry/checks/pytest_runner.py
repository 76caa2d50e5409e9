"""The script of a `pytest` check. It runs in the target, so it must suit Python 3.9.

Its arguments are the settings as JSON, then the wheels of pytest. The tests are in `work`.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import zipfile
from typing import Any

# These packages need matching versions, so the target's installed copies must not be mixed in.
PYTEST_ITSELF = {"pytest", "_pytest", "pluggy", "iniconfig"}
# A check's tests may shadow these names, which some distributions install by mistake.
TEST_NAMES = {"test", "tests", "conftest"}


class Tally:
    """A pytest plugin that counts results.

    The exit status is not enough: it is also 0 if every test is skipped, or if a test exits early.
    """

    def __init__(self) -> None:
        self.passed = self.failed = self.unfinished = 0

    def pytest_collection_finish(self, session: Any) -> None:
        self.unfinished = len(session.items)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self.passed += report.when == "call" and report.passed
        self.failed += report.failed

    def pytest_runtest_logfinish(self) -> None:
        self.unfinished -= 1


class Selection:
    """A pytest plugin that keeps only the named tests.

    pytest's own arguments cannot name every case, and one that matches nothing stops the run.
    """

    def __init__(self, tests: list[str]) -> None:
        self.tests = set(tests)
        self.unmatched = set(tests)

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.tests:
            items[:] = filter(self.is_named, items)

    def is_named(self, item: Any) -> bool:
        file, _, rest = item.nodeid.partition("::")
        parts = [file, *rest.partition("[")[0].split("::")]
        names = {"::".join(parts[: end + 1]) for end in range(len(parts))}
        # A case's id may hold a path in the scratch folder, which is another in each run.
        names.add(item.nodeid.replace(f"{item.config.rootpath}{os.sep}", ""))
        self.unmatched -= names
        return bool(self.tests & names)


def unpack(wheels: list[str], scratch: str, patched: set[str]) -> None:
    """Puts pytest before the target's packages on the path, and its other dependencies after."""
    first, last = os.path.join(scratch, "first"), os.path.join(scratch, "last")
    ahead = PYTEST_ITSELF - patched
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            for name in archive.namelist():
                archive.extract(name, first if name.partition("/")[0] in ahead else last)
    # Replace `sys.path[0]`, which is this script's own folder and is not needed.
    sys.path[0] = first
    sys.path.append(last)


def enter(source: str, tests: list[str]) -> list[str]:
    """Starts in `source`, as `python -m pytest` would, and returns the arguments for `tests`."""
    os.chdir(source)
    sys.path.insert(1, os.getcwd())
    names = [test.partition("[")[0].split("::") for test in tests]
    # A class that is named is collected, whatever it is called.
    classes = " ".join(["Test", *(name for parts in names for name in parts[1:])])
    files = sorted({f"./{parts[0]}" for parts in names})
    return ["--rootdir=.", "-o", f"python_classes={classes}", *files]


def run_pytest(settings: dict[str, Any], scratch: str, plugins: list[object]) -> int:
    for name in [name for name in os.environ if name.startswith("PYTEST_")]:
        del os.environ[name]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # Write an empty configuration, so that pytest does not look for another.
    with open("pytest.ini", "x") as file:
        file.write("[pytest]\n")
    options = ["-c", os.path.abspath("pytest.ini"), "--confcutdir=."]
    options += ["--basetemp", os.path.join(scratch, "tmp")]
    # Stop at the first failure and print little after it, since only the output's end is kept.
    options += ["-x", "--capture=no", "--show-capture=no", "--disable-warnings"]
    options += ["-q", "-rs", "--tb=short", "--color=no", "-k", settings["select"]]
    options += [word for name in settings["plugins"] for word in ("-p", name)]
    if settings["tests"]:
        options += enter(settings["source"], settings["tests"])
    else:
        options.append(f"./{settings['source']}")
    return int(importlib.import_module("pytest").main(options, plugins))


def main(settings: dict[str, Any], wheels: list[str]) -> None:
    scratch, patched, tally = os.getcwd(), set(settings["patched"]), Tally()
    unpack(wheels, scratch, patched)
    os.chdir("work")
    work = os.getcwd() + os.sep
    selection = Selection(settings["tests"])
    status = run_pytest(settings, scratch, [tally, selection])
    for name in sorted(patched - TEST_NAMES):
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        if file.startswith(work):
            raise SystemExit(f"{file.removeprefix(work)} shadows the patched {name}; rename it")
    if status not in (0, 5) or tally.failed:  # 5 means that no test was collected.
        raise SystemExit(status or 1)
    if tally.unfinished > 0:
        raise SystemExit("pytest stopped before its last test was over")
    if selection.unmatched:
        raise SystemExit(f"there is no test {min(selection.unmatched)}")
    if not tally.passed:
        raise SystemExit("no test passed: none was found or selected, or all were skipped")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
