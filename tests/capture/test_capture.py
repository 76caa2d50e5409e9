"""`new` captures every change, or names it."""

import os
import re
import shutil

import pytest
from support.project import Project, replace, snapshot, write_files
from support.wheels import make_wheel

import patchctl
from patchctl.system.filesystem import HAS_EXECUTE_BIT

CORE = "demo/core.py"


def files_of(project):
    return {
        name: each
        for name, each in project.snapshot().items()
        if "dist-info" not in name and not name.startswith(".patchctl")
    }


def assert_round_trip(project, original, *arguments):
    """The patch that `new` makes gives the edited files, and its revert the original ones."""
    edited = files_of(project)
    result = project.run("new", "mine", *(arguments or ("--package", "demo")))
    project.run("revert", "--all")
    assert files_of(project) == original
    project.run("apply")
    assert files_of(project) == edited
    return result


def test_top_level_modules_that_the_edits_import_are_captured(demo):
    original = files_of(demo)
    demo.run("edit", "demo")
    added = {
        "tools/__init__.py": "import os, a_helper as h\n",
        "a_helper.py": "",
        "tools/$x.swf": "",
    }
    write_files(demo.site, {CORE: "from tools import h\n", **added})
    assert "warning" not in assert_round_trip(demo, original).text


@pytest.mark.parametrize("source", ["edit", "wheel"])
def test_modes_are_captured(project, index, source):
    files = {CORE: "X = 1\n", "demo/on.sh": "", "demo/off.sh": "off\n"}
    shutil.copy(project.install(files=files, executable=["demo/off.sh"]), index)
    original = files_of(project)
    if source == "edit":
        project.run("edit", "demo")
    write_files(project.site, {CORE: "X = 2\n"})
    for name, mode in ((CORE, 0o755), ("demo/on.sh", 0o755), ("demo/off.sh", 0o644)):
        (project.site / name).chmod(mode)
    if source == "edit":
        project.run("edit", "demo")
    assert_round_trip(project, original)


def test_a_mode_alone_on_a_patched_file_is_captured(demo):
    original = files_of(demo)
    demo.patch("mine", replace(CORE, "10", "20"))
    demo.run("apply")
    (demo.site / CORE).chmod(0o755)
    assert_round_trip(demo, original, "--update")


def test_a_file_with_no_hash_is_captured_after_edit_and_named_without(demo):
    record = demo.site / "demo-1.0.dist-info/RECORD"
    record.write_text(re.sub(r"(demo/data.txt),.*", r"\1,,", record.read_text()))
    original = files_of(demo)
    said = demo.run("new", "mine", "--package", "demo", code=1).err
    assert "demo/data.txt" in said and ("modes were not compared" in said) == HAS_EXECUTE_BIT
    demo.run("edit", "demo")
    write_files(demo.site, {"demo/data.txt": "1\n"})
    assert_round_trip(demo, original)


def test_what_is_not_captured_is_named(project):
    data = {f"demo-1.0.data/data/lib/{name}": "x" for name in ("edited", "gone", "same")}
    project.install(files={CORE: "X = 1\n", **data})
    project.run("edit", "demo")
    inside = ["stray.py", "hook.pth", "demo/table.bak", "demo/old.pyc", "demo-1.0.dist-info/extra"]
    quiet = ["demo/.core.py.swp", "demo/core.py~", "egg/__init__.py"]
    write_files(project.site, dict.fromkeys([*inside, *quiet], ""))
    write_files(project.site, {CORE: "import egg\n", "e-1.egg-info/top_level.txt": "egg\n"})
    write_files(project.venv / "lib", {"edited": "y"})
    (project.venv / "lib/gone").unlink()
    (project.site / "demo/empty").mkdir()
    os.mkfifo(project.site / "demo/pipe")

    said = project.run("new", "mine", "--package", "demo", "-q").text
    named = {line.strip() for line in said.splitlines() if line.startswith(" ")}
    outside = [str(project.venv / "lib" / name) for name in ("edited", "gone")]
    assert named == {*inside, *outside, "demo/empty", "demo/pipe"}
    assert (project.registry / "mine/fix.diff").read_text().count("diff --git") == 1


@pytest.mark.parametrize("source", ["edit", "wheel"])
def test_files_under_the_prefix_are_captured_for_any_environment(project, index, tmp_path, source):
    files = {f"demo-1.0.data/data/share/demo/{name}": "x\n" for name in ("edited", "gone")}
    files["demo-1.0.data/scripts/tool"] = "#!python\nprint('old')\n"
    wheel = make_wheel(index, "demo", "1.0", {CORE: "", **files})
    project.install_wheel(wheel, "--cache-dir", tmp_path / "uv", "--link-mode=copy")
    if source == "edit":
        os.link(project.venv / "share/demo/edited", tmp_path / "cached")
        project.run("edit", "demo")
        wheel = shutil.move(wheel, tmp_path)
    write_files(project.venv / "share/demo", {"edited": "y\n", "new": "z\n"})
    (project.venv / "share/demo/gone").unlink()
    tool = project.venv / "bin/tool"
    tool.write_text(tool.read_text().replace("old", "new"))
    assert "warning" not in project.run("new", "mine", "--package", "demo").text
    assert source == "wheel" or (tmp_path / "cached").read_text() == "x\n"

    fresh = Project(tmp_path / "fresh")
    fresh.install_wheel(wheel)
    fresh.run("apply", "--registry", project.registry)
    assert snapshot(fresh.venv / "share") == snapshot(project.venv / "share")
    assert (fresh.venv / "bin/tool").read_text() == f"#!{fresh.python}\nprint('new')\n"


def test_each_diff_becomes_a_step_in_order(demo):
    def diff(old, new):
        return f"--- a/demo/data.txt\n+++ b/demo/data.txt\n@@ -1,2 +1,2 @@\n-{old}\n+{new}\n two\n"

    write_files(demo.folder, {"z": diff("one", "uno"), "a": diff("uno", "eins")})
    demo.run("new", "both", "--package", "demo", "--diff", "z", "--diff", "absent", code=2)
    assert not demo.registry.exists()
    demo.run("new", "both", "--package", "demo", "--diff", "z", "--diff", "a")
    options = {"package": "demo", "python": demo.python, "registry": demo.folder / "api"}
    assert patchctl.new("both", diff=[demo.folder / "z", demo.folder / "a"], **options).ok
    assert snapshot(demo.folder / "api") == snapshot(demo.registry)
    shutil.rmtree(demo.folder / "api")
    assert patchctl.new("one", diff=demo.folder / "z", **options).ok
    demo.run("apply")
    assert demo.read("demo/data.txt") == "eins\ntwo\n"
