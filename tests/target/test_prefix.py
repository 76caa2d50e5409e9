"""A distribution's own files outside site-packages."""

import pytest
from support.project import check, replace, snapshot, step, write_files

from patchctl.system.layout import PROGRAM_SUFFIX

MENU, SCRIPT = "share/demo/menu.yml", "bin/demo-tool"
FILES = {
    "demo/__init__.py": "",
    f"demo-1.0.data/data/{MENU}": "minutes: 2\n",
    "demo-1.0.data/scripts/demo-tool": "#!/bin/sh\necho old\n",
    "demo-1.0.data/scripts/demo-py": "#!python\nprint('old')\n",
}
DIFF = "--- a/demo/menu.yml\n+++ b/demo/menu.yml\n@@ -1 +1 @@\n-minutes: 2\n+minutes: 3\n"
PARTS = [
    step("diff", source="d", paths={"demo": "{prefix}/share/demo"}),
    replace(f"{{prefix}}/{SCRIPT}", "old", "new"),
    step("copy", source="d", to="{prefix}/etc/demo/new.conf"),
    check("files", glob="{prefix}/etc/demo/*.conf", count=1),
]


def assert_patched(project):
    assert (project.venv / MENU).read_text() == "minutes: 3\n"
    assert "echo new" in project.python.with_name("demo-tool").read_text()
    project.assert_record_is_true()
    project.run_without_registry("check", "--deep")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_they_are_patched_reverted_and_uninstalled(project, installer):
    project.install(files=FILES, installer=installer)
    before = snapshot(project.venv)
    project.patch("a", *PARTS, files={"d": DIFF})
    project.run("apply")
    assert_patched(project)
    project.run("revert", "--all")
    assert snapshot(project.venv) == before
    project.run("apply")
    (project.venv / MENU).write_text("mine")
    assert project.run("check", "--json", code=1).states == {"a": "drifted"}
    project.uv("uninstall", "demo")
    assert not (project.venv / "etc/demo/new.conf").exists()


def test_a_bare_diff_finds_them_and_a_glob_does_not_stray_there(project):
    project.install(files=FILES | {"demo/a.yml": "minutes: 2\n"})
    write_files(project.registry, {"demo+1.0.patch": DIFF.replace("/demo/", "/share/demo/")})
    project.patch("a", replace("**/*.yml", "2", "4"))
    project.run("apply")
    assert (project.venv / MENU).read_text() == "minutes: 3\n"


def test_a_patched_wheel_has_them(project):
    wheel = project.install(files=FILES)
    project.patch("a", *PARTS, files={"d": DIFF})
    project.run("wheel", wheel, "-o", "out")
    project.install_wheel(next(project.folder.glob("out/*.whl")), installer="pip")
    assert_patched(project)
    project.run("revert", "--all")
    assert (project.venv / MENU).read_text() == "minutes: 2\n"
    project.patch("a", replace("{prefix}/bin/demo-py", "old", "new"))
    assert "rewrite the first line" in project.run("wheel", wheel, "-o", "out", code=1).err


@pytest.mark.parametrize(
    "path", ["bin/activate", f"bin/python{PROGRAM_SUFFIX}", "pyvenv.cfg", "lib/new.py"]
)
def test_the_rest_of_the_prefix_is_not_the_distributions(project, path):
    project.install(files=FILES)
    before = snapshot(project.venv)
    project.patch("a", step("copy", source="x", to=f"{{prefix}}/{path}"), files={"x": "x = 1"})
    assert "is not one of demo's files" in project.run("apply", code=1).err
    assert snapshot(project.venv) == before


def test_a_change_to_an_installed_scripts_source_is_never_left_out(project):
    project.install(files=FILES)
    script = "--- a/scripts/demo-tool\n+++ b/scripts/demo-tool\n@@ -2 +2 @@\n-echo old\n+echo new\n"
    diff = DIFF.replace("/demo/", "/share/demo/") + script
    project.diff_patch("a", diff)
    assert "installed as {prefix}/bin/demo-tool" in project.run("apply", code=1).err
    project.diff_patch("a", diff, paths={"scripts": "{prefix}/bin"})
    project.run("apply")
    assert "echo new" in project.python.with_name("demo-tool").read_text()
