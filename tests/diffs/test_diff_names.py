"""Names that differ from the installed ones, and what a conflict shows of long lines."""

import pytest
from support.diffs import numbered


def test_a_bare_name_with_a_backup_suffix_means_the_file_that_fits(bench, differ):
    old, new = numbered(5), numbered(6)
    files = {"demo/a/pour.py": old, "demo/b/pour.py": "other = 0\n"}
    diff = differ.pair(old, new, ("pour.py.orig", "pour.py"))
    bench.install(files).assert_gives(diff, files | {"demo/a/pour.py": new})


def test_long_lines_are_shown_where_they_differ(bench, differ):
    long = " ".join(map(str, range(400)))
    diff = differ.git_diff({"demo/a": f"{long} aaa.js\n"}, {"demo/a": "short\n"})
    detail = bench.install({"demo/a": f"{long} bbb.js\n"}).conflict(diff)
    assert "399 aaa.js" in detail
    assert "399 bbb.js" in detail
    assert "ASCII" not in detail


@pytest.mark.parametrize("folder", ["demo-0.9.dist-info", "Demo-1.0+patchctl.1.habc.dist-info"])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_any_version_of_the_dist_info_means_the_installed_one(bench, differ, folder, is_mapped):
    installed = bench.install({"demo/a.py": ""}).site / "demo-1.0.dist-info"
    old = (installed / "METADATA").read_text()
    new = old.replace("Name: demo\n", "Name: demo\nKeywords: tea\n")
    diff = differ.git_diff(
        {f"{folder}/METADATA": old}, {f"{folder}/METADATA": new, f"{folder}/NOTICE": "hello\n"}
    )
    status = bench.apply(diff, **({"paths": {folder: folder}} if is_mapped else {}))
    assert status.state == "applied", status.detail
    assert (installed / "METADATA").read_text() == new
    assert (installed / "NOTICE").read_text() == "hello\n"


def test_another_packages_dist_info_is_not_taken_for_the_installed_one(bench, differ):
    diff = differ.git_diff({}, {"other-1.0.dist-info/NOTICE": "hello\n"})
    assert "no place" in bench.install({"demo/a.py": ""}).conflict(diff)


def edits(*paths):
    return "".join(f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-old\n+new\n" for path in paths)


def installed(*paths, text="old\n"):
    return dict.fromkeys((f"demo/{path}" for path in paths), text)


def test_the_folder_that_has_most_of_the_files_is_meant(bench):
    files = installed("a/x.py", "b/x.py", "b/y.py", "c/y.py")
    wanted = files | installed("b/x.py", "b/y.py", text="new\n")
    bench.install(files).assert_gives(edits("x.py", "y.py"), wanted)


def test_folders_that_have_as_many_are_a_tie(bench):
    bench.install(installed("a/x.py", "a/y.py", "b/x.py", "b/y.py"))
    assert "could be demo/a/x.py or demo/b/x.py" in bench.conflict(edits("x.py", "y.py"))


def test_a_doubtful_majority_does_not_overrule_the_top_of_the_package(bench):
    bench.install(installed("x.py", "b/x.py", "b/y.py", "c/y.py"))
    assert "could be demo/b/x.py or demo/x.py" in bench.conflict(edits("x.py", "y.py"))
