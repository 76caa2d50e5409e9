"""One person runs `init` and commits. A teammate clones, installs with a real tool, and runs."""

import os
import shutil
import subprocess
import sys

import pytest
import uv
from support.project import PATCHCTL, replace, table, write_files

PROJECT = """\
[project]
name = "app"
version = "1"
requires-python = ">=3.10"
dependencies = ["idna==3.7"]
"""
PATCH = table("", package="idna", versions="==3.7")
PATCH += replace("idna/package_data.py", "3.7", "patched")
TOX = """\
[testenv]
skip_install = true
deps = -r requirements.txt
commands = python show.py
"""
POETRY_1 = """\
[tool.poetry]
package-mode = false

[tool.poetry.dependencies]
python = "^3.10"
idna = "==3.7"
"""
HEAVY = pytest.mark.heavy
# The project's files; how it is locked, installed and run.
TOOLS = {
    "uv": ({"pyproject.toml": PROJECT}, "uv lock", "uv sync --locked", "uv run python show.py"),
    "pip": (
        {"requirements.txt": "idna==3.7\n"},
        "true",
        "python -m venv .venv && .venv/bin/python -m pip install -r requirements.txt",
        ".venv/bin/python show.py",
    ),
    "poetry": (
        {"pyproject.toml": f"{PROJECT}\n[tool.poetry]\npackage-mode = false\n"},
        *("poetry lock", "poetry install", "poetry run python show.py"),
    ),
    "poetry-1": (
        {"pyproject.toml": POETRY_1},
        *("poetry lock", "poetry install", "poetry run python show.py"),
    ),
    "pdm": (
        {"pyproject.toml": f"{PROJECT}\n[tool.pdm]\ndistribution = false\n"},
        *("pdm lock", "pdm install", "pdm run python show.py"),
    ),
    "tox": ({"requirements.txt": "idna==3.7\n", "tox.ini": TOX}, "true", "true", "tox -q"),
}


@pytest.fixture
def shell(tmp_path):
    folders = [os.path.dirname(sys.executable), os.path.dirname(uv.find_uv_bin())]
    variables = os.environ | {
        "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
        "UV_PYTHON": sys.executable,
        "POETRY_VIRTUALENVS_IN_PROJECT": "true",
        "POETRY_KEYRING_ENABLED": "false",
        "PDM_CHECK_UPDATE": "false",
        "PDM_IGNORE_ACTIVE_VENV": "true",
    }

    def run(folder, command, code=0):
        result = subprocess.run(
            command, shell=True, cwd=folder, env=variables, capture_output=True, text=True
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


@pytest.mark.parametrize(
    "tool", ["uv", *(pytest.param(each, marks=HEAVY) for each in TOOLS if each != "uv")]
)
def test_a_fresh_clone_runs_patched_code_and_a_bump_stops(tmp_path, tool_wheel, shell, tool):
    files, lock, install, run = TOOLS[tool]
    if tool not in ("uv", "pip") and not shutil.which(run.split()[0]):
        pytest.skip(f"needs {tool}")
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    show = "import idna\nprint('version:', idna.__version__)\n"
    ignored = ".venv\n.tox\n.pdm-python\n"
    write_files(origin, files | {"show.py": show, ".gitignore": ignored})
    write_files(origin, {"patches/mark/patch.toml": PATCH})
    subprocess.run([*PATCHCTL, "init", "--patchctl", tool_wheel], cwd=origin, check=True)
    commit = "git add -A && git -c user.name=test -c user.email=test@example.com commit -qm work"
    shell(origin, f"{lock} && git init -q && {commit} && git clone -q . ../clone")
    for file in origin.glob("*.lock"):
        assert "idna-3.7-py3-none-any.whl" in file.read_text()
    # Nothing may lead back to the first checkout.
    origin.rename(tmp_path / "gone")

    shell(clone, install)
    assert "version: patched" in shell(clone, run)
    write_files(clone, {"patches/mark/patch.toml": PATCH.replace("patched", "pulled")})
    assert "version: pulled" in shell(clone, run)

    file = clone / next(iter(files))
    file.write_text(file.read_text().replace("==3.7", "==3.8"))
    shell(clone, f"{lock} && {install}")
    said = shell(clone, run, code=1)
    assert "patchctl refresh mark --to 3.8" in said and "version:" not in said
