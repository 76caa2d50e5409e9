"""One registry, as git checks it out on each system."""

import pytest
from support.project import check, step, write_files

import patchctl
from patchctl.files.fingerprint import digest_of
from patchctl.files.node import Node
from patchctl.files.payloads import digest_with_lf
from patchctl.projects.installed import RegistryFolder
from patchctl.registry.load import Registry
from patchctl.system.filesystem import HAS_EXECUTE_BIT

DIFF = "--- a/demo/core.py\n+++ b/demo/core.py\n@@ -1,2 +1,2 @@\n-LIMIT = 10\n+LIMIT = 20\n \n"


@pytest.fixture
def team(demo):
    pinned = step("diff", source="fix.diff", sha256=digest_of([DIFF.encode()]))
    files = {"fix.diff": DIFF, "check.py": "import demo.core\n"}
    demo.patch("diff", pinned, check("python", source="check.py"), files=files)
    demo.patch("copy", step("copy", source="run.sh", to="demo/run.sh"), files={"run.sh": "a\nb\n"})
    (demo.registry / "copy/run.sh").chmod(0o755)
    demo.options = {"site": demo.site, "registry": demo.registry}
    return demo


def as_on_windows(project):
    for path in project.registry.glob("*/*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        path.chmod(0o644)


def column(report, name):
    return {patch.id: getattr(patch, name) for patch in report.patches}


def test_revisions_are_the_same_everywhere_and_a_copy_is_exact(team):
    revisions = {"copy": "77fda2a3838510d5", "diff": "ce6f187d619487c1"}
    assert column(patchctl.apply(**team.options), "revision") == revisions
    as_on_windows(team)
    assert column(patchctl.check(**team.options), "state") == {
        "copy": "outdated",
        "diff": "applied",
    }
    assert column(patchctl.apply(**team.options), "revision") == revisions
    assert team.read("demo/run.sh") == "a\r\nb\r\n"
    assert patchctl.revert(all=True, site=team.site).ok
    assert column(patchctl.apply(**team.options), "revision") == revisions
    assert "LIMIT = 20\n" in team.read("demo/core.py")


@pytest.mark.skipif(not HAS_EXECUTE_BIT, reason="needs an execute bit")
def test_a_copy_that_gains_an_execute_bit_is_outdated(team):
    (team.registry / "copy/run.sh").chmod(0o644)
    assert patchctl.apply(**team.options).ok
    (team.registry / "copy/run.sh").chmod(0o755)
    assert column(patchctl.check(**team.options), "state")["copy"] == "outdated"


def test_what_was_applied_under_its_exact_revision_stays_applied(team, monkeypatch):
    as_on_windows(team)
    patches = Registry([RegistryFolder(team.registry.as_posix())]).patches.values()
    exact = {patch.id: patch.exact_revision for patch in patches}
    with monkeypatch.context() as as_released:
        as_released.setattr("patchctl.registry.patch.digest_with_lf", lambda node: node.fingerprint)
        assert column(patchctl.apply(**team.options), "revision") == exact
    (team.site / ".patchctl-receipt").unlink()
    report = patchctl.apply(**team.options)
    assert not report.changed and column(report, "revision") == exact
    assert patchctl.revert(["copy"], site=team.site).ok
    assert patchctl.check(["diff"], **team.options).ok


@pytest.mark.parametrize("data", [b"a\r\n\0", b"a\r\nb\n", b"a\r\nb\r", b"a\rb\r\n", b"a\n", b""])
def test_only_text_with_crlf_throughout_counts_as_converted(data):
    assert digest_with_lf(Node.file(data)) == digest_of([data])


def test_a_line_end_may_lie_across_two_chunks():
    node = Node(lambda: [b"a\r", b"\nb\r\n"], 6, 0o644)
    assert digest_with_lf(node) == digest_of([b"a\nb\n"])


def test_folders_of_another_system_load_and_are_never_written(demo, tmp_path):
    foreign = "C:/tools/pool" if HAS_EXECUTE_BIT else "/opt/pool"
    write_files(tmp_path, {"empty.zip": b"PK\5\6" + bytes(18)})
    url, digest = (tmp_path / "empty.zip").as_uri(), digest_of([b"PK\5\6" + bytes(18)])
    demo.patch("a", step("archive", url=url, sha256=digest, to=foreign), purge=f"{foreign}/cache")
    (status,) = patchctl.apply(site=demo.site, registry=demo.registry).patches
    assert status.state == "conflict" and "another operating system" in status.detail
