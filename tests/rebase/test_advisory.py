"""`new --advisory`, against a loopback OSV and a repository with two branches."""

import json
import shutil
import subprocess

import pytest
import tomli
import yaml
from packaging.version import Version
from support.project import write_files
from support.wheels import make_wheel, real_wheel

from patchctl.authoring.advisories.record import Advisory
from patchctl.registry.checks.pytest import Pytest

URL = "https://git.example.com/team/demo"
CVE, GHSA, PYSEC = "CVE-2030-1234", "GHSA-abcd-efgh-2345", "PYSEC-2030-7"
CORE = "demo/core.py"
ONE = "def clean(text):\n    return text.replace('<', '')\n"
TWO = "def clean(text):\n    return ''.join(c for c in text if c not in '<')\n"
TEST = "from demo.core import clean\n\n\ndef test_clean():\n    assert clean('a>') == 'a'\n"


class Upstream:
    """1.2 and 2.1 have the fix, each in its own form and in the release's last commit."""

    def __init__(self, folder, index):
        self.folder, self.index, self.files = folder, index, {}
        folder.mkdir()
        self.git("init", "-qb", "main")
        self.bug = self.release("1.0", ONE)
        self.release("1.1", ONE)
        self.git("checkout", "-qb", "stable")
        self.old_fix = self.release("1.2", ONE.replace("'')", "'').replace('>', '')"), TEST)
        self.git("checkout", "-q", "main")
        self.release("2.0", TWO)
        self.new_fix = self.release("2.1", TWO.replace("'<'", "'<>'"), TEST)
        self.bump = self.release("2.2", TWO.replace("'<'", "'<>'"), TEST)

    def git(self, *words):
        settings = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        command = ["git", "-C", self.folder, *settings, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files):
        write_files(self.folder, files)
        self.git("add", "-A")
        self.git("commit", "-qm", "Merge commit from fork\n\nAcked-by: t\n* Strip both brackets")
        return self.git("rev-parse", "HEAD")

    def release(self, version, core, test=None):
        files = self.files[version] = {
            "demo/__init__.py": f"__version__ = '{version}'\n",
            CORE: core,
        }
        make_wheel(self.index, "demo", version, files, urls=[f"Issues, {URL}/issues"])
        commit = self.commit(files | ({"tests/test_core.py": test} if test else {}))
        self.git("tag", f"v{version}")
        return commit

    def install(self, project, version):
        project.install_wheel(self.index / f"demo-{version}-py3-none-any.whl")

    def record(self, *commits, url=URL, fixed=("1.2", "2.1")):
        events = [{"introduced": "2.0"}, {"fixed": fixed[1]}, {"introduced": "0"}]
        ranges = [{"type": "ECOSYSTEM", "events": [*events, {"fixed": fixed[0]}]}]
        links = [f"{url}/commit/{each}" for each in commits]
        return {
            "id": GHSA,
            "aliases": [CVE, PYSEC],
            "affected": [{"package": {"ecosystem": "PyPI", "name": "Demo"}, "ranges": ranges}],
            "references": [{"type": "WEB", "url": each} for each in [f"{URL}/news", *links]],
        }

    @property
    def whole_record(self):
        return self.record(self.new_fix, self.bug, self.old_fix)


@pytest.fixture
def upstream(tmp_path, index, server, monkeypatch):
    made = Upstream(tmp_path / "upstream", index)
    # git reaches the folder under its public name, and can reach nothing else.
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{made.folder.as_uri()}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", URL)
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    monkeypatch.setenv("PATCHCTL_OSV_URL", server.url(""))
    return made


def new(project, record, *words, code=0):
    (project.folder / "record.json").write_text(json.dumps(record))
    result = project.run("new", "fix", "--advisory", "record.json", "--no-test", *words, code=code)
    assert (project.registry / "fix").exists() == (code == 0)
    return result


def manifest(project):
    return tomli.loads((project.registry / "fix/patch.toml").read_text())


def cleaned(project):
    project.run("apply")
    return project.evaluate("import demo.core; print(demo.__version__, demo.core.clean('<a>'))")


def test_a_cve_becomes_a_proved_patch(project, upstream, server):
    upstream.install(project, "1.0")
    for download in Pytest.downloads:
        shutil.copy(real_wheel(download.origin), upstream.index)
    # As OSV has it, the CVE's own record names no package, and gives a release's tag as the fix.
    tagged = {"type": "GIT", "repo": URL, "events": [{"introduced": "0"}, {"fixed": upstream.bump}]}
    cve = {"id": CVE, "aliases": [GHSA, PYSEC], "affected": [{"ranges": [tagged]}]}
    server.files[CVE] = json.dumps(cve).encode()
    server.files[GHSA] = json.dumps(upstream.whole_record).encode()

    result = project.run("new", "fix", "--advisory", CVE.lower())
    assert f"took {upstream.old_fix[:12]} from {URL}" in result.out
    assert "warning" not in result.text
    written = manifest(project)
    assert [each["kind"] for each in written.pop("steps") + written.pop("checks")] == [
        "diff",
        "pytest",
    ]
    assert written == {
        "schema": 1,
        "package": "demo",
        "versions": "==1.0",
        "unaffected": "==1.2",
        "fixed-in": "2.1",
        "fixes": [CVE, GHSA, PYSEC],
        "summary": "Strip both brackets",
        "upstream": f"{URL}/commit/{upstream.old_fix}",
    }
    assert cleaned(project) == "1.0 a"
    upstream.install(project, "2.0")
    assert project.states() == {"fix": "uncovered"}


def test_the_fix_comes_from_the_nearest_branch(project, upstream, server):
    upstream.install(project, "2.0")
    message = f"Vulnerability not found, but the following aliases were: BIT-x-1 {GHSA}"
    server.refusals[f"/v1/vulns/{CVE}"] = json.dumps({"code": 5, "message": message}).encode()
    server.files[GHSA] = json.dumps(upstream.whole_record | {"summary": "XSS in clean"}).encode()
    result = project.run("new", "fix", "--advisory", CVE, "--no-test", "--fixes", "ACME-1")
    assert f"took {upstream.new_fix[:12]} from" in result.out
    assert [path for path, _ in server.requests] == [f"/v1/vulns/{CVE}", f"/v1/vulns/{GHSA}"]
    assert manifest(project)["fixes"] == [GHSA, CVE, PYSEC, "ACME-1"]
    assert manifest(project)["summary"] == "XSS in clean"
    assert cleaned(project) == "2.0 a"


def test_only_what_was_seen_is_written(project, upstream):
    upstream.install(project, "1.0")
    result = new(project, upstream.record(upstream.old_fix, fixed=("1.1", "2.1")))
    assert manifest(project)["unaffected"] == "==1.2" and "fixed-in" not in manifest(project)
    assert "1.1 (needed), 2.1 (conflict), 2.2 (conflict)" in result.text
    assert f"no check shows that fix fixes {GHSA}" in result.text


def test_a_yaml_record_needs_no_network(project, upstream, server):
    upstream.install(project, "1.1")
    record = upstream.record(fixed=("1.10", "2.1"))
    events = [{"introduced": "0"}, {"fixed": upstream.old_fix}]
    record["affected"][0]["ranges"].append({"type": "GIT", "repo": URL, "events": events})
    text = yaml.safe_dump(record).replace("'1.10'", "1.10").replace("\n", "\r\n")
    (project.folder / f"{PYSEC}.yaml").write_bytes(text.encode("utf-8-sig"))
    words = ["--repo", upstream.folder, "--no-test", "--offline"]
    result = project.run("new", "fix", "--advisory", f"{PYSEC}.yaml", *words)
    assert "patchctl retire fix" in result.out and not server.requests
    assert cleaned(project) == "1.1 a"


def test_a_record_without_a_fix_for_the_release_lists_its_links(project, upstream):
    upstream.install(project, "1.2")
    error = new(project, upstream.whole_record, code=1).err
    assert "demo 1.2 is not affected" in error and f"{URL}/news" in error
    upstream.install(project, "1.0")
    error = new(project, upstream.record(), code=1).err
    assert "names no commit" in error and f"{URL}/news" in error
    new(project, upstream.record(), "--repo", URL, "--commit", "stable")
    assert cleaned(project) == "1.0 a"


@pytest.mark.parametrize("url", [f"{URL}-fork", URL[:-1], f"{URL}/../../other/demo"])
def test_a_repository_that_the_package_does_not_name_needs_the_users_word(project, upstream, url):
    upstream.install(project, "1.0")
    record = upstream.record(upstream.old_fix, url=url)
    error = new(project, record, code=2).err
    assert url in error and "--repo" in error
    new(project, record, "--repo", URL, "--offline", code=2)
    if url.endswith("fork"):
        new(project, record, "--repo", URL)


def test_commits_that_are_not_the_fix_make_no_patch(project, upstream):
    upstream.install(project, "1.0")
    upstream.git("checkout", "-q", "--detach", "v1.0")
    forked = upstream.commit({CORE: "raise SystemExit\n"})
    upstream.git("update-ref", "refs/pull/1/head", forked)
    upstream.git("checkout", "-q", "main")
    for commit in (forked, upstream.bug, "0" * 40):
        assert "does not show which commit" in new(project, upstream.record(commit), code=1).err
    error = new(project, upstream.record(upstream.bump), code=1).err
    assert "nothing is left" in error and f"{URL}/news" in error


def test_a_fix_in_two_releases_is_taken_whole(project, upstream):
    upstream.install(project, "2.0")
    second = upstream.commit({"demo/tls.py": 'VERSION = "1.2"\n'})
    upstream.git("tag", "v2.3")
    record = upstream.record(upstream.new_fix, second)
    record["affected"] += upstream.record(fixed=("1.2", "2.3"))["affected"]
    new(project, record, "--offline", "--repo", upstream.folder)
    assert cleaned(project) == "2.0 a" and "1.2" in project.read("demo/tls.py")


def test_an_unknown_commit_is_ignored_only_if_a_fixed_release_lacks_it(project, upstream):
    upstream.install(project, "1.0")
    record = upstream.record(upstream.old_fix, "0" * 40, fixed=("1.3", "2.1"))
    assert "does not show which commit" in new(project, record, code=1).err
    new(project, upstream.record(upstream.old_fix, "0" * 40))


def test_a_merge_and_its_commit_are_one_change(project, upstream):
    upstream.install(project, "1.0")
    upstream.git("checkout", "-qb", "request", "v1.1")
    inner = upstream.commit({CORE: upstream.files["1.2"][CORE]})
    upstream.git("checkout", "-qb", "merged", "v1.1")
    upstream.git("merge", "--no-ff", "-qm", "Merge pull request #1", "request")
    merge = upstream.git("rev-parse", "HEAD")
    assert f"took {merge[:12]} from" in new(project, upstream.record(inner, merge)).out


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.json", "<html>", "r.json is not an OSV record"),
        ("r.yaml", "a: [", "r.yaml is not an OSV record"),
        ("r.json", "[]", "not one object"),
        ("r.json", '{"id": "A-1", "affected": {"a": 1}}', "`affected` has the wrong type"),
        ("r.json", '{"id": "A-1", "withdrawn": "2030-01-01T00:00:00Z"}', "was withdrawn"),
        ("r.json", '{"id": "A-1"}', "names no Python package"),
        ("absent.json", None, "neither an advisory's id nor a file"),
        (CVE, None, f"has no record {CVE}"),
    ],
)
def test_a_bad_record_is_named(project, server, monkeypatch, name, text, cause):
    monkeypatch.setenv("PATCHCTL_OSV_URL", server.url(""))
    if text:
        (project.folder / name).write_text(text)
    assert cause in project.run("new", "fix", "--advisory", name, code=2).err


def test_fixes_and_summary_without_a_record(project, upstream):
    upstream.install(project, "1.1")
    words = ["--package", "demo", "--repo", URL, "--commit", upstream.old_fix, "--no-test"]
    assert "--fixes" in project.run("new", "fix", *words, "--fixes", "no id", code=2).err
    project.run("new", "fix", *words, "--fixes", GHSA.upper(), "--fixes", CVE)
    assert manifest(project)["fixes"] == [GHSA, CVE]
    assert manifest(project)["summary"] == "Strip both brackets"


@pytest.mark.parametrize(
    ("events", "affected"),
    [
        ("introduced=0", "0.1a1 1.0 1.5 2.0 3.0"),
        ("introduced=2.0 fixed=3.0 introduced=0 fixed=1.5", "0.1a1 1.0 2.0"),
        ("introduced=1.0 last_affected=2.0", "1.0 1.5 2.0"),
        ("introduced=2.0 fixed=2.0 introduced=1.5", "1.5 2.0 3.0"),
        ("introduced=1.0 limit=2.0", "1.0 1.5"),
        ("introduced=2.0 limit=*", "2.0 3.0"),
    ],
)
def test_ranges_are_read_as_the_schema_says(events, affected):
    listed = [dict([each.split("=")]) for each in events.split()]
    entry = {"package": {"ecosystem": "PyPI", "name": "demo"}, "versions": ["0.0.1"]}
    advisory = Advisory()
    advisory.add({"id": CVE, "affected": [entry | {"ranges": [{"events": listed}]}]})
    versions = ["0.0.1", "0.1a1", "1.0", "1.5", "2.0", "3.0"]
    held = [each for each in versions if advisory.affects("demo", Version(each))]
    assert held == ["0.0.1", *affected.split()]
