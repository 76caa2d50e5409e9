"""Diffs that git or GNU patch take are taken, but never in part."""

import pytest
from support.diffs import Executable, numbered

CORE, TEXT = "demo/core.py", numbered(5)
FIXED = TEXT.replace("= 3", "= 0")
OLD, NEW = {"demo/__init__.py": "", CORE: TEXT}, {"demo/__init__.py": "", CORE: FIXED}


def edit(path, old="line_3 = 3", new="line_3 = 0"):
    return f"--- {path}\n+++ {path}\n@@ -2,2 +2,2 @@\n line_2 = 2\n-{old}\n+{new}\n"


def other_edit(path):
    return edit(path, "before", "after")


@pytest.mark.parametrize("option", ["--no-signature", "--signature=x", "--attach", "--inline"])
def test_a_series_may_hold_empty_commits(bench, differ, option):
    last = NEW | {"demo/new.py": "N = 1\n"}
    diff = differ.series(OLD, OLD, NEW, NEW, last, last, options=["--always", option])
    bench.install(OLD).assert_gives(diff, last)
    bench.assert_gives(diff.replace(b"\n", b"\r\n"), last)


@pytest.mark.parametrize("option", ["--no-signature", "--signature=x", "--attach"])
def test_a_cut_series_is_not_one_with_an_empty_commit(bench, differ, option):
    diff = differ.series(OLD, NEW, OLD, NEW, options=[option], message="Fix\n\nIt broke.")
    ends = [diff.rindex(b"diff --git"), diff.rindex(b"broke"), diff.rindex(b"Subject")]
    ends.append(diff.index(b"It broke", diff.index(b"2/3")))
    if option != "--no-signature":
        ends.append(diff.rindex(b"It broke"))
    bench.install(OLD)
    for end in ends:
        assert "cut short" in bench.refusal(diff[:end]).message


def test_a_message_may_quote_file_names(bench, differ):
    message = "Fix\n\nIt printed:\n--- expected\n+++ actual\n-a\n+b\n"
    bench.install(OLD).assert_gives(differ.series(OLD, NEW, message=message), NEW)


def test_names_that_lost_their_hunk_are_no_quotation(bench):
    diff = "--- demo/x.py\n+++ demo/x.py\n-a\n+b\n" + edit(CORE)
    assert "no @@ hunk" in bench.install(OLD).refusal(diff).message


def svn(path, name, hunk=""):
    return (
        f"Index: {path}\n{'=' * 67}\n--- {path}\t(revision 1)\n+++ {path}\t(working copy)\n{hunk}"
        f"\nProperty changes on: {path}\n{'_' * 67}\nAdded: {name}\n## -0,0 +1 ##\n+*\n"
        "\\ No newline at end of property\n"
    )


def test_subversion_properties(bench):
    hunk = edit(CORE).split("\n", 2)[2]
    diff = svn(CORE, "svn:eol-style", hunk) + svn("demo/__init__.py", "svn:executable")
    wanted = NEW | {"demo/__init__.py": Executable(b"")}
    bench.install(OLD).assert_gives(diff + svn(".", "svn:mergeinfo"), wanted)
    assert "link" in bench.refusal(svn(CORE, "svn:special", hunk)).message


def test_subversion_may_add_an_empty_file(bench):
    added = svn("demo/py.typed", "svn:eol-style").replace("(revision 1)", "(nonexistent)")
    assert "Subversion" in bench.install(OLD).refusal(edit(CORE) + added).message


@pytest.mark.parametrize("folder", ["demo-1.0.dist-info", "x/site-packages/Demo-0.9.dist-info"])
def test_hunks_for_record_are_left_out(bench, folder):
    bench.install(OLD).assert_gives(edit(CORE) + other_edit(f"{folder}/RECORD"), NEW)
    assert "/RECORD" in bench.notes
    assert "RECORD" in bench.conflict(edit(CORE) + other_edit("other-1.0.dist-info/RECORD"))


@pytest.mark.parametrize("rival", ["demo/b/x.py", "demo/x.py"])
def test_a_bare_name_means_the_one_file_that_fits(bench, rival):
    files = OLD | {"demo/a/x.py": TEXT, rival: "other\n"}
    bench.install(files).assert_gives(edit("x.py"), files | {"demo/a/x.py": FIXED})


@pytest.mark.parametrize("texts", [(TEXT, TEXT), (FIXED, TEXT), ("a\n", "b\n")])
def test_a_bare_name_stays_ambiguous_unless_the_hunks_tell(bench, texts):
    bench.install(dict(zip(["demo/a/x.py", "demo/b/x.py"], texts, strict=True)))
    assert "ambiguous" in bench.conflict(edit("x.py"))


def test_a_path_with_its_folder_never_goes_to_a_copy(bench):
    bench.install({CORE: "changed\n", "demo/vendor/demo/core.py": TEXT})
    assert CORE in bench.conflict(edit(CORE))


NATIVE = {"demo/_fast.abi3.so": b"\0"}


@pytest.mark.parametrize(
    ("path", "shipped"),
    [
        ("api-ref/source/pour.inc", {}),
        ("dummyserver/handlers.py", {}),
        ("tools/core.py", {}),
        ("release.py", {}),
        ("site/app.ts", {}),
        ("demo/NOTES.md", {}),
        ("tools/release.py", NATIVE),
        ("manual/src/index.rst", NATIVE),
        ("tests/helper.c", NATIVE),
    ],
)
def test_what_the_wheel_does_not_ship_is_left_out_and_listed(bench, path, shipped):
    bench.install(OLD | shipped).assert_gives(edit(CORE) + other_edit(path), NEW | shipped)
    assert bench.notes.endswith(f": {path}")


@pytest.mark.parametrize(
    ("path", "shipped", "cause"),
    [
        ("native/x.c", NATIVE, "source code"),
        ("src/table.c.in", NATIVE, "source code"),
        ("src/table.inc", NATIVE, "source code"),
        ("csrc/generate.py", NATIVE, "source code"),
        ("native/table.def", NATIVE, "_fast.abi3.so may be built"),
        ("pure/_fast.py", NATIVE, "_fast.abi3.so may be built"),
        ("web/app.ts", {"demo/static/bundle.js": ""}, "bundle.js may be built"),
        ("po/de.po", {"demo/de/demo.mo": ""}, "demo.mo may be built"),
        ("api/x.proto", {"demo/x_pb2.py": ""}, "x_pb2.py may be built"),
        ("templates/core.py.j2", {}, "core.py may be built"),
        ("shared/x.py", {"demo/_x/x.py": TEXT}, "fit demo/_x/x.py"),
        ("scripts/x.py", {"demo/scripts/x.py": TEXT}, "fit demo/scripts/x.py"),
        ("schema.json", {"demo/schema.json": TEXT}, "fit demo/schema.json"),
        ("demo/NOTES.md", {"demo/prompt.md": ""}, "missing"),
        ("demo/absent/x.py", {}, "missing"),
    ],
)
def test_what_may_reach_the_wheel_is_a_conflict(bench, path, shipped, cause):
    diff = edit(CORE) + edit(path)
    assert cause in bench.install(OLD | shipped).conflict(diff)
    bench.assert_gives(diff, NEW | shipped, exclude=path)


@pytest.mark.parametrize(
    ("path", "line"),
    [("helpers/x.py", "from helpers.x import y"), ("data/t.json", "load('data/t.json')")],
)
def test_what_the_fix_refers_to_is_a_conflict(bench, path, line):
    assert "refer to it" in bench.install(OLD).conflict(edit(CORE, new=line) + other_edit(path))


def test_code_is_not_left_out_of_a_diff_that_may_start_inside_the_package(bench):
    assert "absent/x.py" in bench.install(OLD).conflict(edit("core.py") + other_edit("absent/x.py"))


def test_a_picture_that_the_diff_lacks_may_be_left_out(bench, differ):
    differ.commit(OLD | {"art/logo.png": b"\0a"}, NEW | {"art/logo.png": b"\0b"})
    bench.install(OLD).assert_gives(differ.git("diff", "HEAD~", "HEAD"), NEW)
