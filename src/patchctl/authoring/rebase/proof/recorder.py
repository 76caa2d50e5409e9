"""A pytest plugin that logs each test's result. It runs in the target, so it must suit Python 3.9.

Each event is written at once, so that a test that hangs or crashes loses none.
"""

from __future__ import annotations

import json
import os
import sys
from functools import cache
from importlib import metadata
from typing import Any

_ROOT = os.getcwd() + os.sep


@cache
def _log_file() -> int:
    return os.open(os.environ["PATCHCTL_TEST_LOG"], os.O_WRONLY | os.O_APPEND)


def _log(kind: str, name: str, text: str = "") -> None:
    # A case's id may hold a path, which is another in each run.
    name = name.replace(_ROOT, "")
    os.write(_log_file(), json.dumps([kind, name, text]).encode() + b"\n")


def _reason(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        # A skip has its file, its line and its reason.
        return str(report.longrepr[-1])
    return str(report.longreprtext)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and isinstance(arguments[0], (str, bytes, os.PathLike)):
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if path.startswith(_ROOT):
            _log("opened", path[len(_ROOT) :].replace(os.sep, "/"))


def pytest_configure(config: Any) -> None:
    config.option.maxfail = 0


def pytest_collectreport(report: Any) -> None:
    if not report.passed:
        _log("uncollected", report.nodeid, _reason(report))


def pytest_collection_finish(session: Any) -> None:
    for item in session.items:
        _log("collected", item.nodeid)


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed and report.when == "call":
        _log("failed", report.nodeid, report.longreprtext)
    elif not report.passed:
        _log("unrun", report.nodeid, _reason(report))
    elif report.when == "setup":
        _log("started", report.nodeid)
    elif report.when == "call":
        _log("passed", report.nodeid)


def pytest_unconfigure() -> None:
    for name in {name.partition(".")[0] for name, module in list(sys.modules.items()) if module}:
        _log("imported", name)
    for distribution in metadata.distributions():
        for entry in distribution.entry_points:
            if entry.group == "pytest11":
                _log("plugin", entry.value.partition(":")[0].strip())


def pytest_addoption() -> None:
    """pytest calls this first, before it loads any conftest."""
    _log_file()
    sys.addaudithook(_audit)
