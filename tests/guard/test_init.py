"""`init` edits the project's own files, and the project's settings are found from any subfolder."""

import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support.project import ROOT, replace, snapshot, write_files

import patchctl
from patchctl.projects.settings import read_toml

URL = "https://files.example.com/patchctl-1-py3-none-any.whl"
HEAD = '# Ours.\n[project]\nname = "My_App"\ndependencies = [\n    "idna",  # why\n]\n'
POETRY = '[tool.poetry]\nname = "my-app"  # why\n\n[tool.poetry.dependencies]\npython = "^3.10"\n'
PIN = '"my-app-patches==0+local"'
PROJECTS = {
    "uv": ({"pyproject.toml": HEAD}, [PIN, "[tool.uv.sources]", "editable = true"]),
    "poetry": ({"pyproject.toml": HEAD, "poetry.lock": ""}, [PIN, "develop = true"]),
    "poetry 1": ({"pyproject.toml": POETRY}, ['my-app-patches = {path = "patches"']),
    "pdm": ({"pyproject.toml": HEAD, "pdm.lock": ""}, ["file:///${PROJECT_ROOT}/patches"]),
    "pip": (
        {"requirements.txt": "idna  # why", "pyproject.toml": "[tool.ruff]"},
        ["\n-e ./patches"],
    ),
}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("kind", PROJECTS)
def test_it_keeps_what_is_there_and_can_run_twice(tmp_path, monkeypatch, kind, windows):
    files, expected = PROJECTS[kind]
    if windows:
        files = {name: "\ufeff" + f"\n{text}".replace("\n", "\r\n") for name, text in files.items()}
    write_files(tmp_path, files | {"src/a.py": ""})
    monkeypatch.chdir("src")
    report = patchctl.init(patchctl=URL)
    name, old = next(iter(files.items()))
    assert report.files == ["../patches/pyproject.toml", f"../{name}"]
    new = (tmp_path / name).read_bytes().decode()
    assert all(each in new for each in expected) and set(old.splitlines()) < set(new.splitlines())
    assert new.count("\r\n") == (new.count("\n") if windows else 0)
    package = read_toml(str(tmp_path / "patches/pyproject.toml"))
    assert package["project"]["dependencies"] == [f"patchctl @ {URL}"]
    assert package["build-system"]["requires"] == [f"patchctl @ {URL}"]
    before = snapshot(tmp_path)
    assert not patchctl.init().changed and snapshot(tmp_path) == before
    assert patchctl.lint().ok


def test_it_names_patchctl_by_where_it_came_from():
    report = patchctl.init()
    (reference,) = read_toml("patches/pyproject.toml")["project"]["dependencies"]
    assert Requirement(reference).url == ROOT.as_uri()
    assert any("teammates cannot reach" in note for note in report.notes)
    assert not any("warning" in note for note in patchctl.init(patchctl=URL).notes)


@pytest.mark.parametrize(
    ("files", "reference", "message"),
    [
        ({}, "patchctl", "does not say where"),
        ({}, "https://me:secret@files.example.com/patchctl.whl", "has a password"),
        ({"pyproject.toml": "[project"}, URL, "pyproject.toml is not valid TOML"),
        ({"pyproject.toml": "[project]\ndependencies = 1"}, URL, "pyproject.toml is not laid out"),
        ({"pyproject.toml": f'{HEAD}requires-python = ">=3.9"'}, URL, "allows Python 3.9"),
        ({"requirements.txt": "idna==3.7 --hash=sha256:00"}, URL, "has hashes"),
        ({"patches/__init__.py": ""}, URL, "is not a registry"),
    ],
)
def test_bad_input_changes_nothing(tmp_path, files, reference, message):
    write_files(tmp_path, files)
    before = snapshot(tmp_path)
    with pytest.raises(patchctl.UsageError, match=message):
        patchctl.init(patchctl=reference)
    assert snapshot(tmp_path) == before


def test_options_come_first_then_variables_then_the_table(demo, monkeypatch):
    for name in ("table", "variable", "option"):
        demo.registry = demo.folder / name
        demo.patch(name, replace("demo/core.py", "10", "20"))
    settings = '[tool.patchctl]\nregistry = ["table"]\npython = "venv"\n'
    write_files(demo.folder, {"pyproject.toml": settings})
    monkeypatch.chdir(demo.folder / "wheels")

    def found(**options):
        (patch,) = patchctl.status(**options).patches
        assert patch.target == str(demo.python)
        return patch.id

    assert found() == "table"
    monkeypatch.setenv("PATCHCTL_REGISTRY", "../variable")
    assert (found(), found(registry="../option")) == ("variable", "option")
    Path("../pyproject.toml").write_text(settings.replace("registry", "registy"))
    with pytest.raises(patchctl.UsageError, match="not 'registy'"):
        found()


def test_a_project_without_the_table_keeps_the_cached_check_light(demo):
    demo.patch("a", replace("demo/core.py", "10", "20"))
    write_files(demo.folder, {"pyproject.toml": HEAD})
    demo.run("apply", cwd=demo.wheels)
    code = (
        "import sys, patchctl; assert patchctl.check(python='../venv').patches;"
        "assert not {'tomllib', 'tomli', 'json'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=demo.wheels, check=True)


def test_a_second_registry_gets_its_own_name_and_a_moved_one_is_followed(tmp_path, monkeypatch):
    write_files(tmp_path, {"pyproject.toml": HEAD})
    monkeypatch.chdir(tmp_path)
    patchctl.init(patchctl=URL)
    Path("ci/p").mkdir(parents=True)
    patchctl.init(patchctl=URL, registry="ci/p")
    Path("patches").rename("moved")
    patchctl.init(registry="moved")
    sources = read_toml("pyproject.toml")["tool"]["uv"]["sources"]
    paths = {name: source["path"] for name, source in sources.items()}
    assert paths == {"my-app-patches": "moved", "my-app-patches-ci-p": "ci/p"}
    write_files(tmp_path, {"copy/pyproject.toml": Path("moved/pyproject.toml").read_text()})
    with pytest.raises(patchctl.UsageError, match="both packages named my-app-patches"):
        patchctl.init(registry="copy")


def test_a_project_inside_another_is_its_own(tmp_path, monkeypatch):
    inner = {"service/requirements.txt": "idna\n", "service/patches/README": ""}
    write_files(tmp_path, {"pyproject.toml": HEAD} | inner)
    monkeypatch.chdir("service")
    assert patchctl.init(patchctl=URL).files == ["patches/pyproject.toml", "requirements.txt"]
    assert (tmp_path / "pyproject.toml").read_text() == HEAD
