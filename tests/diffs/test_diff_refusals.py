"""What could be misread is refused, with the line and the cause."""

import contextlib

import pytest
from support.diffs import Executable, Link, normal, numbered

from patchctl.diffs.parse import parse_diff
from patchctl.errors import Invalid

CORE = "demo/core.py"
TEXT = numbered(30)
OLD = {CORE: TEXT, "demo/x.bin": b"\0a"}
NEW = OLD | {CORE: TEXT.replace("_5 = 5", "_5 = 0")}
BINARY = NEW | {"demo/x.bin": b"\0b"}
HEAD = f"--- a/{CORE}\n+++ b/{CORE}\n"
HUNK = "@@ -1,2 +1,2 @@\n line_1 = 1\n-line_2 = 2\n+line_2 = 0\n"
GIT = f"diff --git a/{CORE} b/{CORE}\n"
SUBMODULE = (
    "diff --git a/vendor b/vendor\nindex 1111111..2222222 160000\n--- a/vendor\n+++ b/vendor\n"
    "@@ -1 +1 @@\n-Subproject commit 1111111\n+Subproject commit 2222222\n"
)

WRITTEN = {
    "empty": ("", 1, "is empty"),
    "blank": ("\ufeff\r\n \n", 1, "is empty"),
    "HTML": ("\n\n<!DOCTYPE html>\n<pre>\n" + HEAD + HUNK, 1, "HTML page"),
    "an error's text": ("404: Not Found", 1, "no unified diff"),
    "CR line ends": ((HEAD + HUNK).replace("\n", "\r"), 1, "CR alone"),
    "UTF-16": ((HEAD + HUNK).encode("utf-16"), 1, "UTF-16"),
    "a stray addition": (HEAD + HUNK + "+more = 1\n", 7, "stray '+'"),
    "a stray removal": (HEAD + HUNK + " line_3 = 3\n\n-line_4 = 4\n", 9, "stray '-'"),
    "a stray after a comment": (HEAD + HUNK + "# note\n+more = 1\n", 8, "stray '+'"),
    "a hunk after a stray": (HEAD + HUNK + " line_3 = 3\n" + HUNK, 8, "wrong line counts"),
    "no header": (HUNK, 1, "no file header"),
    "no numbers": (HEAD + "@@ @@\n-a\n+b\n", 3, "no @@ hunk"),
    "a damaged @@": (HEAD + HUNK + "@@ -9,1 +\n", 7, "damaged or cut short"),
    "no hunk": (HEAD, 2, "cut short"),
    "cut in a change": (HEAD + HUNK.rpartition("+line")[0], 3, "cut short"),
    "cut before a change": (HEAD + "@@ -1,3 +1,3 @@\n line_1 = 1\n", 3, "cut short"),
    "cut between changes": (HEAD + "@@ -5,5 +5,5 @@\n a\n-b\n+c\n d\n", 3, "cut short"),
    "cut in a rename": (GIT + "similarity index 100%\nrename from x\n", 3, "cut short"),
    "cut in a mode": (GIT + "old mode 100644\n", 2, "cut short"),
    "cut after Index": (HEAD + HUNK + "Index: x\n=======\n", 8, "cut short"),
    "a wrapped line": (HEAD + HUNK.replace("-line_2 =", "-line_2\n="), 3, "counts"),
    "lines after the end": (HEAD + "@@ -1 +1,2 @@\n a\n\\ No newline\n+b\n", 3, "No newline"),
    "a deletion with context": (f"--- a/{CORE}\n+++ /dev/null\n" + HUNK, 1, "absent on one side"),
    "no file": ("--- /dev/null\n+++ /dev/null\n@@ -0,0 +1 @@\n+a\n", 1, "name no file"),
    "a merge": ("diff --cc demo/core.py\n", 1, "merge"),
    "a submodule": (HEAD + HUNK + SUBMODULE, 7, "submodule"),
}


@pytest.mark.parametrize("case", WRITTEN)
def test_a_damaged_diff_is_refused_at_its_line(bench, case):
    diff, line, cause = WRITTEN[case]
    problem = bench.install(OLD).refusal(diff)
    assert cause in problem.message
    assert (problem.file, problem.line) == ((bench.registry / "fix/fix.diff").as_posix(), line)


def compared(new, *options, old=OLD):
    return lambda differ: differ.compare(old, new, options)


GIT_DIFF = ("git", "diff", "--no-index")
MADE = {
    "a context diff": (compared(NEW, "diff", "-rc"), b"*****", "context diff"),
    "the default format": (compared(NEW, "diff", "-r"), b"5c5", "diff -u"),
    "binary, by diff": (compared(BINARY, "diff", "-ru"), b"Binary files", "--binary"),
    "binary, by git": (compared(BINARY, *GIT_DIFF), b"diff --git a/old/demo/x", "--binary"),
    "only in, first": (compared(NEW | {"demo/a": "a"}, "diff", "-ru"), b"Only in", "-ruN"),
    "only in, last": (compared(NEW | {"demo/z": "z"}, "diff", "-ru"), b"Only in", "-ruN"),
    "colours": (compared(NEW, *GIT_DIFF, "--color"), b"\x1b", "colours"),
    "a link": (
        compared(NEW | {"demo/x.bin": Link("a")}, "diff", "-ru", "--no-dereference"),
        b"File ",
        "only described",
    ),
}


@pytest.mark.parametrize("case", MADE)
def test_a_diff_that_lacks_a_change_is_refused_at_its_line(bench, differ, case):
    make, start, cause = MADE[case]
    diff = make(differ)
    problem = bench.install(OLD).refusal(diff)
    assert cause in problem.message
    assert diff.split(b"\n")[problem.line - 1].startswith(start)


def test_a_missing_picture_matters_only_if_the_wheel_has_it(benches, differ):
    old, new = OLD | {"demo/docs/a.png": b"\0a"}, NEW | {"demo/docs/a.png": b"\0b"}
    diff = differ.compare(old, new, GIT_DIFF)
    benches().install(OLD).assert_gives(diff, NEW)
    assert "lacks its contents" in benches().install(old).conflict(diff)
    diff = differ.compare(OLD, BINARY, GIT_DIFF)
    benches().install(OLD).assert_gives(diff, NEW, exclude="**/*.bin")


def test_a_signature_is_never_read_as_a_removal(bench, differ):
    old = {"demo/a.txt": "a\n- \n"}
    diff = differ.series({"demo/a.txt": "a\n"}, {"demo/a.txt": "b\n"})
    assert "counts" in bench.install(old).refusal(diff.replace(b"@@ -1 +", b"@@ -1,2 +")).message


def test_a_damaged_binary_patch_is_refused(bench, differ):
    diff = differ.git_diff(OLD, BINARY)
    assert "damaged" in bench.install(OLD).refusal(diff.replace(b"literal 2", b"literal 3")).message
    assert "limit" in bench.refusal(diff.replace(b"literal 2", b"literal 9999999999")).message


def test_a_series_cut_in_a_commit_message_is_refused(bench, differ):
    diff = differ.series(OLD, NEW, BINARY)
    assert "cut short" in bench.install(OLD).refusal(diff[: diff.rindex(b"Subject")]).message


def test_the_hash_shows_a_cut_that_the_counts_do_not(bench, differ):
    bench.install(OLD)
    diff = differ.git_diff(OLD, NEW | {CORE: NEW[CORE].replace("_25 = 25", "_25 = 0")})
    assert "cut short" in bench.conflict(diff[: diff.index(b" line_8")])
    diff = differ.git_diff(OLD, OLD | {"demo/new.py": "LIMIT = 1000\n"})
    assert "cut short" in bench.conflict(diff[:-3])


def test_wherever_one_hunk_is_cut_it_is_refused_or_whole(bench, differ):
    new = {"demo/moved.py": Executable(NEW[CORE].encode()), "demo/x.bin": b"\0a"}
    diff = differ.git_diff(OLD, new)
    # Up to its rename lines, the diff is a whole change of mode.
    start = diff.index(b"rename from") + len("rename from ")
    bench.install(OLD)
    readable = []
    for end in range(start, len(diff)):
        with contextlib.suppress(Invalid):
            readable += [end] * len(parse_diff(diff[:end]))
    assert diff.index(b" line_6") in readable
    for end in readable:
        if bench.apply(diff[:end]).state != "conflict":
            assert bench.files == normal(new), diff[:end]


def test_a_diff_with_conflict_markers_is_refused(demo):
    ours, theirs = (f"--- a/{n}\n+++ b/{n}\n@@ -1 +1 @@\n-a\n+b\n" for n in ("demo/x", "demo/y"))
    demo.diff_patch("a", f"<<<<<<< HEAD\n{ours}=======\n{theirs}>>>>>>> topic\n")
    assert "fix.diff:1: the diff has conflict markers" in demo.run("apply", code=2).err
