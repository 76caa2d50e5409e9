"""Applying, swapping and reverting stacks of patches."""

import shutil

import pytest
from support.project import Project, check, replace, step

CORE = "demo/core.py"
LIMIT = replace(CORE, "LIMIT = 10", "LIMIT = 20")
TRIPLE = replace(CORE, "value * 2", "value * 3")
HOWDY = replace(CORE, "hello", "howdy")

LAST_PATCH_FAULTS = {
    "conflict": ([replace("other.py", "absent", "x")], "conflict", "found 0"),
    "syntax error": ([replace("other.py", "= 1", "= (")], "failed", "other.py:1"),
    "failed check": (
        [
            replace("other.py", "= 1", "= 2"),
            check("python", code="import other; assert other.X == 3"),
        ],
        "failed",
        "AssertionError",
    ),
}


@pytest.mark.parametrize("fault", LAST_PATCH_FAULTS)
def test_a_fault_in_the_last_patch_leaves_every_file_as_it_was(demo, fault):
    parts, state, said = LAST_PATCH_FAULTS[fault]
    demo.install("other", "1.0", {"other.py": "X = 1\n"})
    demo.patch("a", LIMIT, step("copy", from_=CORE, to="demo/new/copy.py"))
    demo.patch("b", TRIPLE, step("delete", file="demo/data.txt"))
    demo.patch("c", *parts, package="other")
    before = demo.snapshot(bytecode=True)

    result = demo.run("apply", "--json", code=1)

    assert result.states == {"a": "pending", "b": "pending", "c": state}
    assert said in result.json["patches"][2]["detail"]
    assert (result.json["ok"], result.json["changed"]) == (False, False)
    assert demo.snapshot(bytecode=True) == before


def test_every_problem_is_reported_at_once(demo):
    demo.patch("a", replace(CORE, "absent", "x"))
    demo.patch("b", LIMIT, versions="==2.0")
    demo.patch("c", LIMIT, package="nowhere")
    demo.patch("d", TRIPLE, check("text", file=CORE, has="absent"))
    result = demo.run("apply", code=1)
    assert result.err.count("error: ") == 4
    assert demo.states() == {"a": "conflict", "b": "uncovered", "c": "missing", "d": "failed"}


def test_a_dry_run_writes_nothing_and_exits_as_the_plan_would(demo):
    demo.patch("a", LIMIT)
    before = demo.snapshot()
    result = demo.run("apply", "--dry-run", "--json")
    assert result.states == {"a": "pending"}
    assert result.json["files"] == [str(demo.site / CORE)]
    demo.patch("b", replace(CORE, "def greet", "def ("))
    demo.run("apply", "--dry-run", code=1)
    assert demo.snapshot() == before


def test_editing_a_patch_swaps_it_and_rewording_does_not(demo):
    demo.patch("a", LIMIT, step("copy", from_=CORE, to="demo/sub/copy.py"), summary="one")
    demo.run("apply")
    demo.patch("a", LIMIT, step("copy", from_=CORE, to="demo/sub/copy.py"), summary="two")
    assert demo.run("check", "--json").json["patches"][0]["detail"] == "two"

    demo.patch("a", TRIPLE)
    assert demo.run("check", "--json", code=1).states == {"a": "outdated"}
    demo.run("apply")
    assert demo.evaluate("import demo.core as c; print(c.LIMIT, c.double(1))") == "10 3"
    assert not (demo.site / "demo/sub").exists()
    demo.assert_record_is_true()


def test_editing_a_payload_makes_the_patch_outdated(demo):
    demo.patch("a", LIMIT, check("python", source="c.py"), files={"c.py": "pass\n"})
    demo.run("apply")
    (demo.registry / "a/c.py").write_text("raise SystemExit(1)\n")
    assert demo.states() == {"a": "outdated"}
    assert demo.run("apply", "--json", code=1).states == {"a": "failed"}
    assert "LIMIT = 20" in demo.read(CORE)


def test_reverting_the_middle_of_a_stack_equals_never_having_applied_it(demo, tmp_path):
    twin = Project(tmp_path / "twin")
    twin.install_wheel(demo.wheel)
    grow = step("text", file=CORE, find="LIMIT", replace="# one\n# two\nLIMIT")
    for project in (demo, twin):
        project.patch("a", TRIPLE)
        project.diff_patch("c", "--- a/demo/core.py\n+++ b/demo/core.py\n@@ -9 +9 @@\n"
            '-    return "hello " + name\n+    return "hi " + name\n')  # fmt: skip
        if project is demo:
            project.patch("b", grow)
        project.run("apply")
    shutil.rmtree(demo.registry)

    demo.run("revert", "b")

    ours, theirs = demo.snapshot(), twin.snapshot()
    for name in (CORE, "demo-1.0.dist-info/patchctl.json", ".patchctl-expected.json"):
        assert ours[name] == theirs[name]
    assert demo.run("check", "--json").states == {"a": "applied", "c": "applied"}


@pytest.mark.parametrize(
    "dependent",
    [
        [replace(CORE, "LIMIT = 20", "LIMIT = 30")],
        [HOWDY, check("python", code="from demo.core import LIMIT; assert LIMIT == 20")],
    ],
    ids=["by a step", "by a check"],
)
def test_a_revert_that_another_patch_depends_on_is_refused_by_name(demo, dependent):
    demo.patch("base", LIMIT)
    demo.patch("top", *dependent)
    demo.run("apply")
    before = demo.snapshot()
    result = demo.run("revert", "base", code=1)
    assert "error: top " in result.err and "depends on base" in result.err
    assert demo.snapshot() == before
    demo.run("revert", "base", "top")


def test_after_sets_the_order_and_a_new_order_is_noticed(demo):
    def append(line):
        return step("text", file="demo/data.txt", append=line)

    demo.patch("a", append("A"), after=["b"])
    demo.patch("b", append("B"))
    demo.run("apply")
    assert demo.read("demo/data.txt").endswith("B\nA\n")
    demo.patch("a", append("A"))
    demo.run("check", code=1)
    demo.run("apply")
    assert demo.read("demo/data.txt").endswith("two\nA\nB\n")


def test_naming_patches_applies_those_alone_and_keeps_the_order(demo):
    demo.patch("a", step("text", file="demo/data.txt", append="A"))
    demo.patch("b", step("text", file="demo/data.txt", append="B"))
    demo.run("apply", "b")
    assert demo.states() == {"a": "pending", "b": "applied"}
    demo.run("check", "b")
    demo.run("apply", "a")
    assert demo.read("demo/data.txt") == "one\ntwo\nA\nB\n"
    assert "did you mean 'a'" in demo.run("apply", "aa", code=2).err
    assert "no patch 'zz' is applied" in demo.run("revert", "zz", code=2).err


def test_a_new_patch_that_breaks_an_applied_one_is_rolled_back(demo):
    demo.patch("a", LIMIT, check("python", code="from demo.core import *; assert double(1) == 2"))
    demo.run("apply")
    before = demo.snapshot()
    demo.patch("b", TRIPLE)
    assert demo.run("apply", "b", "--json", code=1).states == {"b": "pending", "a": "failed"}
    assert demo.snapshot() == before


def test_orphans_fail_are_kept_or_are_reverted(demo):
    demo.patch("a", LIMIT)
    demo.patch("b", TRIPLE)
    demo.run("apply")
    shutil.rmtree(demo.registry / "a")
    assert demo.run("check", "--json", code=1).states == {"a": "orphaned", "b": "applied"}
    demo.run("apply", code=1)

    demo.patch("c", HOWDY)
    demo.run("apply", "--orphans", "keep")
    demo.run("check", "--orphans", "keep")
    demo.run("check", code=1)
    demo.run_without_registry("check")
    assert "LIMIT = 20" in demo.read(CORE)

    demo.run("apply", "--orphans", "revert")
    assert "LIMIT = 10" in demo.read(CORE) and "howdy" in demo.read(CORE)
    assert demo.run("check", "--json").states == {"b": "applied", "c": "applied"}


def test_a_patch_that_stops_being_needed_is_reverted(demo):
    demo.patch("a", LIMIT)
    demo.run("apply")
    demo.patch("a", LIMIT, versions="<1", fixed_in="1.0")
    assert demo.run("check", "--json", code=1).states == {"a": "outdated"}
    assert demo.run("apply", "--json").states == {"a": "not-needed"}
    assert "LIMIT = 10" in demo.read(CORE)


def test_variants_follow_the_version_and_a_gap_is_uncovered(demo):
    old = replace(CORE, "10", "1", versions="<1.1")
    new = replace(CORE, "10", "2", versions=">=1.2")
    demo.patch("a", old, new)
    for version, limit in (("1.0", "1"), ("1.2", "2")):
        demo.install("demo", version, demo.files)
        demo.run("apply")
        assert demo.evaluate("import demo.core as c; print(c.LIMIT)") == limit
    demo.install("demo", "1.1", demo.files)
    assert demo.run("apply", "--json", code=1).states == {"a": "uncovered"}


def test_diff_shows_the_same_before_and_after_applying(demo):
    demo.patch("a", step("ast", file=CORE, match="value * 2", rewrite="value << 1"))
    demo.patch("b", step("delete", file="demo/data.txt"))
    planned = demo.run("diff").out
    assert "-    return value * 2\n+    return value << 1\n" in planned
    assert "deleted file mode 100644" in planned
    assert "data.txt" not in demo.run("diff", "a").out
    demo.run("apply")
    assert demo.run("diff").out == demo.run_without_registry("diff").out == planned


def test_modes_are_kept_and_a_later_chmod_is_no_drift(project):
    project.install(
        files={"demo/run.sh": "echo 1\n", "demo/a.py": "X = 1\n"}, executable=["demo/run.sh"]
    )
    project.patch("a", replace("demo/run.sh", "1", "2"), replace("demo/a.py", "1", "2"))
    project.run("apply")
    assert project.snapshot()["demo/run.sh"] == (b"echo 2\n", 0o755)
    (project.site / "demo/a.py").chmod(0o775)
    project.run("check")
    project.run("revert", "--all")
    assert project.snapshot()["demo/a.py"] == (b"X = 1\n", 0o775)


def test_a_revert_keeps_what_others_put_in_a_folder_that_a_patch_made(demo):
    demo.patch("a", step("copy", from_=CORE, to="demo/extra/copy.py"))
    demo.run("apply")
    (demo.site / "demo/extra/notes.txt").write_text("mine")
    demo.run("revert", "--all")
    assert [path.name for path in (demo.site / "demo/extra").iterdir()] == ["notes.txt"]
