"""`wheel` with requirements, and the uv recipe of docs/shipping.md."""

import os
import subprocess
import sys

import pytest
import uv
from support.indexes import public, release  # noqa: F401
from support.project import replace, write_files

RAISE = replace("demo/core.py", "10", "20")


@pytest.fixture
def listed(public, tmp_path):  # noqa: F811
    public.packages.clear()
    for version in ("1.0", "1.1"):
        public.publish(release(tmp_path, version))
    public.publish(release(tmp_path, "1.2", tag="cp27-none-win32"))
    return public


@pytest.mark.parametrize(
    ("requirement", "version"), [("demo==1.0", "1.0"), ("Demo[x]<2", "1.1"), ("demo", "1.1")]
)
def test_a_requirement_gives_the_newest_wheel_that_suits(project, listed, requirement, version):
    project.patch("a", RAISE)
    words = [requirement, "absent; python_version < '3'", "-o", "out", "--json"]
    (made,) = project.run("wheel", *words).json["files"]
    assert made.startswith(f"out/demo-{version}+patchctl.")
    project.install_wheel(project.folder / made)
    assert project.read("demo/core.py") == "LIMIT = 20\n"


@pytest.mark.parametrize(
    ("given", "code", "said"),
    [
        ("demo>5", 2, "no release that matches"),
        ("demo==1.2", 3, "has no wheel for"),
        ("demo-1.0.tar.gz", 2, "neither the path"),
        ("downloads/", 2, "neither the path"),
        ("demo-1.0-py3-none-any.whl", 2, "cannot be read as a wheel"),
    ],
)
def test_what_gives_no_wheel_is_named(project, listed, given, code, said):
    project.patch("a", RAISE)
    write_files(project.folder, {"demo-1.0.tar.gz": ""})
    assert said in project.run("wheel", "demo==1.0", given, "-o", "out", code=code).err
    assert not (project.folder / "out").exists()


def test_the_uv_recipe_keeps_the_patch_and_lets_a_version_bump_through(
    project, listed, tmp_path, monkeypatch
):
    pyproject = """\
[project]
name = "app"
version = "0"
requires-python = ">=3.10"
dependencies = ["demo==1.0"]

[tool.uv]
find-links = ["wheelhouse"]
"""
    write_files(project.folder, {"pyproject.toml": pyproject, "wheelhouse/.gitkeep": ""})
    monkeypatch.setenv("UV_DEFAULT_INDEX", listed.index)
    variables = os.environ | {
        "UV_PROJECT_ENVIRONMENT": str(project.venv),
        "UV_CACHE_DIR": str(tmp_path / "uv"),
        "UV_PYTHON": sys.executable,
    }

    def run_uv(*words):
        subprocess.run([uv.find_uv_bin(), *words], cwd=project.folder, env=variables, check=True)

    def installed():
        code = (
            "import demo.core, importlib.metadata as m; print(m.version('demo'), demo.core.LIMIT)"
        )
        version, limit = project.evaluate(code).split()
        return version.partition("+")[0], int(limit)

    def rebuild(version):
        project.run("wheel", f"demo=={version}", "-o", "wheelhouse")
        run_uv("sync", "--upgrade-package", "demo")
        project.run("check")

    run_uv("sync")
    project.patch("a", RAISE)
    rebuild("1.0")
    run_uv("sync", "--locked", "--reinstall")
    assert installed() == ("1.0", 20)

    project.patch("a", replace("demo/core.py", "10", "30"))
    project.run("check", code=1)
    rebuild("1.0")
    assert installed() == ("1.0", 30)

    run_uv("add", "demo==1.1")
    assert installed() == ("1.1", 10)
    project.run("check", code=1)
    rebuild("1.1")
    assert installed() == ("1.1", 30)
