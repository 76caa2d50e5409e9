"""Picks the target when none is named, in uv's order."""

from __future__ import annotations

import os
import sys

from patchctl.errors import UsageError
from patchctl.projects.settings import is_registry_package, project_folder
from patchctl.system import ospath
from patchctl.system.layout import PYTHON_ON_PATH, is_program, own_python, prefix_of, pythons_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# pipx, uv and action.yml each leave one of these in an environment that is only a tool's.
_TOOL_MARKERS = ("pipx_metadata.json", "uv-receipt.toml", "patchctl-action")
_UV_CACHE_BUCKETS = ("archive-v", "environments-v")


class Guess:
    """The interpreter that was picked, and what else might have been meant."""

    def __init__(self) -> None:
        folders = ospath.upwards(ospath.getcwd())
        # Collect every enclosing project, because a workspace member has its own pyproject.toml but
        # uses the environment of a project above it.
        projects = [each for each in folders if os.path.isfile(f"{each}/pyproject.toml")]
        projects = [each for each in projects if not is_registry_package(each)]
        self.project = next(iter(projects), "")
        self._search = (projects or [project_folder() or folders[0]], folders[0])

        # Inside a project, never pick a global Python to patch. If there is no other, it is marked
        # `is_forbidden`, and serves only to run checks or to download.
        allowed = (
            python for python, is_meant in _candidates(*self._search) if is_meant or not projects
        )
        self.python = next(allowed, "")
        self.is_forbidden = not self.python
        if self.is_forbidden:
            self.python = "".join(self.others()[:1])
        if not self.python:
            raise UsageError("no environment to patch was found", "Name one with --python.")

    def others(self) -> list[str]:
        return [python for python, _ in _candidates(*self._search) if python != self.python]


def _candidates(projects: list[str], here: str) -> Iterator[tuple[str, bool]]:
    """Yields each candidate interpreter, best first, and whether it could be a project's own."""
    meant = [pythons_in(home)[0] for home in _project_environments(projects, here) if home]
    seen = set()
    for python in (*meant, *_other_pythons()):
        if not is_program(python):
            continue
        prefix = ospath.realpath(prefix_of(ospath.abspath(python)))
        is_isolated = os.path.exists(f"{prefix}/pyvenv.cfg") or (
            os.path.isdir(f"{prefix}/conda-meta") and not _is_conda_base(prefix)
        )
        # Identify a global Python by its real path, since several versions may share a prefix,
        # and /bin may be a link to /usr/bin.
        identity = prefix if is_isolated else ospath.realpath(python)
        # Skip a tool's own environment, which uvx puts first on PATH.
        if identity not in seen and not _is_tool_environment(prefix):
            seen.add(identity)
            if is_isolated and prefix == ospath.realpath(sys.prefix):
                yield own_python(), True
            else:
                yield ospath.abspath(python), is_isolated or python in meant


def _project_environments(projects: list[str], here: str) -> Iterator[str]:
    """Yields the active environment, then those that the projects may have. Some may be ""."""
    yield os.environ.get("VIRTUAL_ENV", "")
    conda = os.environ.get("CONDA_PREFIX", "")
    is_base = os.environ.get("CONDA_DEFAULT_ENV") in ("base", "root") or _is_conda_base(conda)
    if not is_base:
        yield conda
    if chosen := os.environ.get("UV_PROJECT_ENVIRONMENT"):
        yield from (ospath.join(project, chosen) for project in projects)
    yield from (ospath.join(folder, ".venv") for folder in (here, *projects))


def _other_pythons() -> Iterator[str]:
    in_zipapp = not os.path.exists(__file__)
    if not in_zipapp:
        yield own_python()
    if conda := os.environ.get("CONDA_PREFIX"):
        yield pythons_in(conda)[0]
    # Split PATH by hand, because `os.get_exec_path` imports `warnings`, which slows start-up.
    for folder in filter(None, os.environ.get("PATH", "").split(os.pathsep)):
        yield f"{folder}/{PYTHON_ON_PATH}"


def _is_conda_base(prefix: str) -> bool:
    return os.path.isdir(f"{prefix}/condabin")


def _is_tool_environment(prefix: str) -> bool:
    folders = prefix.split("/")[-3:-1]
    return any(folder.startswith(_UV_CACHE_BUCKETS) for folder in folders) or any(
        os.path.exists(ospath.join(prefix, marker)) for marker in _TOOL_MARKERS
    )
