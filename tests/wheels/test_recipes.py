"""The recipes of docs/shipping.md, with the real tools."""

import ensurepip
import os
import shutil
import subprocess
import sys

import pytest
import uv
from support.indexes import release
from support.project import ROOT, replace, write_files
from support.wheels import USER_VARIABLES, make_wheel

CORE = "demo/core.py"
PROJECT = """\
[project]
name = "app"
version = "0"
requires-python = ">=3.10"
dependencies = ["demo==1.0"]
"""
LINKS = '[tool.uv]\nfind-links = ["wheelhouse"]\n'
SHOW = "import demo.core; print(demo.core.LIMIT)"


@pytest.fixture
def shell(project, platforms, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", platforms.index)
    folders = [os.path.dirname(sys.executable), os.path.dirname(uv.find_uv_bin())]
    variables = os.environ | {
        "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
        "VIRTUAL_ENV": str(project.venv),
        "UV_PROJECT_ENVIRONMENT": str(project.venv),
        "UV_CACHE_DIR": str(tmp_path / "uv"),
        "POETRY_KEYRING_ENABLED": "false",
        "PEX_ROOT": str(tmp_path / "pex"),
    }
    (project.folder / "wheelhouse").mkdir()

    def run(command, code=0):
        if not shutil.which(program := command.split()[0], path=variables["PATH"]):
            pytest.skip(f"needs {program}")
        result = subprocess.run(
            command, shell=True, cwd=project.folder, env=variables, capture_output=True, text=True
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def documented(*commands):
    manual = (ROOT / "docs/shipping.md").read_text().splitlines()
    for command in commands:
        assert command.replace("demo", "requests") in manual
    return " && ".join(commands)


def follow(project, shell, lock, *commands):
    """Goes through the recipe for a patch, and again once the patch has changed."""
    for limit in ("20", "30"):
        project.patch("a", replace(CORE, "10", limit))
        assert "warning: the originals" not in shell(documented("patchctl wheel -o wheelhouse"))
        shell(documented(*commands, "patchctl check"))
        assert project.evaluate(SHOW) == limit
        assert project.run("wheel", "-o", "wheelhouse", "--json").json["changed"] is False
    assert len(list(project.folder.glob("wheelhouse/*.whl"))) == 6
    return (project.folder / lock).read_text()


def add_sdist(project, index):
    write_files(project.wheels, {"demo-1.0.tar.gz": "never read"})
    index.publish(project.wheels / "demo-1.0.tar.gz")


def test_uv_installs_the_patch_on_every_platform(project, platforms, shell):
    add_sdist(project, platforms)
    no_build = documented('no-build-package = ["demo"]')
    write_files(project.folder, {"pyproject.toml": PROJECT + LINKS + no_build})
    shell("uv lock")
    follow(project, shell, "uv.lock", "uv sync --upgrade-package demo")
    shell("uv export --locked -o pylock.toml")
    mac = "--python-platform aarch64-apple-darwin --python-version 3.12"
    shell(f"uv pip install {mac} --target mac -r pylock.toml")
    assert (project.folder / "mac" / CORE).read_text() == "LIMIT = 30\n"
    assert "macosx" in next(project.folder.glob("mac/demo-*/WHEEL")).read_text()


def test_uv_falls_back_to_the_plain_release_where_no_wheel_installs(project, platforms, shell):
    platforms.packages["demo"].pop(0)
    platforms.publish(release(project.folder, "1.0", tag="py3-none-manylinux_2_17_x86_64"))
    add_sdist(project, platforms)
    write_files(project.folder, {"pyproject.toml": PROJECT + LINKS})
    project.patch("a", replace(CORE, "10", "20"))
    shell("uv lock && patchctl wheel -o wheelhouse && uv lock --upgrade-package demo")
    said = shell("patchctl wheel -o wheelhouse")
    assert "keeps the plain demo 1.0" in said and "no-build-package" in said and "wrote" not in said


@pytest.mark.heavy
def test_hashed_requirements_from_pip_tools(project, shell):
    write_files(project.folder, {"requirements.in": "demo==1.0\n", "pyproject.toml": PROJECT})
    shell("pip-compile --generate-hashes requirements.in")
    project.uv(
        "install", "--no-index", "-f", f"{os.path.dirname(ensurepip.__file__)}/_bundled", "pip"
    )
    locked = follow(
        project,
        lambda command: shell(command.replace("pip install", f"{project.python} -m pip install")),
        "requirements.txt",
        "pip-compile --generate-hashes --find-links wheelhouse"
        " --upgrade-package demo requirements.in",
        "pip install --require-hashes -r requirements.txt",
    )
    assert locked.count("--hash") == 3


@pytest.mark.heavy
def test_poetry_takes_the_wheels_from_a_second_source(project, platforms, server, shell):
    sources = "".join(
        f'[[tool.poetry.source]]\nname = "{name}"\nurl = "{each.index}"\n'
        for name, each in (("patched", server), ("public", platforms))
    )
    pyproject = f"{PROJECT}[tool.poetry]\npackage-mode = false\n{sources}"
    write_files(project.folder, {"pyproject.toml": pyproject})
    shell("poetry install")

    def uploading(command):
        said = shell(command)
        for wheel in project.folder.glob("wheelhouse/*.whl"):
            if wheel.name not in server.files:
                server.publish(wheel)
        return said

    locked = follow(project, uploading, "poetry.lock", "poetry update --no-cache demo")
    assert locked.count('{file = "demo-1.0+patchctl.') == 3


@pytest.mark.heavy
def test_pex_bundles_the_patch(project, platforms, shell, tmp_path):
    shell("pex --version")
    # pex installs a pip for itself once, and the test's index has none.
    pip = "--pip-version latest-compatible"
    variables = USER_VARIABLES | {"PEX_ROOT": str(tmp_path / "pex")}
    bootstrap = f"pex {pip} --use-pip-config idna -o first.pex"
    subprocess.run(bootstrap.split(), env=variables, check=True)
    write_files(project.folder, {"requirements.txt": "demo==1.0\n"})
    project.patch("a", replace(CORE, "10", "20"))
    shell(documented("patchctl wheel -o wheelhouse"))
    pex = documented("pex -r requirements.txt --find-links wheelhouse -o app.pex")
    shell(f"{pex} --index {platforms.index} {pip}")
    assert shell(f"python app.pex -c '{SHOW}'") == "20\n"


def test_a_loosened_requirement_unblocks_a_resolution(project, platforms, shell):
    old = make_wheel(project.wheels, "old", "1.0", {"old.py": ""}, requires=["demo<1"])
    platforms.publish(old)
    pyproject = PROJECT.replace('"demo==1.0"', '"demo==1.0", "old==1.0"')
    write_files(project.folder, {"pyproject.toml": pyproject + LINKS})
    assert "No solution found" in shell("uv lock", code=1)

    project.patch("a", replace("{dist-info}/METADATA", "demo<1", "demo<2"), package="old")
    project.install_wheel(old)
    assert "resolvers read the index and will not see it" in project.run("apply", "-q").out
    shell("uv lock", code=1)

    assert "resolvers" not in shell(documented("patchctl wheel old==1.0 -o wheelhouse"))
    shell("uv sync && uv pip check && patchctl check")
    assert project.evaluate(SHOW) == "10"
    assert "is up to date" in shell("patchctl wheel -o wheelhouse")
