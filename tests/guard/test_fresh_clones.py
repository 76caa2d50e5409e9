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
ROOT_PACKAGE = PROJECT.replace("app", "root").replace('"idna==3.7"', "")
PATCH = table("", package="idna", versions="==3.7")
PATCH += replace("idna/package_data.py", "3.7", "patched")
TOX = """\
[testenv]
skip_install = true
deps =
    -r requirements.txt
    -r requirements-dev.txt
commands = {posargs}
"""
POETRY_1 = """\
[tool.poetry]
package-mode = false

[tool.poetry.dependencies]
python = "^3.10"
idna = "==3.7"
"""
WORKSPACE = '[tool.uv.workspace]\nmembers = ["svc"]\n'
HATCHLING = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
SETUPTOOLS = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
HATCH = (
    '[tool.hatch.envs.default]\npath = ".venv"\n[tool.hatch.envs.docs]\nextra-dependencies = []\n'
)
NO_PACKAGE = "[tool.poetry]\npackage-mode = false\n"
APP = {"app/__init__.py": ""}
VENV = "python -m venv .venv && .venv/bin/python -m pip install"
POETRY = ("poetry lock", "poetry install", "poetry run")
PDM = ("pdm lock", "pdm install", "pdm run")
# The project's files; how it is locked and installed; what goes before a command to run it there.
TOOLS = {
    "uv": ({"pyproject.toml": PROJECT}, "uv lock", "uv sync --locked", "uv run"),
    "uv-workspace": (
        {"svc/pyproject.toml": PROJECT, "pyproject.toml": WORKSPACE},
        *("uv lock", "uv sync --locked", "uv run --package app"),
    ),
    "uv-workspace-package": (
        {"svc/pyproject.toml": PROJECT, "pyproject.toml": ROOT_PACKAGE + WORKSPACE},
        *("uv lock", "uv sync --locked", "uv run --package app"),
    ),
    "pip": (
        {"requirements.txt": "idna==3.7\n", "requirements-dev.txt": "-r requirements.txt\n"},
        *("true", f"{VENV} -r requirements-dev.txt", "PATH=.venv/bin"),
    ),
    "pip-tools": (
        {"requirements.in": "idna==3.7\n", "requirements-dev.in": "-r requirements.txt\n"},
        "pip-compile -q && pip-compile -q requirements-dev.in",
        f"{VENV} -U pip && pip-sync --python-executable .venv/bin/python requirements-dev.txt",
        "PATH=.venv/bin",
    ),
    "poetry": ({"pyproject.toml": PROJECT + NO_PACKAGE}, *POETRY),
    "poetry-groups": (
        {"pyproject.toml": f'{PROJECT}{NO_PACKAGE}[dependency-groups]\ndev = ["six"]\n'},
        *POETRY,
    ),
    "poetry-1": ({"pyproject.toml": POETRY_1}, *POETRY),
    "pdm": ({"pyproject.toml": f"{PROJECT}[tool.pdm]\ndistribution = false\n"}, *PDM),
    "pdm-hatchling": (
        {"pyproject.toml": f"{PROJECT}{HATCHLING}[tool.pdm]\ndistribution = true\n"} | APP,
        *PDM,
    ),
    "pdm-setuptools": (
        {"pyproject.toml": f"{PROJECT}{SETUPTOOLS}[tool.pdm]\ndistribution = false\n"},
        *PDM,
    ),
    "hatch": (
        {"pyproject.toml": PROJECT + HATCHLING + HATCH} | APP,
        *("true", "hatch run true", "hatch run"),
    ),
    "tox": (
        {"requirements.txt": "idna==3.7\n", "requirements-dev.txt": "", "tox.ini": TOX},
        *("true", "true", "tox -q --"),
    ),
}
HEAVY = pytest.mark.heavy
QUICK = ("uv", "uv-workspace")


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
        "HATCH_DATA_DIR": str(tmp_path / "hatch"),
    }

    def run(folder, command, code=0):
        result = subprocess.run(
            command, shell=True, cwd=folder, env=variables, capture_output=True, text=True
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def fresh_clone(tmp_path, tool_wheel, shell, tool, *options):
    files, lock, _, _ = TOOLS[tool]
    program = "pip-compile" if tool == "pip-tools" else tool.partition("-")[0]
    if program not in ("uv", "pip") and not shutil.which(program):
        pytest.skip(f"needs {tool}")
    origin = tmp_path / "origin"
    show = "import idna\nprint('version:', idna.__version__)\n"
    ignored = ".venv\n.tox\n.pdm-python\n__pycache__\n"
    wheel = f"vendor/{tool_wheel.name}"
    write_files(origin, files | {"show.py": show, ".gitignore": ignored})
    write_files(origin, {"patches/mark/patch.toml": PATCH, wheel: tool_wheel.read_bytes()})
    # In a workspace, this runs in the member.
    start = (origin / next(iter(files))).parent
    command = [*PATCHCTL, "init", "--patchctl", origin / wheel, *options]
    subprocess.run(command, cwd=start, check=True)
    commit = "git add -A && git -c user.name=test -c user.email=test@example.com commit -qm work"
    shell(origin, f"{lock} && git init -q && {commit} && git clone -q . ../clone")
    for file in origin.glob("*.lock"):
        assert "idna-3.7-py3-none-any.whl" in file.read_text()
    # Nothing may lead back to the first checkout.
    origin.rename(tmp_path / "gone")
    return tmp_path / "clone"


@pytest.mark.parametrize(
    "tool", [pytest.param(each, marks=() if each in QUICK else HEAVY) for each in TOOLS]
)
def test_a_fresh_clone_runs_patched_code_and_a_bump_stops(tmp_path, tool_wheel, shell, tool):
    files, lock, install, run = TOOLS[tool]
    clone = fresh_clone(tmp_path, tool_wheel, shell, tool)
    show = f"{run} python show.py"
    shell(clone, install)
    assert "version: patched" in shell(clone, show)
    assert (clone / ".venv/bin/patchctl").exists() or tool in ("tox", "pdm-setuptools")
    write_files(clone, {"patches/mark/patch.toml": PATCH.replace("patched", "pulled")})
    assert "version: pulled" in shell(clone, show)

    file = clone / next(iter(files))
    file.write_text(file.read_text().replace("==3.7", "==3.8"))
    shell(clone, f"{lock} && {install}")
    said = shell(clone, show, code=1)
    assert "patchctl refresh mark --to 3.8" in said and "version:" not in said


@pytest.mark.parametrize(
    ("tool", "install"),
    [
        ("uv-workspace", "uv sync --locked --package app --no-dev"),
        pytest.param("poetry", "poetry install --only main", marks=HEAVY),
        pytest.param("pdm", "pdm install --prod", marks=HEAVY),
        pytest.param("pdm-hatchling", "pdm install --prod", marks=HEAVY),
        pytest.param("pdm-setuptools", "pdm install --prod", marks=HEAVY),
    ],
)
def test_production_gets_the_registry_and_not_patchctl(tmp_path, tool_wheel, shell, tool, install):
    clone = fresh_clone(tmp_path, tool_wheel, shell, tool)
    shell(clone, install)
    names = [each.name for each in clone.glob(".venv/lib/*/site-packages/*.dist-info")]
    assert any("_patches-0+local" in name for name in names), names
    assert not any(name.startswith("patchctl") for name in names)


@pytest.mark.parametrize(
    "tool",
    ["uv", *(pytest.param(each, marks=HEAVY) for each in ("poetry", "poetry-groups", "pdm"))],
)
def test_a_group_is_installed_and_remove_undoes_it(tmp_path, tool_wheel, shell, tool):
    _, _, install, run = TOOLS[tool]
    clone = fresh_clone(tmp_path, tool_wheel, shell, tool, "--group", "dev")
    assert "version: patched" in shell(clone, f"{install} && {run} python show.py")
    said = shell(clone, f"{run} patchctl init --remove")
    shell(clone, said.rpartition("Next, to uninstall app-patches: ")[2].partition("\n")[0])
    assert shell(clone, ".venv/bin/python show.py") == "version: 3.7\n"
    assert not list(clone.glob(".venv/lib/*/site-packages/*patch*.dist-info"))
    assert [each.name for each in (clone / "patches").iterdir()] == ["mark"]
