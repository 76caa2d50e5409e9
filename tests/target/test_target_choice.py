"""Which environment and which registry are meant when none is named."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import PATCHCTL, Project, Result, check, replace, write_files

import patchctl
from patchctl.system import ospath

LIMIT = replace("demo/core.py", "10", "20")


def run(folder, *arguments, command=PATCHCTL, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    words = [*command, *map(str, arguments), "--json"]
    return Result(
        subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    )


def test_the_order_is_uvs(demo, tmp_path):
    active, conda, chosen = (Project(tmp_path / name) for name in ("active", "conda", "chosen"))
    write_files(
        demo.folder, {"pyproject.toml": "", "member/pyproject.toml": "", "member/src/x": ""}
    )
    (demo.folder / ".venv").symlink_to(demo.venv)
    (demo.folder / "env").symlink_to(chosen.venv)

    def target(folder=demo.folder / "member/src", **variables):
        return run(folder, "status", **variables).json["targets"][0].partition("/bin/")[0]

    named = {"CONDA_PREFIX": conda.venv, "CONDA_DEFAULT_ENV": "work"}
    base = named | {"CONDA_DEFAULT_ENV": "base"}
    assert target(VIRTUAL_ENV=active.venv, **named) == str(active.venv)
    assert target(UV_PROJECT_ENVIRONMENT="env", **named) == str(conda.venv)
    assert target(UV_PROJECT_ENVIRONMENT="env", **base) == str(demo.folder / "env")
    assert target(UV_PROJECT_ENVIRONMENT=chosen.venv) == str(chosen.venv)
    assert target(VIRTUAL_ENV=tmp_path / "gone", **base) == str(demo.folder / ".venv")
    assert target(tmp_path, **base) == sys.executable.partition("/bin/")[0]


def test_a_guess_with_none_of_the_packages_names_the_others(demo, tmp_path):
    empty = Project(tmp_path / "empty")
    (demo.folder / ".venv").symlink_to(demo.venv)
    demo.patch("a", LIMIT, optional=True)
    assert run(demo.folder, "apply", "--python", empty.venv).states == {"a": "not-needed"}
    for verb in ("apply", "check"):
        result = run(demo.folder, verb, VIRTUAL_ENV=empty.venv)
        assert result.code == 2 and "none of the registry's packages: demo" in result.json["error"]
        assert f"--python {demo.folder}/.venv/bin/python" in result.json["hint"]
    assert run(demo.folder, "apply").states == {"a": "applied"}


def test_inside_a_project_a_global_python_has_to_be_named(demo):
    """As in an image with a pyproject.toml in its WORKDIR."""
    python = ospath.realpath(sys._base_executable)
    path = [demo.site, Path(patchctl.__file__).parents[1], Path(pytest.__file__).parents[1]]
    options = {
        "command": [python, "-S", "-m", "patchctl"],
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "PATH": "",
    }
    demo.patch("a", LIMIT)
    assert run(demo.folder, "apply", **options).states == {"a": "applied"}
    (demo.folder / "pyproject.toml").touch()
    for verb in ("apply", "check"):
        result = run(demo.folder, verb, **options)
        assert result.code == 2 and result.json["hint"].endswith(f"--python {python}")
        assert run(demo.folder, verb, "--python", python, **options).code == 0
    assert run(demo.folder, "check", "--site", demo.site, **options).code == 0


def test_checks_run_in_the_python_that_a_shim_picked(demo):
    shim = demo.folder / "shims/python"
    write_files(shim.parent, {"python": f'#!/bin/sh\n[ -d patches ] && exec {demo.python} "$@"\n'})
    shim.chmod(0o755)
    demo.patch("a", LIMIT, check("python", code="import demo.core; assert demo.core.LIMIT == 20"))
    report = demo.run("apply", "--python", shim, "--json").json
    assert report["patches"][0]["target"] == str(demo.python)


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"patches/__init__.py": "", "patches/v1/fix.py": ""}, 0),
        ({"patches": "a file"}, 0),
        ({"patches/__init__.py": "", "patches/a/patch.toml": ""}, 2),
        ({"patches/misnamed.patch": ""}, 2),
        ({"patches/a/Patch.toml": ""}, 2),
    ],
)
def test_a_folder_named_patches_counts_only_if_it_holds_patches(demo, tmp_path, files, code):
    demo.patch("a", LIMIT)
    demo.run("apply")
    write_files(tmp_path / "app", files)
    demo.run("check", cwd=tmp_path / "app", code=code)
    demo.run("apply", cwd=tmp_path / "app", code=2)
