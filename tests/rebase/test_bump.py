"""`refresh --all` after a bump: it carries, retires, and says what is left."""

import os
import re
import shlex
import sys

import pytest
import yaml
from support.manual import blocks, read, shell
from support.project import check, replace, snapshot, step, write_files
from support.wheels import make_wheel

import patchctl
from patchctl.diffs.render import render
from patchctl.files.node import Node

FILE = "demo/values.py"


def source(**values):
    return "".join(f"v{n} = {values.get(f'v{n}', 0)}\n" for n in range(30))


def diff(old, new, *, hashes=False):
    text = render({FILE: tuple(Node.file(source(**each).encode()) for each in (old, new))}).decode()
    return text if hashes else re.sub(r"index .*\n", "", text)


class Bumper:
    def __init__(self, project, index):
        self.project, self.index = project, index
        self.where = {"python": project.python, "registry": project.registry}
        self.old = self.publish("1.0")

    def publish(self, version, folder=None, **values):
        files = {"demo/__init__.py": f"def f():\n    return {version!r}\n", FILE: source(**values)}
        return make_wheel(folder or self.index, "demo", version, files)

    def bump(self, version, folder=None, **values):
        self.project.install_wheel(self.publish(version, folder, **values))

    def patch(self, id, old, new, *parts, versions="==1.0", **keys):
        parts, files = (step("diff", source="fix.diff"), *parts), {"fix.diff": diff(old, new)}
        self.project.patch(id, *parts, versions=versions, files=files, **keys)

    def refresh(self, ok=True, **options):
        self.report = patchctl.refresh(all=True, **self.where, **options)
        assert self.report.ok == ok, self.report.failures
        return {each.id: each.action for each in self.report.actions}

    def finishes_with(self, offline=False, **values):
        """A second run changes nothing, and `apply` gives these values."""
        before = snapshot(self.project.registry)
        assert set(self.refresh(offline=offline).values()) == {"unchanged"}
        assert snapshot(self.project.registry) == before and not self.report.changed
        assert patchctl.apply(**self.where).ok
        assert self.project.read(FILE) == source(**values)


@pytest.fixture
def user(project, index):
    return Bumper(project, index)


def test_one_run_carries_and_retires(user, project):
    user.patch("fits", {}, {"v1": 1})
    user.patch("merges", {}, {"v8": 1})
    user.patch("fixed", {}, {"v15": 1})
    user.patch("open", {}, {"v22": 1}, versions=">=1")
    user.patch("open-fixed", {}, {"v28": 1}, versions=">=1")
    user.publish("1.2", v15=1, v28=1)
    user.bump("1.1", v10=5, v15=1, v28=1)
    environment = project.snapshot()
    said = project.run("refresh", "--all", "--json").json
    assert {each["id"]: each["action"] for each in said["actions"]} == {
        "fits": "carried",
        "merges": "carried",
        "open": "unchanged",
        "fixed": "retired",
        "open-fixed": "retired",
    }
    assert project.snapshot() == environment
    assert 'fixed-in = "1.1"' in (project.registry / "fixed/patch.toml").read_text()
    verdicts = {(each["id"], each["version"]): each["verdict"] for each in said["patches"]}
    assert (verdicts["merges", "1.1"], verdicts["fixed", "1.2"]) == ("needed", "upstream")
    user.finishes_with(v1=1, v8=1, v10=5, v15=1, v22=1, v28=1)
    project.install_wheel(user.old)
    project.run("apply")
    assert project.read(FILE) == source(v1=1, v8=1, v15=1, v22=1, v28=1)


def test_a_stack_waits_for_its_conflict_and_a_watch_is_left(user, project):
    project.install_wheel(user.old)
    project.run("new", "watch", "--package", "demo", "--watch", "demo:f")
    user.patch("low", {}, {"v5": 1})
    user.patch("high", {"v5": 1}, {"v5": 1, "v7": 1}, after=["low"])
    user.patch("other", {}, {"v20": 1})
    user.bump("1.1", v5=7)
    result = project.run("refresh", "--all", "--format", "markdown", code=1)
    for row in [
        *("| left | high | demo 1.1 | waits for low |", "| left | low | demo 1.1 | conflict |"),
        *("| carried | other |", "| left | watch | demo 1.1 | changed |"),
    ]:
        assert row in result.out
    assert "then run: patchctl refresh --all" in result.out and "as it was" not in result.out
    assert [each.name for each in project.folder.glob("*.merge")] == ["low-1.1.merge"]

    write_files(project.folder / "low-1.1.merge", {FILE: source(v5=8)})
    project.run(*shlex.split(re.search(r"If it is not: patchctl (.*)", result.out)[1]))
    assert user.refresh() == {"low": "carried", "high": "carried", "other": "unchanged"}
    assert not list(project.folder.glob("*.merge"))
    user.finishes_with(v5=8, v7=1, v20=1)


def test_a_patch_is_carried_off_one_that_is_retired(user, project):
    """The lower patch still fits, but the release has its fix in another form."""
    fixed = check("python", code="from demo.values import *; assert v5 or v29")
    user.patch("a", {}, {"v5": 1}, fixed)
    user.patch("b", {"v5": 1}, {"v5": 1, "v7": 1})
    user.bump("1.1", v29=1)
    assert user.refresh() == {"a": "retired", "b": "carried"}
    user.finishes_with(v7=1, v29=1)


def test_bare_diffs_keep_their_place_and_retire_together(user, project):
    write_files(project.registry, {"demo+1.0.patch": diff({}, {"v5": 1})})
    user.patch("a", {"v5": 1}, {"v5": 1, "v8": 1}, after=["demo+1.0"])
    user.bump("1.1", v3=1)
    assert user.refresh() == {"demo+1.0": "carried", "a": "carried"}
    user.finishes_with(v3=1, v5=1, v8=1)

    user.bump("1.2", v3=1, v5=1)
    assert user.refresh() == {"demo+1.0": "unchanged", "demo+1.1": "retired", "a": "carried"}
    user.finishes_with(v3=1, v5=1, v8=1)
    removals = re.findall(r"patchctl retire (\S+) --remove", "\n".join(user.report.notes))
    assert len(removals) == 2
    for id in removals:
        assert patchctl.retire(id, remove=True, **user.where).ok and patchctl.apply(**user.where).ok


def test_an_older_bare_diff_does_not_stand_in_for_one_in_conflict(user, project):
    user.publish("0.9")
    diffs = {"demo+0.9.patch": diff({}, {"v20": 1}), "demo+1.0.patch": diff({}, {"v5": 1})}
    write_files(project.registry, diffs)
    user.bump("1.1", v5=7)
    assert user.refresh(ok=False) == {"demo+0.9": "left", "demo+1.0": "left"}
    assert sorted(snapshot(project.registry)) == sorted(diffs)


@pytest.mark.parametrize(("version", "offline"), [("1.1", True), ("1.1+rocm6", False)])
def test_only_the_installed_release_is_retired_if_no_other_can_speak(user, version, offline):
    project = user.project
    public = user.publish("1.1")
    write_files(project.registry, {"demo+1.0.patch": diff({}, {"v5": 1}, hashes=True)})
    user.bump(version, project.wheels, v5=1)
    assert user.refresh(offline=offline) == {"demo+1.0": "retired"}
    manifest = (project.registry / "demo+1.0/patch.toml").read_text()
    assert f'unaffected = "=={version}"' in manifest and "fixed-in" not in manifest
    user.finishes_with(offline, v5=1)
    if "+" in version:
        project.install_wheel(public)
        project.run("apply", code=1)


def test_resemblance_retires_nothing_offline(user, project):
    user.patch("a", {}, {"v5": 1})
    user.bump("1.1", v5=1)
    before = snapshot(project.registry)
    assert user.refresh(ok=False, offline=True) == {"a": "left"}
    assert snapshot(project.registry) == before


def test_it_fails_wherever_apply_would(user, project):
    holds = check("python", code="from demo.values import *; assert v1 + v20 < 2")
    user.patch("a", {}, {"v1": 1}, holds)
    user.patch("b", {}, {"v20": 1})
    project.patch("gone", replace("gone.py", "1", "2"), package="gone")
    user.bump("1.1")
    assert user.refresh(ok=False) == {"a": "left", "b": "carried", "gone": "left"}
    assert "AssertionError" in user.report.failures[0]
    assert all("patchctl " in each for each in user.report.failures)


def test_patches_for_other_environments_are_carried_apart(user):
    for value in (1, 2):
        user.patch(f"p{value}", {}, {"v1": value}, **{"when.env": {"KIND": str(value)}})
    user.bump("1.1")
    assert user.refresh() == {"p1": "carried", "p2": "carried"}
    user.project.run("apply", env={"KIND": "2"})
    assert user.project.read(FILE) == source(v1=2)


def test_a_false_fixed_in_is_left_for_a_person(user):
    user.patch("a", {}, {"v1": 1}, fixed_in="1.1")
    user.bump("2.0")
    assert user.refresh(ok=False) == {"a": "left"}
    assert "says it is not" in user.report.failures[0]


def test_the_update_bots_recipe_pushes_what_it_can_and_comments(user, project, tmp_path):
    (workflow,) = map(yaml.safe_load, blocks(read("upkeep.md", "Update bots"), "yaml"))
    *_, refresh, publish = (each.get("run") for each in workflow["jobs"]["patches"]["steps"])
    user.patch("fits", {}, {"v1": 1})
    user.patch("clashes", {}, {"v20": 1})
    user.bump("1.1", v20=7)
    runner = [
        f"export RUNNER_TEMP={tmp_path} PATH={os.path.dirname(sys.executable)}:$PATH",
        # This stands in for GitHub, and prints the comment.
        'gh() { [ "$1" = auth ] || for file; do :; done; cat "${file:-/dev/null}"; }',
    ]
    shell(
        project,
        "git init -q --bare ../remote; git init -q -b bump; git remote add origin ../remote",
        "git add patches; git -c user.name=a -c user.email=a@example.com commit -qm bump",
        "git push -qu origin bump",
    )
    for action in ("carried", "unchanged"):
        comment = shell(project, *runner, f"{refresh} || echo failed", publish)
        assert f"| {action} | fits |" in comment and "| left | clashes |" in comment
        assert comment.startswith("failed")
    pushed = shell(project, "git -C ../remote log --format= --name-only bump~..bump")
    assert pushed == "patches/fits/patch.toml\n"
