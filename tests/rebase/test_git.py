"""Ranges and pull requests, and that git's settings change nothing."""

import subprocess

import pytest
from support.project import write_files

from patchctl.authoring.rebase.git import opened
from patchctl.authoring.rebase.three_way import merged
from patchctl.diffs.mail import as_comment
from patchctl.diffs.parse import parse_diff
from patchctl.engine.options import Options
from patchctl.errors import UsageError

PULL = "refs/pull/7/head"


class History:
    """`main` has moved on since the pull request, whose commits add `one` and `two`."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-qb", "main")
        self.git("config", "uploadpack.allowFilter", "true")
        self.start = self.add("root")
        self.add("later")
        self.request(self.start)

    def git(self, *words):
        settings = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        command = ["git", "-C", self.folder, *settings, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def add(self, name):
        write_files(self.folder, {name: f"{name}\n"})
        self.git("add", "-A")
        self.git("commit", "-qm", f"Add {name}")
        return self.git("rev-parse", "HEAD")

    def request(self, start):
        self.git("checkout", "-q", "--detach", start)
        self.add("one")
        self.git("update-ref", PULL, self.add("two"))
        self.git("checkout", "-q", "main")

    def merge(self, into, other, message="Merge"):
        self.git("checkout", "-q", "--detach", into)
        self.git("merge", "--no-ff", "-m", message, other)
        self.git("update-ref", into, "HEAD")
        self.git("checkout", "-q", "main")

    def aim_at_maintenance(self):
        self.git("checkout", "-qb", "stable", self.start)
        self.request(self.add("backport"))

    def change(self, revision, location=None):
        with opened(str(location or self.folder.as_uri()), Options()) as repository:
            return repository.commit(revision)

    def files(self, revision, location=None):
        sections = parse_diff(self.change(revision, location)[1])
        return sorted(each.new_path.rpartition("/")[2] for each in sections)


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "upstream")


@pytest.mark.parametrize("revision", [f"main..{PULL}", f"main...{PULL}", "pull/7/head"])
def test_a_range_is_one_change_with_every_message(history, revision):
    name, data = history.change(revision)
    assert name == f"{history.start[:12]}..{history.git('rev-parse', PULL)[:12]}"
    assert data.decode().endswith(history.git("diff", "--full-index", f"main...{PULL}") + "\n")
    comment = as_comment(data, parse_diff(data))
    assert comment.index(b"Add one") < comment.index(b"Add two") and b"later" not in comment


@pytest.mark.parametrize("fate", ["updated", "merged", "updated merged", "squashed", "rebased"])
def test_a_request_is_whole_whatever_became_of_it(history, fate):
    if "updated" in fate:
        history.merge(PULL, "main")
    if "merged" in fate:
        history.merge("refs/heads/main", PULL)
    if fate == "squashed":
        history.git("merge", "--squash", PULL)
    if fate == "rebased":
        history.git("cherry-pick", f"main..{PULL}")
    history.add("last")
    assert history.files(PULL) == history.files(PULL, history.folder) == ["one", "two"]


def test_gitlab_has_its_own_refs(history):
    history.git("update-ref", "refs/merge-requests/3/head", PULL)
    assert history.files("merge-requests/3/head") == ["one", "two"]


@pytest.mark.parametrize("proof", ["trial", "merge"])
def test_a_request_for_another_branch_needs_a_merge_that_shows_it(history, proof):
    history.aim_at_maintenance()
    with pytest.raises(UsageError, match="does not show where"):
        history.change(PULL)
    if proof == "trial":
        history.git("update-ref", "refs/pull/7/merge", "stable")
        history.merge("refs/pull/7/merge", PULL)
        assert history.files("pull/7/merge") == ["one", "two"]
    else:
        history.merge("refs/heads/stable", PULL, "Merge pull request #7")
    assert history.files(PULL) == ["one", "two"]


@pytest.mark.parametrize("branch", ["main", "stable"])
def test_a_fast_forwarded_request_is_refused(history, branch):
    history.aim_at_maintenance()
    history.git("update-ref", f"refs/heads/{branch}", PULL)
    history.git("reset", "--hard")
    if branch == "stable":
        history.merge("refs/heads/main", "stable")
    with pytest.raises(UsageError) as caught:
        history.change(PULL)
    assert "A..B" in caught.value.hint


def test_a_clone_that_is_behind_does_not_add_commits(history, tmp_path):
    history.git("clone", "-q", ".", tmp_path / "clone")
    history.request(history.add("unseen"))
    history.git("-C", tmp_path / "clone", "fetch", "origin", f"{PULL}:{PULL}")
    with pytest.raises(UsageError, match="does not show where"):
        history.change(PULL, tmp_path / "clone")


def test_a_checkout_partway_through_the_request_is_not_its_start(history):
    history.git("checkout", "-qb", "review", f"{PULL}^")
    with pytest.raises(UsageError, match="does not show where"):
        history.change(PULL, history.folder)


def test_settings_change_nothing_but_still_reach_the_repository(history, tmp_path, monkeypatch):
    history.git("mv", "root", "räumlich")
    history.add("moved")
    sides = [b"a\nb\n", b"a\nc\n", b"a\nd\n"]
    before = history.change("main"), history.change(PULL), merged(*sides)
    history.git("clone", "-q", "--mirror", ".", tmp_path / "bare")
    write_files(tmp_path, {"attributes": "* -diff\n", "order": "two\n"})
    settings = f"""\
        safe.bareRepository=explicit clone.defaultRemoteName=up diff.renames=false
        diff.renameLimit=1 diff.noprefix=true diff.external=false diff.orderFile={tmp_path}/order
        merge.conflictStyle=diff3 log.showSignature=true i18n.logOutputEncoding=UTF-16
        color.ui=always core.quotePath=false core.abbrev=5 core.autocrlf=true
        core.bigFileThreshold=1 core.attributesFile={tmp_path}/attributes
        url.{history.folder.as_uri()}.insteadOf=short:name"""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
    for setting in settings.split():
        history.git("config", "--global", *setting.split("="))
    history.git("config", "core.quotePath", "false")
    write_files(history.folder, {".git/info/attributes": "* -diff\n"})
    monkeypatch.setenv("GIT_DIFF_OPTS", "-u0")
    for place in ("short:name", history.folder, tmp_path / "bare"):
        after = history.change("main", place), history.change(PULL, place), merged(*sides)
        assert after == before


def test_tags_name_releases(history):
    later = history.git("rev-parse", "main")
    for tag in ("1.0", "v1.1", "rel_1_2_2", "release-1.3", "My_Demo-1.4rc1", "other-1.5", "1.x"):
        history.git("tag", tag, history.start)
    history.git("tag", "-am", "Release", "my-demo-1.0", later)
    history.git("tag", "9.0", "main^{tree}")
    with opened(str(history.folder), Options()) as repository:
        older = dict.fromkeys(("1.1", "1.2.2", "1.3", "1.4rc1"), history.start)
        assert repository.release_tags("my.demo") == {"1.0": later, **older}
        assert repository.is_ancestor(history.start, later)
        assert not repository.is_ancestor(later, history.start)
