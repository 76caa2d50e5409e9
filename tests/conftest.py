import os
import sys
import traceback
from pathlib import Path, WindowsPath

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support import posix_only  # noqa: E402
from support.project import Project  # noqa: E402
from support.server import serving  # noqa: E402
from support.wheels import IS_WINE  # noqa: E402

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=60, **_COMMON)
settings.register_profile("thorough", max_examples=2000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

_UNSET = (
    *("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONPATH", "PATCHCTL_REGISTRY"),
    *("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "VIRTUAL_ENV", "CONDA_PREFIX", "XDG_CACHE_HOME"),
    *("NO_COLOR", "FORCE_COLOR", "COLUMNS"),
)

CORE = """\
LIMIT = 10


def double(value):
    return value * 2


def greet(name):
    return "hello " + name
"""


if sys.platform == "win32":

    class SlashedPath(WindowsPath):
        def __str__(self):
            return super().__str__().replace("\\", "/")

    @pytest.fixture
    def tmp_path(tmp_path, request):
        """Spelled as patchctl shows paths. tests/system gives it backslashes, as users do."""
        return tmp_path if request.path.parent.name == "system" else SlashedPath(tmp_path)

    @pytest.fixture(autouse=True)
    def exact_text(monkeypatch):
        """A test means the text that it writes, with no CRLF and no legacy code page."""

        def write_text(path, text, encoding="utf-8"):
            return path.write_bytes(text.encode(encoding))

        monkeypatch.setattr(Path, "write_text", write_text)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    for name in _UNSET:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATCHCTL_CACHE_DIR", str(tmp_path / "downloads"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    # From the checkout, patchctl would find its own project and patches.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    if IS_WINE:
        # Wine reports success, and makes no link.
        monkeypatch.setattr(os, "symlink", lambda *_, **__: pytest.skip("needs symbolic links"))


@pytest.fixture
def project(tmp_path):
    """An empty venv."""
    return Project(tmp_path / "project")


@pytest.fixture
def demo(project):
    """A venv with demo 1.0, whose wheel is `demo.wheel`."""
    files = {"demo/__init__.py": "", "demo/core.py": CORE, "demo/data.txt": "one\ntwo\n"}
    project.wheel = project.install("demo", "1.0", files)
    project.files = files
    return project


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder of wheels that pip, by its own settings, takes for the whole index."""
    folder = tmp_path / "index"
    folder.mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


def pytest_ignore_collect(collection_path):
    return (sys.platform == "win32" and collection_path.name in posix_only.FILES) or None


def pytest_collection_modifyitems(items):
    for item in items if sys.platform == "win32" else ():
        if need := posix_only.need_of(item.name):
            item.add_marker(pytest.mark.skip(f"needs {need}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """patchctl needs none of these programs, but some tests make their input with them."""
    try:
        return (yield)
    except FileNotFoundError as error:
        if (error.filename or _program_of(error)) in ("git", "diff", "patch", "openssl", "bash"):
            pytest.skip(f"needs {error.filename or _program_of(error)}")
        raise


def _program_of(error):
    """Windows does not say which program it could not find, but `subprocess` knows."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_locals.get("args")).partition(" ")[0]
