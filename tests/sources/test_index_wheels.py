"""Releases and wheels from an index over HTTP, as the verbs see them."""

import os
import sys

import pytest
from packaging.requirements import Requirement
from packaging.tags import platform_tags
from support.indexes import private, public, release  # noqa: F401
from support.project import Project, find_python, replace, snapshot, step, write_files
from support.server import basic
from support.wheels import sha256

from patchctl.authoring.surveys.releases import Releases
from patchctl.engine.options import Options
from patchctl.errors import MachineError
from patchctl.sources.index import Index
from patchctl.sources.locations import NoWheel

# ruff: noqa: F811

LIMIT = replace("demo/core.py", "LIMIT = 10", "LIMIT = 20")
HERE = next(platform_tags())


@pytest.fixture
def demo(project, tmp_path):
    """A venv with the very demo 1.0 that the company's index has."""
    project.wheel = release(tmp_path, "1.0")
    project.install_wheel(project.wheel)
    return project


@pytest.fixture
def ours(private, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_INDEX_URL", private.index)
    monkeypatch.chdir(tmp_path)
    return private


def verdicts(project, *arguments, **options):
    rows = project.run("survey", "--json", *arguments, **options).json["patches"]
    return {row["version"]: row["verdict"] for row in rows}


def wheel(version, python=sys.executable):
    return Index(str(python)).find("demo", version, lambda *_: None)


def test_a_survey_never_runs_a_strangers_package(demo, private, public):
    declared = f'[[tool.uv.index]]\nname = "a"\nurl = "{private.index}"\nexplicit = true\n'
    write_files(demo.folder, {"pyproject.toml": declared + '[tool.uv.sources]\ndemo.index = "a"'})
    demo.patch("a", LIMIT, versions="==1.0")
    assert verdicts(demo) == {"1.1": "needed"}
    assert verdicts(demo, "demo==9.0") == {"9.0": "unverified"}
    assert public.requests == []


@pytest.mark.parametrize(
    ("faults", "arguments"),
    [
        ([401], ["survey"]),
        ([403], ["survey", "demo==1.1", "--fail-on", "conflict"]),
        ([429] * 4, ["retire", "a"]),
        ([503] * 4, ["refresh", "a", "--to", "1.1"]),
        ([None, 403], ["survey"]),
        ([None, 404], ["survey"]),
    ],
)
def test_an_index_that_refuses_is_exit_3(demo, ours, faults, arguments):
    demo.patch("a", LIMIT, versions="==1.0")
    ours.faults = list(faults)
    before = snapshot(demo.registry)
    assert f"HTTP {faults[-1]}" in demo.run(*arguments, code=3).err
    assert snapshot(demo.registry) == before


def test_one_refusing_index_among_several_is_not_passed_over(demo, private):
    demo.patch("a", LIMIT, versions="==1.0")
    private.login = basic("me:right")
    wrong = {"PIP_EXTRA_INDEX_URL": private.url("s3cret/simple", "me:s3cret@")}
    said = demo.run("survey", "-v", env=wrong, code=3).text
    assert "HTTP 401" in said and "PIP_EXTRA_INDEX_URL" in said and "s3cret" not in said


def test_fail_on_does_not_pass_a_survey_that_verified_nothing(demo, ours):
    demo.patch("a", LIMIT, versions="==1.0")
    failed = demo.run("survey", "demo==7.0", "--fail-on", "conflict", code=1)
    assert "no release could be verified" in failed.err
    demo.run("survey", "demo==7.0", "demo==1.1", "--fail-on", "conflict")
    demo.patch("a", LIMIT, versions="<=1.1")
    assert "no newer release" in demo.run("survey", "--fail-on", "conflict").out


def test_the_teams_patched_wheels_are_not_releases(demo, ours, tmp_path):
    demo.patch("a", LIMIT, versions="<=1.1")
    demo.run("wheel", release(tmp_path, "1.1"), "-o", tmp_path / "out")
    ours.publish(*(tmp_path / "out").glob("*.whl"))
    demo.patch("a", LIMIT, versions="==1.0")
    assert verdicts(demo) == verdicts(demo, "demo==1.1") == {"1.1": "needed"}


def test_one_listing_and_a_few_connections_serve_a_survey(demo, ours, tmp_path):
    for minor in range(2, 25):
        ours.publish(release(tmp_path, f"1.{minor}"))
    demo.patch("a", LIMIT, versions="==1.0")
    login = {"PIP_INDEX_URL": ours.url("simple", "me:s3cret@")}
    assert list(verdicts(demo, env=login).values()) == ["needed"] * 24
    paths = [path for path, _ in ours.requests]
    assert paths.count("/simple/demo/") == 1 and len(set(paths)) == len(paths)
    assert len(ours.connections) <= 8
    assert "s3cret" not in str(snapshot(tmp_path / "downloads"))
    verdicts(demo)
    assert len(ours.requests) == len(paths) + 1


@pytest.mark.parametrize("speaks_json", [False, True])
def test_wheels_are_picked_for_the_target_which_needs_no_pip(ours, tmp_path, speaks_json):
    old = Project(tmp_path / "old", find_python((3, 9))).python
    ours.speaks_json = speaks_json
    for tag in ("py3-none-any", f"cp39-cp39-{HERE}", f"cp310-abi3-{HERE}", "cp39-cp39-win32"):
        ours.publish(release(tmp_path, "2.0", tag=tag))
    ours.publish(release(tmp_path, "2.1", tag="cp39-cp39-win32"))
    ours.publish(release(tmp_path, "2.2"), requires_python=">=3.10")
    ours.publish(release(tmp_path, "2.3", requires_python=">=3.10"))
    ours.publish(release(tmp_path, "2.4"), yanked="broken")

    assert wheel("2.0", old).name == f"demo-2.0-cp39-cp39-{HERE}.whl"
    assert wheel("2.0").name == f"demo-2.0-cp310-abi3-{HERE}.whl"
    with pytest.raises(NoWheel, match="has no wheel for cp39"):
        wheel("2.1", old)
    for version in ("2.2", "2.3"):
        with pytest.raises(NoWheel, match=r"requires Python >=3\.10, not 3\.9"):
            wheel(version, old)

    def newest(python, text):
        scope = Options(python=python)
        return Releases(scope, scope.target()).newest(Requirement(text))

    assert newest(old, "Demo").name.startswith("demo-2.0-cp39")
    assert newest(sys.executable, "demo>1").name == "demo-2.3-py3-none-any.whl"
    yanked = newest(old, "demo==2.4")
    assert sha256(yanked.path) == sha256(tmp_path / yanked.name)


def test_a_run_that_downloads_nothing_does_not_load_the_client(demo, ours):
    demo.patch("a", LIMIT, versions="==1.0")
    traced = {"PYTHONPROFILEIMPORTTIME": "1"}
    assert "urllib3" in demo.run("survey", "demo==1.1", env=traced).err
    assert "urllib3" not in demo.run("survey", "demo==1.1", "--offline", env=traced).err


def test_a_wheel_that_is_not_the_listed_one_is_refused(ours):
    ours.files["demo-1.1-py3-none-any.whl"] = ours.files["demo-1.0-py3-none-any.whl"]
    with pytest.raises(MachineError, match="does not have the sha256 that the index lists"):
        wheel("1.1")


@pytest.mark.parametrize("hashed", [True, False])
def test_a_backport_pins_a_wheel_for_each_platform(demo, ours, tmp_path, hashed):
    old = Project(tmp_path / "old", find_python((3, 9)))
    old.install_wheel(demo.wheel)
    tags = ["py3-none-win32", f"cp39-cp39-{HERE}", f"cp310-abi3-{HERE}"]
    wheels = [release(tmp_path, "2.0", f"TAG = {tag!r}\n", tag=tag) for tag in tags]
    for each in wheels:
        ours.publish(each, hashed=hashed)
    digests = list(map(sha256, wheels))

    demo.patch("a", step("backport", release="2.0", sha256=digests[:2], files="demo/core.py"))
    said = demo.run("apply", code=1).err
    assert digests[2] in said and "add its digest" in said

    demo.patch("a", step("backport", release="2.0", sha256=digests, files="demo/core.py"))
    demo.run("apply", "--python", demo.python, "--python", old.python)
    assert tags[2] in demo.read("demo/core.py") and tags[1] in old.read("demo/core.py")

    demo.run("revert", "--all")
    cache = {"PATCHCTL_CACHE_DIR": str(tmp_path / "other cache")}
    demo.run("fetch", "--python", old.python, env=cache)
    demo.run("apply", "--offline", env=cache, code=3)
    demo.run("fetch", env=cache)
    demo.run("apply", "--offline", env=cache)
    assert tags[2] in demo.read("demo/core.py")


BACKEND = """\
from keyring.backend import KeyringBackend
from keyring.credentials import SimpleCredential

class Kept(KeyringBackend):
    priority = 1
    set_password = None

    def get_password(self, service, username):
        return "s3cret" if service.startswith("127.0.0.1:") and username == "me" else None

    def get_credential(self, service, username):
        return SimpleCredential("me", "s3cret") if service.startswith("127.0.0.1:") else None
"""


@pytest.mark.parametrize("user", ["me@", ""])
def test_a_login_comes_from_keyring(ours, tmp_path, monkeypatch, user):
    write_files(tmp_path, {"backend/kept.py": BACKEND})
    monkeypatch.setenv("PYTHONPATH", os.fspath(tmp_path / "backend"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "kept.Kept")
    monkeypatch.setenv("PIP_INDEX_URL", ours.url("simple", user))
    ours.login = basic("me:s3cret")
    wheel("1.1")
    assert ours.logins[1:] == [ours.login] * 2
    monkeypatch.setenv("PIP_KEYRING_PROVIDER", "disabled")
    with pytest.raises(MachineError, match="HTTP 401"):
        wheel("1.1")
