"""`init` edits the project's own files, and the project's settings are found from any subfolder."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support.guarded import build
from support.project import ROOT, find_python, replace, snapshot, write_files

import patchctl
from patchctl.projects import shim
from patchctl.projects.settings import is_registry_package, read_toml

URL = "https://files.example.com/patchctl-1-py3-none-any.whl"
WHEEL = "vendor/patchctl-1-py3-none-any.whl"
HEAD = '# Ours.\n[project]\nname = "My_App"\ndependencies = [\n    "idna",  # why\n]\n'
POETRY = '[tool.poetry]\nname = "my-app"  # why\n\n[tool.poetry.dependencies]\npython = "^3.10"\n'
BACKEND = '\n[build-system]\nrequires = []\nbuild-backend = "{}"\n'
GROUPS = '\n[dependency-groups]\ndev = ["pytest"]\n'
WORKSPACE = '[tool.uv.workspace]\nmembers = [\n  "libs/*",  # why\n]\nexclude = ["libs/apart"]\n'
COMPILED = "#\n#    pip-compile {}\n#\nidna==3.7\n    # via -r requirements.in\n"
PIN = "my-app-patches==0+local"
EDITABLE = '"-e my-app-patches @ file:///${PROJECT_ROOT}/patches"'
# The project's files, and what the first of them gains.
PROJECTS = {
    "uv": ({"pyproject.toml": HEAD}, [PIN, "editable = true", f'dev = ["patchctl @ {URL}"]']),
    "poetry": ({"pyproject.toml": HEAD, "poetry.lock": ""}, [PIN, "develop = true", URL]),
    "poetry groups": ({"pyproject.toml": HEAD + GROUPS, "poetry.lock": ""}, [f"patchctl @ {URL}"]),
    "poetry 1": ({"pyproject.toml": POETRY}, ['my-app-patches = {path = "patches"', "group.dev"]),
    "pdm": ({"pyproject.toml": HEAD, "pdm.lock": ""}, [EDITABLE.replace("-e ", ""), EDITABLE]),
    "pdm hatchling": (
        {"pyproject.toml": HEAD + BACKEND.format("hatchling.build"), "pdm.lock": ""},
        [PIN, 'members = ["patches"]'],
    ),
    "pdm setuptools": (
        {"pyproject.toml": HEAD + BACKEND.format("setuptools.build_meta"), "pdm.lock": ""},
        [PIN, 'members = ["patches"]'],
    ),
    "hatch": (
        {"hatch.toml": '[envs.docs]\nextra-dependencies = ["a"]\n', "pyproject.toml": HEAD},
        ['["a", "my-app-patches @ {root:uri}/patches"]', "envs.hatch-test", "envs.default"],
    ),
    "pip": ({"requirements.txt": "idna\n", "pyproject.toml": "[tool.ruff]"}, ["\n-e ./patches"]),
    "pip dev": ({"requirements/dev.txt": "a\n", "requirements/base.txt": "b\n"}, [URL]),
    "pip-tools": (
        {"requirements.in": "idna\n", "requirements.txt": COMPILED.format("")},
        ["\n-e file:patches"],
    ),
    "workspace": (
        {"libs/a/pyproject.toml": HEAD, "pyproject.toml": WORKSPACE},
        ["-patches==0+local"],
    ),
}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("kind", PROJECTS)
def test_it_keeps_what_is_there_runs_twice_and_is_undone(tmp_path, monkeypatch, kind, windows):
    files, expected = PROJECTS[kind]
    if windows:
        files = {name: "\ufeff" + f"\n{text}".replace("\n", "\r\n") for name, text in files.items()}
    write_files(tmp_path, files | {"src/a.py": "", "patches/README": "", ".git/HEAD": ""})
    monkeypatch.chdir("src")
    original = snapshot(tmp_path)
    report = patchctl.init(patchctl=URL)
    name, old = next(iter(files.items()))
    assert {"../patches/pyproject.toml", f"../{name}"} <= set(report.files)
    new = (tmp_path / name).read_bytes().decode()
    assert all(each in new for each in expected), new
    assert {line for line in old.splitlines() if "#" in line} < set(new.splitlines())
    assert new.count("\r\n") == (new.count("\n") if windows else 0)
    package = read_toml(str(tmp_path / "patches/pyproject.toml"))
    assert package["project"]["dependencies"] == []
    assert package["build-system"]["requires"] == [f"patchctl @ {URL}"]
    before = snapshot(tmp_path)
    assert not patchctl.init().changed and snapshot(tmp_path) == before
    assert not patchctl.init(patchctl=URL).changed and patchctl.lint().ok
    assert patchctl.init(remove=True).changed and snapshot(tmp_path) == original


@pytest.mark.parametrize("kind", PROJECTS)
def test_a_wheel_in_the_project_is_named_by_no_absolute_path(tmp_path, kind):
    write_files(tmp_path, PROJECTS[kind][0] | {WHEEL: "", "patches/README": ""})
    original = snapshot(tmp_path)
    assert not any("warning" in note for note in patchctl.init(patchctl=WHEEL).notes)
    assert tmp_path.name not in str(snapshot(tmp_path))
    for file in filter(Path.is_file, Path("patches").rglob("*")):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert is_registry_package("patches") and patchctl.lint().ok and not patchctl.init().changed
    patchctl.init(patchctl=URL)
    assert "vendor/" not in str(list(snapshot(tmp_path).values()))
    assert not Path("patches/.backend").exists()
    patchctl.init(patchctl=WHEEL)
    assert "example.com" not in str(snapshot(tmp_path))
    assert patchctl.init(remove=True).ok and snapshot(tmp_path) == original


def test_the_shim_finds_the_wheel_in_an_sdist_too(tmp_path):
    write_files(tmp_path, {WHEEL: "wheel"})
    patchctl.init(patchctl=WHEEL)
    files = {name: Path(path).read_bytes() for name, path in shim.sdist_files("patches").items()}
    unpacked = tmp_path / "elsewhere/sdist"
    write_files(unpacked, files)
    hook = runpy.run_path(str(unpacked / shim.FILE))["get_requires_for_build_wheel"]
    copy = unpacked / shim.FOLDER / Path(WHEEL).name
    assert hook() == [f"patchctl @ {copy.as_uri()}"] and copy.read_text() == "wheel"
    assert shim.sdist_files(str(unpacked)).keys() == files.keys()


def test_a_wheel_that_git_ignores_gets_a_warning(tmp_path):
    write_files(tmp_path, {WHEEL: "", ".gitignore": "vendor\n"})
    subprocess.run(["git", "init", "--quiet"], check=True)
    assert any("git ignores vendor/" in note for note in patchctl.init(patchctl=WHEEL).notes)


def test_it_names_patchctl_by_where_it_came_from():
    report = patchctl.init()
    (reference,) = read_toml("patches/pyproject.toml")["build-system"]["requires"]
    assert Requirement(reference).url == ROOT.as_uri()
    assert any("teammates cannot reach" in note for note in report.notes)
    assert any("install patchctl too" in note for note in report.notes)
    assert Path("requirements.txt").read_text() == "-e ./patches\n"
    ssh = "git+ssh://git@git.example.com:22/patchctl.git@v1"
    assert not any("warning" in note for note in patchctl.init(patchctl=ssh).notes)


def test_poetry_gets_a_repository_in_its_own_form(tmp_path):
    write_files(tmp_path, {"pyproject.toml": POETRY})
    patchctl.init(patchctl="git+ssh://git@git.example.com/tools.git@v1#subdirectory=p")
    assert read_toml("pyproject.toml")["tool"]["poetry"]["group"]["dev"]["dependencies"] == {
        "patchctl": {"git": "ssh://git@git.example.com/tools.git", "rev": "v1", "subdirectory": "p"}
    }


def test_running_it_again_upgrades_and_keeps_the_users_choices(tmp_path):
    package = f"""\
[build-system]
requires = ["patchctl @ {URL}"]
build-backend = "patchctl.backend"
[project]
name = "fixes"
version = "2"
dependencies = ["patchctl @ {URL}", "six"]
"""
    project = f'{HEAD}[dependency-groups]\nci = ["fixes>=1"]\ndev = ["patchctl"]\n'
    project += '[tool.uv.sources]\nfixes = {path = "patches"}\n'
    write_files(tmp_path, {"pyproject.toml": project, "patches/pyproject.toml": package})
    patchctl.init()
    assert Path("patches/pyproject.toml").read_text() == package.replace(
        f'"patchctl @ {URL}", ', ""
    )
    assert Path("pyproject.toml").read_text() == project.replace("patchctl", f"patchctl @ {URL}")


def test_a_renamed_package_replaces_its_old_name(tmp_path):
    write_files(tmp_path, {"pyproject.toml": HEAD})
    patchctl.init(patchctl=URL)
    file = Path("patches/pyproject.toml")
    file.write_text(file.read_text().replace("my-app-patches", "fixes"))
    patchctl.init()
    assert read_toml("pyproject.toml")["project"]["dependencies"] == ["idna", "fixes==0+local"]


@pytest.mark.parametrize(
    "kind", [each for each in PROJECTS if each.startswith(("uv", "po", "pdm"))]
)
def test_a_group_keeps_the_registry_out_of_the_metadata(tmp_path, kind):
    write_files(tmp_path, PROJECTS[kind][0])

    def metadata():
        data = read_toml("pyproject.toml")
        return data.get("project") or data["tool"]["poetry"]["dependencies"]

    original = metadata()
    patchctl.init(patchctl=URL)
    assert "my-app-patches" in str(metadata()) and "patchctl" not in str(metadata())
    for group in ("ci", "dev"):
        assert patchctl.init(group=group).changed and not patchctl.init().changed
        text = Path("pyproject.toml").read_text()
        assert metadata() == original and "my-app-patches" in text
        assert ("ci" in re.findall(r"\w+", text)) == (group == "ci")


def test_a_group_of_pip_is_a_requirements_file(tmp_path):
    write_files(tmp_path, {"requirements.txt": "a\n./patches\n", "requirements-ci.txt": "b"})
    patchctl.init(patchctl=URL, group="ci")
    assert not patchctl.init().changed and Path("requirements.txt").read_text() == "a\n"
    assert Path("requirements-ci.txt").read_text() == "b\n./patches\n"
    with pytest.raises(patchctl.UsageError, match="no requirements file for the group docs"):
        patchctl.init(group="docs")


def test_a_workspace_has_one_registry_from_any_member(tmp_path, monkeypatch):
    members = {f"libs/{name}/pyproject.toml": HEAD for name in ("a", "apart", "a/example")}
    write_files(tmp_path, members | {"pyproject.toml": WORKSPACE})
    monkeypatch.chdir("libs/a")
    files = patchctl.init(patchctl=URL, group="ci").files
    assert set(files) == {"../../patches/pyproject.toml", "../../pyproject.toml", "pyproject.toml"}
    write_files(tmp_path, {"libs/b/pyproject.toml": HEAD})
    assert patchctl.init().files == ["../b/pyproject.toml"]
    assert list(read_toml("../b/pyproject.toml")["dependency-groups"]) == ["ci"]
    code = (
        "import sys, patchctl.registry.location as l; print(*l.registries_to_read([]));"
        "assert not {'tomllib', 'tomli', 'fnmatch'} & (set(sys.modules) - before)"
    )
    command = [sys.executable, "-c", f"import sys; before = set(sys.modules); {code}"]
    for folder, found in {".": "../../patches", "../apart": "", "example": ""}.items():
        assert subprocess.check_output(command, cwd=folder, text=True).strip() == found


SECRETS = [
    "https://me:SECRET@files.example.com/p.whl",
    "git+https://SECRET@git.example.com/p.git",
    "git+ssh://git:SECRET@git.example.com/p.git",
    "https://me:SECRET/x@files.example.com/p.whl",
    "https://files.example.com/p.whl?token=SECRET",
    "https://files.example.com/p.whl#token=SECRET",
    "https://files.example.com/t/SECRET0123456789abc/p.whl",
    "patchctl @ https://SECRET@files.example.com/p.whl",
]
TOO_OLD = [
    {"pyproject.toml": f'{HEAD}requires-python = ">=3.9"'},
    {"pyproject.toml": f'{HEAD}requires-python = "==3.9.2"'},
    {"pyproject.toml": POETRY.replace("^3.10", "~3.9 || ^3.11")},
    {"pyproject.toml": '[project]\nrequires-python = ">=3.9"', "requirements.txt": ""},
    {"pyproject.toml": WORKSPACE, "libs/a/pyproject.toml": f'{HEAD}requires-python = ">3.8"'},
    {".python-version": "3.9.1\n"},
]
HASHED = [
    {"requirements.txt": "idna==3.7 --hash=sha256:00"},
    {"requirements.txt": "-r more.txt", "more.txt": "idna==3.7 \\\n  --hash=sha256:00"},
    {"requirements.in": "", "requirements.txt": COMPILED.format("--generate-hashes")},
    {"requirements.in": "", "pyproject.toml": "[tool.pip-tools]\ngenerate-hashes = true"},
]
# tomlkit joins the parts of an array of tables, and so moves the user's text.
SCATTERED = f"[[tool.a.b]]\nx = 1\n{HEAD}[[tool.a.b]]\nx = 2\n[tool.c]\n[tool.a.b.d]\ny = 1\n"


@pytest.mark.parametrize(
    ("files", "reference", "message"),
    [
        ({}, "patchctl", "does not say where"),
        *(({}, url, "would be committed") for url in SECRETS),
        *((files, URL, r"Python 3\.9") for files in TOO_OLD),
        *((files, URL, "has hashes") for files in HASHED),
        ({"pixi.toml": ""}, URL, "pixi"),
        ({"pyproject.toml": "[project"}, URL, "pyproject.toml is not valid TOML"),
        ({"pyproject.toml": SCATTERED}, URL, "pyproject.toml is valid TOML, but"),
        ({"pyproject.toml": "[project]\ndependencies = 1"}, URL, "dependencies must be a list"),
        (
            {"pyproject.toml": '[project]\ndynamic = ["dependencies"]', "uv.lock": ""},
            URL,
            "dynamic",
        ),
        ({"pyproject.toml": HEAD, "uv.lock": "", "hatch.toml": ""}, URL, "hatch installs"),
        ({"requirements.txt": COMPILED.format("setup.py")}, URL, r"no \.in file"),
        ({"requirements.in": "", "requirements-dev.in": "-c requirements.txt"}, URL, "constraints"),
        ({"requirements/web.txt": ""}, URL, "not clear which file"),
        ({"patches/__init__.py": ""}, URL, "is not a registry"),
    ],
)
def test_bad_input_changes_nothing(tmp_path, files, reference, message):
    write_files(tmp_path, files)
    before = snapshot(tmp_path)
    with pytest.raises(patchctl.UsageError, match=message) as caught:
        patchctl.init(patchctl=reference)
    assert snapshot(tmp_path) == before
    assert "SECRET" not in caught.value.message + caught.value.hint


def test_a_token_in_its_own_record_is_not_written(tmp_path, monkeypatch):
    origin = '{"url": "https://SECRET@files.example.com/p.whl", "archive_info": {}}'
    info = {"METADATA": "Name: patchctl\nVersion: 1\n", "direct_url.json": origin}
    write_files(tmp_path / "site/patchctl-1.dist-info", info)
    monkeypatch.syspath_prepend(tmp_path / "site")
    with pytest.raises(patchctl.UsageError, match="would be committed") as caught:
        patchctl.init()
    assert "SECRET" not in str(caught.value) and not Path("patches").exists()


def test_an_environment_with_python_39_is_refused(tmp_path):
    subprocess.run([find_python((3, 9)), "-m", "venv", "--without-pip", ".venv"], check=True)
    with pytest.raises(patchctl.UsageError, match=r"Python 3\.9") as caught:
        patchctl.init(patchctl=URL)
    assert "patchctl apply" in caught.value.hint and not Path("patches").exists()


def test_remove_reverts_first_and_changes_nothing_if_that_fails(demo):
    demo.patch("a", replace("demo/core.py", "10", "20"))
    write_files(demo.folder, {"pyproject.toml": HEAD})
    original = snapshot(demo.folder)
    demo.run("init", "--patchctl", URL)
    demo.run("apply")
    patched = demo.read("demo/core.py")
    write_files(demo.site, {"demo/core.py": "edited", ".patchctl-reverted": ""})
    before = snapshot(demo.folder)
    assert "were not changed" in demo.run("init", "--remove", code=1).text
    assert snapshot(demo.folder) == before
    write_files(demo.site, {"demo/core.py": patched})
    assert "uv sync" in demo.run("init", "--remove").text
    assert snapshot(demo.folder) == original
    assert "nothing to remove" in demo.run("init", "--remove", code=2).text


def test_remove_leaves_the_patches_of_another_installed_registry(demo):
    demo.patch("theirs", replace("demo/data.txt", "one", "1"))
    demo.run("init", "--patchctl", URL)
    shared = demo.registry.rename(demo.folder.parent / "shared")
    demo.install_wheel(build(shared))
    write_files(demo.folder, {"pyproject.toml": HEAD})
    demo.patch("ours", replace("demo/core.py", "10", "20"))
    quiet = {"env": {"PATCHCTL_GUARD": "off"}}
    for words in (["init", "--patchctl", URL], ["apply"], ["init", "--remove"]):
        demo.run(*words, **quiet)
    assert "10" in demo.read("demo/core.py") and demo.read("demo/data.txt") == "1\ntwo\n"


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
    patchctl.init(registry="ci/p", remove=True)
    assert read_toml("pyproject.toml")["dependency-groups"] == {"dev": [f"patchctl @ {URL}"]}


def test_a_project_inside_another_is_its_own(tmp_path, monkeypatch):
    inner = {"service/requirements.txt": "idna\n", "service/patches/README": ""}
    write_files(tmp_path, {"pyproject.toml": HEAD} | inner)
    monkeypatch.chdir("service")
    assert patchctl.init(patchctl=URL).files == ["patches/pyproject.toml", "requirements.txt"]
    assert (tmp_path / "pyproject.toml").read_text() == HEAD
