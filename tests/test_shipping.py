"""patchctl as users get it, run outside the checkout on a real transformers."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import uv
from support.project import ROOT, Project, find_python, replace
from support.terminal import on_terminal
from support.wheels import pip, real_packages, real_wheel

heavy = pytest.mark.heavy


def run(*command, cwd=ROOT, **variables):
    env = os.environ | variables
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(kind, folder):
    run(sys.executable, "-m", "build", f"--{kind}", "--outdir", folder)
    return next(folder.iterdir())


def installed_from(source):
    def install(project, folder):
        project.pip("install", source(folder))
        return [project.venv / "bin/patchctl"]

    return install


def git_url(folder):
    run("git", "clone", "--quiet", ROOT, folder)
    return f"git+{folder.as_uri()}"


def by_uvx(project, folder):
    wheel = build("wheel", folder)
    # uv does not read pip's configuration, so pip fetches the dependencies for it.
    pip("download", "-d", folder, wheel)
    options = ["--no-index", "--find-links", folder, "--cache-dir", folder / "cache"]
    return [
        uv.find_uv_bin(),
        "tool",
        "run",
        "--python",
        sys.executable,
        *options,
        "--from",
        wheel,
        "patchctl",
    ]


def as_zipapp(project, folder):
    run(
        sys.executable,
        "-m",
        "nox",
        "--envdir",
        folder,
        "-s",
        "zipapp",
        "--",
        folder / "patchctl.pyz",
    )
    return [project.python, folder / "patchctl.pyz"]


@pytest.mark.parametrize(
    "get",
    [
        pytest.param(installed_from(lambda folder: build("wheel", folder)), id="wheel"),
        pytest.param(
            installed_from(lambda folder: build("sdist", folder)), id="sdist", marks=heavy
        ),
        pytest.param(installed_from(git_url), id="git", marks=heavy),
        pytest.param(by_uvx, id="uvx", marks=heavy),
        pytest.param(as_zipapp, id="zipapp", marks=heavy),
    ],
)
def test_the_main_job(project, tmp_path, get):
    project.add_to_path(real_packages("transformers==5.12.1", without="transformers"))
    project.install_wheel(real_wheel("transformers==5.12.1"))
    command = get(project, tmp_path / "built")
    before = project.snapshot()

    def patchctl(*arguments):
        active = {"VIRTUAL_ENV": str(project.venv)}
        return json.loads(run(*command, *arguments, "--json", cwd=project.folder, **active))

    patchctl("add", "transformers-symlink")
    assert patchctl("apply")["files"] == [
        str(project.site / "transformers/dynamic_module_utils.py")
    ]
    assert patchctl("check")["patches"][0]["state"] == "applied"
    patchctl("revert", "--all")
    assert project.snapshot() == before


@heavy
def test_one_zipapp_serves_every_python_and_finds_its_target(demo, tmp_path):
    _, app = as_zipapp(demo, tmp_path / "built")
    for python in (find_python((3, 10)), find_python()):
        project = Project(tmp_path / f"on-{len(list(tmp_path.iterdir()))}", python)
        project.install_wheel(demo.wheel)
        project.patch("a", replace("demo/core.py", "10", "20"))
        first_on_path = {"PATH": f"{project.venv}/bin:{os.environ['PATH']}"}
        assert str(project.venv) in run(app, "apply", cwd=project.folder, **first_on_path)
        assert "\x1b[32mapplied" in on_terminal([app, "check"], project.folder, **first_on_path)

    (demo.folder / ".venv").symlink_to(demo.venv)
    assert f"{demo.folder}/.venv/bin/python" in run(sys.executable, app, "status", cwd=demo.folder)


@heavy
def test_the_pre_commit_hook(demo, tmp_path):
    tools = Project(tmp_path / "tools")
    tools.pip("install", "pre-commit")
    run("git", "init", "--quiet", cwd=demo.folder)
    command = [tools.venv / "bin/pre-commit", "try-repo", ROOT, "patchctl-lint"]
    demo.patch("a", replace("demo/core.py", "10", "20"))
    home = {"PRE_COMMIT_HOME": str(tmp_path / "home")}
    assert "Passed" in run(*command, cwd=demo.folder, **home)
    shutil.copy(demo.wheel, demo.registry)
    with pytest.raises(AssertionError, match="is not named NAME"):
        run(*command, cwd=demo.folder, **home)


@heavy
def test_the_demo():
    assert run(sys.executable, "docs/demo.py").count("FileNotFoundError") == 2
