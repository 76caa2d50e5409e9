"""An index serves a package only if it has the locked or installed release's bytes."""

import hashlib
import json
import zipfile

import pytest
from support.indexes import private, public, release  # noqa: F401
from support.project import check, replace, write_files
from support.wheels import make_wheel, sha256

# ruff: noqa: F811

LIMIT = replace("demo/core.py", "LIMIT = 10", "LIMIT = 20")
NAME = "demo-1.0-py3-none-any.whl"
LOCKS = {
    "uv.lock": """[[package]]
name = "demo"
version = "1.0"
source = {{ registry = "{index}" }}
wheels = [{{ url = "{url}", hash = "sha256:{sha256}" }}]
""",
    "pylock.toml": """[[packages]]
name = "demo"
version = "1.0"
index = "{index}"
wheels = [{{ url = "{url}", hashes = {{ sha512 = "{sha512}" }} }}]
""",
    "poetry.lock": """[[package]]
name = "Demo"
version = "1.0"
files = [{{ file = "{name}", hash = "sha256:{sha256}" }}]
source = {{ type = "legacy", url = "{index}", reference = "corp" }}
""",
    "pdm.lock": """[[package]]
name = "demo"
version = "1.0"
files = [{{ file = "{name}", hash = "sha256:{sha256}" }}]
""",
    "requirements.txt": "-i {index}\r\ndemo[x]==1.0 ; python_version > '3' \\\r\n"
    "    --hash=sha256:{sha256}\r\n",
}
SOURCES = {
    "uv.lock": '[[tool.uv.index]]\nurl = "{index}"\ndefault = true\n',
    "poetry.lock": '[[tool.poetry.source]]\nname = "corp"\nurl = "{index}"\n',
    "pdm.lock": '[[tool.pdm.source]]\nname = "pypi"\nurl = "{index}"\n',
}


def lock(project, name, server, wheel):
    facts = {"index": server.index, "url": server.url(f"files/{NAME}"), "name": NAME}
    facts |= {"sha256": sha256(wheel), "sha512": hashlib.sha512(wheel.read_bytes()).hexdigest()}
    files = {name: LOCKS[name], "pyproject.toml": SOURCES.get(name, "")}
    write_files(project.folder, {path: text.format(**facts) for path, text in files.items()})


def built(project, *arguments):
    """The source in the wheel that `wheel` writes for demo 1.0."""
    project.run("wheel", "demo==1.0", "-o", "out", *arguments)
    [wheel] = (project.folder / "out").iterdir()
    return zipfile.ZipFile(wheel).read("demo/core.py").decode()


def refused(project, *arguments):
    said = project.run("wheel", "demo==1.0", "-o", "out", *arguments, code=3).err
    assert not (project.folder / "out").exists()
    return said


@pytest.mark.parametrize("hashed", [True, False])
@pytest.mark.parametrize("name", LOCKS)
def test_a_locked_release_comes_only_from_the_locked_file(
    project, public, server, tmp_path, name, hashed
):
    project.patch("a", LIMIT)
    wheel = release(tmp_path, "1.0", "LIMIT = 10 # locked\n")
    lock(project, name, server, wheel)
    server.publish(release(tmp_path / "other", "1.0", "LIMIT = 10 # replaced\n"), hashed=hashed)
    said = refused(project)
    assert name in said
    assert "--index-url" in said

    # An installer with no lock would prefer the later upload, for its build tag.
    server.packages.clear()
    server.publish(wheel, hashed=hashed)
    server.publish(release(tmp_path / "later", "1.0", tag="1-py3-none-any"), hashed=hashed)
    assert built(project) == "LIMIT = 20 # locked\n"


def test_the_lock_holds_for_a_named_index_and_for_the_cache(project, public, server, tmp_path):
    project.patch("a", LIMIT)
    server.publish(release(tmp_path, "1.0"))
    named = ["--index-url", server.index]
    project.run("wheel", "demo==1.0", "-o", "before", *named)
    project.run("wheel", "demo==1.0", "-o", "before", "--offline", *named)
    lock(project, "uv.lock", server, release(tmp_path / "other", "1.0", "LIMIT = 10 # other\n"))
    assert "uv.lock" in refused(project, *named)
    assert "not in the cache" in refused(project, "--offline", *named)


@pytest.fixture
def surveyed(project, tmp_path):
    """demo 1.0 with a patch whose check leaves a mark. Returns the versions whose code ran."""
    project.install_wheel(release(tmp_path, "1.0"))
    log = tmp_path / "ran"
    code = (
        "import demo.core, importlib.metadata as m\n"
        f"print(m.version('demo'), file=open({str(log)!r}, 'a'))\n"
        "assert demo.core.LIMIT == 20"
    )
    project.patch("a", LIMIT, check("python", code=code), versions="==1.0")

    def survey(*arguments):
        log.write_text("")
        result = project.run("survey", *arguments, code=None)
        return set(log.read_text().split()) - {"1.0"}, result.text

    return survey


@pytest.mark.parametrize(
    "files",
    [
        None,
        {"demo/core.py": "LIMIT = 10 # theirs\n"},
        {"demo/core.py": "LIMIT = 10\n", "theirs.pth": ""},
        {},
    ],
)
def test_a_stranger_without_the_installed_bytes_is_never_run(public, surveyed, tmp_path, files):
    public.publish(release(tmp_path, "2.0"))
    if files is not None:
        public.publish(make_wheel(tmp_path / "theirs", "demo", "1.0", files))
    ran, said = surveyed("demo==2.0", "-v")
    assert ran == set()
    assert "--index-url" in said


@pytest.mark.parametrize("is_applied", [False, True])
def test_of_two_indexes_only_the_packages_own_serves(
    project, public, private, surveyed, monkeypatch, tmp_path, is_applied
):
    public.publish(release(tmp_path, "2.0"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.index)
    if is_applied:
        project.run("apply")
    assert surveyed()[0] == {"1.1"}


def test_a_patched_wheel_is_evidence_for_its_release(
    project, public, private, surveyed, monkeypatch
):
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.index)
    built(project)
    project.install_wheel(next((project.folder / "out").iterdir()))
    assert surveyed()[0] == {"1.1"}


def test_another_platforms_build_is_compared_by_its_python_files(project, public, tmp_path):
    project.install("demo", "1.0", {"demo/core.py": "LIMIT = 10\n", "demo/fast.so": "ours"})
    project.patch("a", LIMIT)
    public.publish(release(tmp_path, "1.0", tag="py2.py3-none-any"))
    assert built(project) == "LIMIT = 20\n"


@pytest.mark.parametrize("origin", [{"dir_info": {}}, {"vcs_info": {"vcs": "git"}}])
def test_no_index_is_asked_for_a_source_tree_until_one_is_named(
    project, public, private, surveyed, origin
):
    direct_url = json.dumps({"url": "file:///libs/demo", **origin})
    write_files(project.site, {"demo-1.0.dist-info/direct_url.json": direct_url})
    ran, said = surveyed()
    assert (ran, public.requests) == (set(), [])
    assert "--index-url" in said
    assert surveyed("--index-url", private.index)[0] == {"1.1"}
    write_files(project.folder, {"pyproject.toml": f'tool.patchctl.index-url = "{private.index}"'})
    assert surveyed()[0] == {"1.1"}
    assert public.requests == []
