"""Every form, operation and kind of wear gives the tree that the diff was made from."""

import hashlib
import random
import re
import shutil

import pytest
from support.diffs import Executable, Link, normal, numbered, tool, write_tree
from support.project import write_files

import patchctl

CORE, DATA = "demo/core.py", "demo/data.txt"
TEXT = numbered(10) + "\n" + numbered(10, "more") + "\n\n"
OLD = {"demo/__init__.py": "", CORE: TEXT, DATA: "one\ntwo\n", "demo/gone.py": "GONE = 1\n"}
FIXED = TEXT.replace("line_2 = 2", "line_2 = 0").replace("more_10 = 10", "more_10 = 0")
EDITED = OLD | {CORE: FIXED}
NEW = EDITED | {"demo/gone.py": None, "demo/sub/added.py": "ADDED = True\n"}
NO_INDEX = ("git", "diff", "--no-index")


def quilt(differ):
    top = differ.folder / "demo"
    write_tree(top, OLD)
    if not shutil.which("quilt"):
        pytest.skip("no quilt here")
    tool("quilt", "--quiltrc=-", "new", "fix", cwd=top)
    tool("quilt", "--quiltrc=-", "add", *NEW, "NEWS", cwd=top)
    shutil.rmtree(top / "demo")
    write_tree(top, NEW | {"NEWS": "fixed\n"})
    return tool("quilt", "--quiltrc=-", "diff", cwd=top)


COMMENT = b"Why:\n- it broke\n+ and more\n--- see below\n@ once\n***************\ndiff --git it\n\n"
MESSAGE = "Fix\n\n- one\n+ two\nOnly in CI: it fails\ndiff --git a/x b/x\nis what git says\n"
FORMS = {
    "git diff": lambda d: d.git_diff(OLD, NEW),
    "no prefix": lambda d: d.git_diff(OLD, NEW, "--no-prefix"),
    "other prefixes": lambda d: d.git_diff(OLD, NEW, "--src-prefix=i/", "--dst-prefix=w/"),
    "git -U0": lambda d: d.git_diff(OLD, NEW, "-U0"),
    "git -U20": lambda d: d.git_diff(OLD, NEW, "-U20"),
    "git -D": lambda d: d.git_diff(OLD, NEW, "-D"),
    "git --stat": lambda d: d.git_diff(OLD, NEW, "--stat", "--summary"),
    "git show": lambda d: d.commit(OLD, NEW, message=MESSAGE) or d.git("show"),
    "git --no-index": lambda d: d.compare(OLD, NEW | {"NEWS": "fixed\n"}, NO_INDEX),
    "format-patch": lambda d: d.series(OLD, NEW, message=MESSAGE),
    "own signature": lambda d: d.series(OLD, NEW, options=["--signature=- bye"]),
    "base commit": lambda d: d.series(OLD, NEW, options=["--base=HEAD~"]),
    "several commits": lambda d: d.series(OLD, EDITED | {DATA: "3\n", "demo/t": "t\n"}, NEW),
    "cover letter": lambda d: d.series(OLD, EDITED, NEW, options=["--cover-letter"]),
    "diff -ruN": lambda d: d.compare(OLD, NEW),
    "diff -U0": lambda d: d.compare(OLD, NEW, ("diff", "-rNU0")),
    "diff -p": lambda d: d.compare(OLD, NEW, ("diff", "-rupN"), ("demo-1.0", "demo")),
    "blank context": lambda d: d.compare(OLD, NEW, ("diff", "-ruN", "--suppress-blank-empty")),
    "quilt": quilt,
    "git, then plain": lambda d: d.git_diff(OLD, EDITED) + d.compare(EDITED, NEW),
    "plain, then git": lambda d: d.compare(OLD, EDITED) + d.git_diff(EDITED, NEW),
    "a comment above": lambda d: COMMENT + d.git_diff(OLD, NEW),
    "a comment between": lambda d: (
        d.git_diff(OLD, EDITED) + b"\nAlso:\n- tidy up\n---\n" + d.git_diff(EDITED, NEW)
    ),
}
WEAR = {
    "none": lambda diff: diff,
    "a BOM": lambda diff: b"\xef\xbb\xbf" + diff,
    "a BOM on each part": lambda diff: re.sub(rb"(?m)^diff --git a", b"\xef\xbb\xbf\\g<0>", diff),
    "no trailing space": lambda diff: re.sub(rb"(?m)[ \t]+$", b"", diff),
    "tabs pasted as spaces": lambda diff: diff.replace(b"\t", b"    "),
    "padded headers": lambda diff: re.sub(rb"(?m)^(diff --git a|new file).*", rb"\g<0>  ", diff),
    "no last newline": lambda diff: diff.rstrip(b"\n"),
    "blank lines below": lambda diff: diff + b"\n\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_applies_however_it_is_worn(bench, differ, form):
    diff = FORMS[form](differ)
    bench.install(OLD)
    for worn in {wear(diff) for wear in WEAR.values()}:
        bench.assert_gives(worn, NEW)


NOISE = random.Random(1).randbytes(3000) + b"\0"
OPERATIONS = {
    "add an empty file": ({}, {"demo/py.typed": ""}),
    "delete an empty file": ({"demo/py.typed": ""}, {}),
    "empty but keep": ({DATA: "one\n"}, {DATA: ""}),
    "fill an empty file": ({DATA: ""}, {DATA: "one\n"}),
    "add at line 1": ({CORE: TEXT}, {CORE: "import os\n" + TEXT}),
    "remove line 1": ({CORE: "import os\n" + TEXT}, {CORE: TEXT}),
    "rename": ({CORE: TEXT}, {"demo/sub/moved.py": TEXT}),
    "rename and edit": ({CORE: TEXT}, {"demo/moved.py": FIXED}),
    "rename a folder": ({"demo/a/x.py": TEXT}, {"demo/b/x.py": TEXT}),
    "copy": ({CORE: TEXT}, {CORE: TEXT, "demo/copy.py": TEXT}),
    "copy and edit the source": ({CORE: TEXT}, {CORE: FIXED, "demo/z.py": TEXT + "Z = 1\n"}),
    "make executable": ({DATA: "x\n"}, {DATA: Executable(b"x\n")}),
    "make plain, and edit": ({DATA: Executable(b"x\n")}, {DATA: "y\n"}),
    "add an executable": ({}, {DATA: Executable(b"x\n")}),
    "add a link": ({DATA: "x\n"}, {DATA: "x\n", "demo/sub/link": Link("../data.txt")}),
    "retarget a link": ({"demo/link": Link("a")}, {"demo/link": Link("b")}),
    "rename a link": ({"demo/link": Link("a")}, {"demo/other": Link("a")}),
    "delete a link": ({"demo/link": Link("a")}, {}),
    "a file becomes a link": ({DATA: "x\n"}, {DATA: Link("__init__.py")}),
    "a link becomes a file": ({DATA: Link("__init__.py")}, {DATA: "x\n"}),
    "a file becomes a folder": ({"demo/x": "x\n"}, {"demo/x/y": "y\n"}),
    "a folder becomes a file": ({"demo/x/y": "y\n"}, {"demo/x": "x\n"}),
    "add a binary": ({}, {"demo/x.bin": NOISE}),
    "binary delta": ({"demo/x.bin": NOISE}, {"demo/x.bin": NOISE[:99] + b"!" + NOISE[99:]}),
    "delete a binary": ({"demo/x.bin": NOISE}, {}),
    "add the last newline": ({DATA: "a\nb"}, {DATA: "a\nb\n"}),
    "drop the last newline": ({DATA: "a\nb\n"}, {DATA: "a\nb"}),
    "never a last newline": ({DATA: "a\nb"}, {DATA: "c\nb"}),
    "LF to CRLF": ({DATA: "a\nb\n", CORE: TEXT}, {DATA: "a\r\nb\r\n", CORE: FIXED}),
    "drop a BOM": ({DATA: "\ufeffa\nb\n"}, {DATA: "a\nb\n"}),
    "Latin-1": ({DATA: b"caf\xe9\n\x85\n"}, {DATA: b"caf\xe9\nth\xe9\n\x85\n"}),
    "other line breaks": ({DATA: "a\fb\rc\u2028d\n"}, {DATA: "a\fb\rc\u2028e\n"}),
    "lines like headers": ({DATA: "-- a\n- \n"}, {DATA: "++ b\n@@ -1 +1 @@\n"}),
    "a spaced name": ({"demo/a b/c d.txt": "x\n"}, {"demo/a b/c d.txt": "y\n", "demo/e f": ""}),
    "a quoted name": ({'demo/é"\t.py': TEXT}, {'demo/é"\t.py': FIXED}),
    "a quoted rename": ({"demo/a b.py": TEXT}, {"demo/ü c.py": TEXT}),
    "a package named c": ({"c/x.py": TEXT}, {"c/x.py": FIXED, "c/y.txt": "y\n"}),
    "a package named a": (
        {"a/x.py": TEXT, "demo/x.py": TEXT},
        {"a/x.py": FIXED, "demo/x.py": TEXT},
    ),
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_operation_applies_and_is_then_present(benches, differ, operation):
    old, new = ({"demo/__init__.py": "V = 1\n"} | side for side in OPERATIONS[operation])
    differ.commit(old, new)
    before, after = benches().install(old), benches().install(new)
    for options in (["-M"], ["-C", "-C", "--no-prefix"], ["-U0"]):
        diff = differ.git("diff", "--binary", *options, "HEAD~", "HEAD")
        before.assert_gives(diff, new)
        only_deletes = normal(new).items() < normal(old).items()
        assert after.apply(diff).state == ("conflict" if only_deletes else "present")


@pytest.mark.parametrize(
    "operation",
    ["empty but keep", "fill an empty file", "add at line 1", "remove line 1", "LF to CRLF"],
)
@pytest.mark.parametrize("context", ["-U0", "-U3"])
def test_plain_headers_tell_an_empty_file_from_none(bench, differ, operation, context):
    old, new = OPERATIONS[operation]
    bench.install(old).assert_gives(
        differ.compare(old, new, ("diff", "-rN", context)), new, versions="==1.0"
    )


def test_two_files_may_swap_their_names(bench, differ):
    old = {CORE: numbered(99), DATA: numbered(99, "other")}
    new = {CORE: old[DATA], DATA: old[CORE]}
    diff = differ.git_diff(old, new, "-B", "-M")
    assert b"rename to" in diff
    bench.install(old).assert_gives(diff, new)


def test_files_dated_to_the_epoch_are_neither_added_nor_deleted(bench, differ):
    new = OLD | {CORE: "import os\n" + TEXT, DATA: "one\nand\ntwo\n"}
    diff = differ.compare(OLD, new, ("diff", "-rU0"))
    bench.install(OLD).assert_gives(
        re.sub(rb"\t.*", b"\t1970-01-01 00:00:00 +0000", diff), new, versions="==1.0"
    )


def crlf(files):
    return {path: data.replace(b"\n", b"\r\n") for path, data in normal(files).items()}


@pytest.mark.parametrize("form", ["git diff", "git -U0", "diff -ruN", "format-patch"])
@pytest.mark.parametrize("on", ["diff", "target", "both"])
def test_the_target_keeps_its_line_ends(bench, differ, form, on):
    diff = FORMS[form](differ)
    diff = diff if on == "target" else diff.replace(b"\n", b"\r\n")
    old, new = (OLD, NEW) if on == "diff" else (crlf(OLD), crlf(NEW))
    bench.install(old).assert_gives(diff, new | {"demo/sub/added.py": "ADDED = True\n"})


def test_a_diff_of_crlf_files_fits_either_kind(benches, differ):
    diff = differ.git_diff(crlf(OLD), crlf(EDITED))
    benches().install(crlf(OLD)).assert_gives(diff, crlf(EDITED))
    benches().install(OLD).assert_gives(diff, EDITED)


def test_the_target_keeps_its_bom(bench, differ):
    diff = differ.git_diff({DATA: "a\nb\n"}, {DATA: "first\nA\nb\n"})
    bench.install({DATA: "\ufeffa\nb\n"}).assert_gives(diff, {DATA: "\ufefffirst\nA\nb\n"})


def test_a_bom_does_not_hide_a_change_of_mode(bench, differ):
    new = OLD | {DATA: Executable(b"one\ntwo\n")}
    bench.install(OLD).assert_gives(b"\xef\xbb\xbf" + differ.git_diff(OLD, new), new)


def test_a_mode_that_the_wheel_has_already_does_not_stop_the_rest(bench, differ):
    diff = differ.git_diff(OLD | {DATA: Executable(b"one\ntwo\n")}, EDITED)
    bench.install(OLD).assert_gives(diff, EDITED)


@pytest.mark.parametrize("lost", [1, 2, 3])
@pytest.mark.parametrize("form", ["git_diff", "compare"])
def test_the_last_hunk_may_lack_trailing_context(bench, differ, form, lost):
    new = OLD | {CORE: TEXT.replace("line_5 = 5\n", "line_5 = 5\nadded = 1\n")}
    lines = getattr(differ, form)(OLD, new).splitlines(keepends=True)
    bench.install(OLD).assert_gives(b"".join(lines[:-lost]), new)


def test_an_editor_may_trim_blank_context_and_the_last_newline(bench, differ):
    bench.install(OLD).assert_gives(differ.git_diff(OLD, EDITED).rstrip(), EDITED)


def test_a_diff_edited_by_hand_is_applied_by_its_hunks(bench, differ):
    diff = differ.git_diff(OLD, EDITED).replace(b"+line_2 = 0", b"+line_2 = 7")
    bench.install(OLD).assert_gives(diff, OLD | {CORE: FIXED.replace("line_2 = 0", "line_2 = 7")})


@pytest.mark.parametrize("name", ["demo+1.0.patch", "demo==1.0.diff", "Demo+1.0.txt"])
def test_a_bare_diff_needs_no_manifest(bench, differ, name):
    write_files(bench.install(OLD).registry, {name: differ.git_diff(OLD, NEW)})
    (status,) = patchctl.apply(**bench.where).patches
    assert (status.id, status.state) == (name.rpartition(".")[0], "applied")
    assert bench.files == normal(NEW)


def test_a_diff_by_url_is_pinned(bench, differ, server):
    diff = server.files["1.diff"] = differ.git_diff(OLD, NEW)
    bench.install(OLD)
    assert bench.refusal("", source=server.url("1.diff")).key == "steps[1].sha256"
    with pytest.raises(patchctl.PatchctlError, match="sha256"):
        bench.apply("", source=server.url("1.diff"), sha256="0" * 64)
    assert bench.files == normal(OLD)
    digest = hashlib.sha256(diff).hexdigest()
    bench.assert_gives("", NEW, source=server.url("1.diff"), sha256=digest)


def test_a_page_that_was_pinned_by_mistake_is_named(bench, server):
    page = server.files["1"] = b"<!DOCTYPE html>\n"
    keys = {"source": server.url("1"), "sha256": hashlib.sha256(page).hexdigest()}
    assert "/1:1: this is an HTML page" in bench.install(OLD).conflict("", **keys)
