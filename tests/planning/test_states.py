"""What `check` says once something else has touched the environment."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.project import check, replace, step

CORE = "demo/core.py"
LIMIT = replace(CORE, "LIMIT = 10", "LIMIT = 20")
DIFF = """\
--- a/demo/core.py
+++ b/demo/core.py
@@ -7,3 +7,4 @@
 
 def greet(name):
     return "hello " + name
+GREETING = greet("you")
"""  # noqa: W293


@pytest.fixture
def applied(demo):
    demo.patch("a", LIMIT, step("copy", from_=CORE, to="demo/copy.py"))
    demo.run("apply")
    return demo


def assert_check_fails(project, state):
    assert project.run("check", "--json", code=1).states == {"a": state}
    assert project.run_without_registry("check", "--json", code=1).states["a"] != "applied"


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_reinstall_or_an_upgrade_fails_the_check(applied, installer, version):
    applied.install("demo", version, applied.files, installer=installer)
    assert_check_fails(applied, "pending")
    assert "which removed the patch" in applied.run("check", code=1).err
    applied.run("apply")
    applied.run_without_registry("check")


def test_installing_over_it_fails_the_check_and_apply_mends_it(applied):
    applied.install_wheel(applied.wheel, installer="pip")
    applied.run("apply")
    applied.pip("install", "--no-index", "--ignore-installed", applied.wheel)
    assert_check_fails(applied, "pending")
    applied.run("apply")
    applied.assert_record_is_true()
    applied.run("revert", "--all")
    assert not (applied.site / "demo/copy.py").exists()
    applied.assert_record_is_true()


def test_a_version_in_no_range_is_uncovered(applied):
    applied.install("demo", "2.0", applied.files)
    assert_check_fails(applied, "uncovered")
    assert "patchctl survey demo==2.0" in applied.run("apply", code=1).err


def test_an_uninstall_is_missing_unless_the_patch_is_optional(applied):
    applied.uv("uninstall", "demo")
    assert_check_fails(applied, "missing")
    applied.patch("a", LIMIT, optional=True)
    assert applied.run("apply", "--json").states == {"a": "not-needed"}
    applied.run_without_registry("check")
    applied.install_wheel(applied.wheel)
    assert_check_fails(applied, "pending")


def test_with_no_registry_a_patch_that_is_still_not_needed_passes(demo):
    demo.patch("a", LIMIT, versions="<1", fixed_in="1.0")
    demo.run("apply")
    demo.install("demo", "1.5", demo.files)
    demo.run_without_registry("check")
    demo.install("demo", "0.9", demo.files)
    assert_check_fails(demo, "pending")


def test_with_neither_a_registry_nor_an_apply_check_exits_2(applied):
    applied.run("revert", "--all")
    assert "nothing to check" in applied.run_without_registry("check", code=2).err


@pytest.mark.parametrize("command", [["apply"], ["revert", "--all"], ["revert", "a"]])
def test_a_hand_edit_is_drifted_and_is_never_lost(applied, command):
    edited = applied.read(CORE) + "MINE = True\n"
    (applied.site / CORE).write_text(edited)
    assert_check_fails(applied, "drifted")
    applied.run(*command, code=1)
    assert applied.read(CORE) == edited

    said = applied.run(*command, "--force", "--quiet").out
    assert Path(re.search(r"saved your edit of .* as (.*)", said)[1]).read_text() == edited
    assert "MINE" not in applied.read(CORE)
    applied.assert_record_is_true()


def test_an_edit_made_before_the_patch_comes_back_on_revert(demo):
    (demo.site / CORE).write_text(demo.read(CORE) + "MINE = True\n")
    before = demo.snapshot()
    demo.patch("a", LIMIT)
    demo.run("apply")
    demo.run("revert", "--all")
    assert demo.snapshot() == before


def test_a_change_made_with_gnu_patch_is_present_and_is_not_made_twice(demo):
    subprocess.run(["patch", "-p1", "-d", demo.site], input=DIFF.encode(), check=True)
    patched = demo.read(CORE)
    greets = check("python", code="from demo.core import GREETING")
    demo.patch("a", step("diff", source="d"), greets, files={"d": DIFF})

    assert demo.run("check", "--json", code=1).states == {"a": "pending"}
    assert demo.run("check", "--deep", "--json").states == {"a": "present"}
    result = demo.run("apply", "--json")
    assert (result.states, result.json["changed"]) == ({"a": "present"}, False)
    demo.run("check")
    demo.run("revert", "a")
    assert demo.read(CORE) == patched

    demo.run("apply")
    subprocess.run(["patch", "-Rp1", "-d", demo.site], input=DIFF.encode(), check=True)
    assert_check_fails(demo, "pending")


def test_passing_checks_do_not_make_a_conflict_present(demo):
    demo.patch("a", replace(CORE, "absent", "other"), check("python", code="pass"))
    assert demo.run("apply", "--json", code=1).states == {"a": "conflict"}


def test_a_patch_that_is_half_there_is_a_conflict(demo):
    demo.patch("a", replace(CORE, "LIMIT = 5", "LIMIT = 10"), replace(CORE, "hello", "howdy"))
    assert "steps[1] (text) seems to be in the files already" in demo.run("apply", code=1).err


def test_a_file_that_a_check_read_is_watched_too(demo):
    demo.patch("a", LIMIT, check("text", file="demo/data.txt", has="two"))
    demo.run("apply")
    (demo.site / "demo/data.txt").write_text("one\n")
    assert_check_fails(demo, "failed")


def test_deep_runs_the_checks_again_with_or_without_the_registry(demo, tmp_path):
    flag = tmp_path / "flag"
    flag.touch()
    demo.patch("a", LIMIT, check("python", source="c.py"), files={"c.py": f"open({str(flag)!r})"})
    demo.run("apply")
    demo.run_without_registry("check", "--deep")
    flag.unlink()
    demo.run("check")
    for run in (demo.run, demo.run_without_registry):
        assert run("check", "--deep", "--json", code=1).states == {"a": "failed"}


def test_check_imports_no_target_package(project, tmp_path):
    trap = f"open({str(tmp_path / 'imported')!r}, 'w')\nX = 1\n"
    project.install(files={"demo/__init__.py": trap})
    project.patch("a", replace("demo/__init__.py", "X = 1", "X = 2"))
    for command in ("status", "apply", "check", "diff"):
        project.run(command)
    assert not (tmp_path / "imported").exists()


def test_status_exits_0_and_flags_what_has_expired(demo):
    demo.patch("a", LIMIT, expires="2020-01-01")
    demo.patch("b", LIMIT, package="nowhere", expires="2999-01-01")
    shown = demo.run("status").out
    assert shown.count("expired on") == 1 and "missing" in shown
    demo.run("apply", "a")


def test_a_marker_is_evaluated_for_the_target(demo):
    demo.patch("a", LIMIT, marker="python_version < '3'")
    demo.patch("b", replace(CORE, "hello", "hi"), marker=f"os_name == {os.name!r}")
    assert demo.run("apply", "--json").states == {"a": "not-needed", "b": "applied"}


@pytest.mark.parametrize("reinstall", [False, True])
def test_a_patch_that_left_the_registry_is_orphaned_until_it_is_reverted(applied, reinstall):
    if reinstall:
        applied.install_wheel(applied.wheel)
    shutil.rmtree(applied.registry / "a")
    for command in ("check", "apply", "check"):
        result = applied.run(command, "--registry", "patches", "--json", code=1)
        assert result.states == {"a": "orphaned"}
    applied.patch("b", replace(CORE, "hello", "hi"))
    applied.run("apply", "--orphans", "keep", code=int(reinstall))
    applied.run("apply", "--orphans", "revert")
    assert applied.run("check", "--json").states == {"b": "applied"}


def test_a_patch_that_was_removed_with_the_bump_that_fixes_it_is_no_orphan(demo):
    demo.patch("a", LIMIT, versions="==1.0", fixed_in="1.1")
    demo.patch("b", replace(CORE, "hello", "hi"))
    demo.run("apply")
    demo.install("demo", "1.1", demo.files)
    shutil.rmtree(demo.registry / "a")
    assert demo.run("apply", "--json").states == {"b": "applied"}


def test_a_forgotten_registry_is_named_and_removal_is_not_advised(demo):
    demo.patch("a", LIMIT)
    other = demo.registry.rename(demo.folder / "shared")
    demo.patch("b", replace(CORE, "hello", "hi"))
    demo.run("apply", "--registry", "patches", "--registry", other)
    said = demo.run("apply", code=1).err
    assert f"--registry {other}" in said and "revert" not in said


@pytest.mark.parametrize(
    "part",
    [
        step("copy", from_=CORE, to="demo/mine.txt"),
        step("delete", file="demo/mine.txt"),
        replace("demo/mine.txt", "precious", "x"),
    ],
)
def test_a_file_that_record_does_not_own_is_saved_before_it_is_replaced(demo, tmp_path, part):
    (demo.site / "demo/mine.txt").write_text("precious")
    demo.patch("a", part, LIMIT)
    assert "saved what stood in" in demo.run("apply", "-q").out
    demo.install_wheel(demo.wheel, installer="pip")
    assert [path.read_text() for path in tmp_path.glob("state/**/*") if path.is_file()] == [
        "precious"
    ]


def test_the_digest_differs_where_the_patched_files_do(applied):
    before = applied.run("check", "--json").json["digest"]
    applied.install("demo", "1.0", applied.files | {CORE: applied.files[CORE] + "OTHER = 1\n"})
    assert applied.run("apply", "--json").json["digest"] != before


def test_a_change_that_is_present_is_not_left_behind_old_bytecode(demo):
    mode = "py_compile.PycInvalidationMode.UNCHECKED_HASH"
    demo.evaluate(
        f"import py_compile; py_compile.compile('{demo.site / CORE}', invalidation_mode={mode})"
    )
    (demo.site / CORE).write_text(demo.files[CORE].replace("10", "20"))
    demo.patch("a", LIMIT)
    assert demo.run("check", "--json", code=1).states == {"a": "pending"}
    assert demo.run("apply", "--json").states == {"a": "present"}
    assert demo.evaluate("from demo.core import LIMIT; print(LIMIT)") == "20"
