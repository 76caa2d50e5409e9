"""The steps `text`, `add-import`, `copy`, `link` and `delete`."""

import pytest
from support.project import check, replace, step
from support.steps import Outcome, run_parts, run_step


@pytest.mark.parametrize(
    ("before", "keys", "after"),
    [
        (b"a.b a+b\n", {"find": "a.b", "replace": r"\1"}, b"\\1 a+b\n"),
        (b"x=1\ny=2\n", {"regex": r"^(\w)=(\d)$", "replace": r"\2=\1", "count": 2}, b"1=x\n2=y\n"),
        (b"a\r\nb\r\nc\n", {"find": "a\nb", "replace": "a\nx\nb"}, b"a\r\nx\r\nb\r\nc\n"),
        (b"a\r\nb\r\n", {"regex": "^b$", "replace": "c"}, b"a\r\nc\r\n"),
        (b"\xef\xbb\xbfa\n", {"regex": "^a", "replace": "b"}, b"\xef\xbb\xbfb\n"),
        (b"\xe9 a \x00\xff", {"find": "a", "replace": "b"}, b"\xe9 b \x00\xff"),
        (b"a\r\nb", {"append": "c"}, b"a\r\nb\r\nc\r\n"),
        (b"", {"append": "c\n"}, b"c\n"),
        (b"a\n", {"find": "a", "replace": "a, b"}, b"a, b\n"),
        (b"t = 1\n", {"regex": r"t = \d", "replace": "t = 5"}, b"t = 5\n"),
    ],
)
def test_text_changes_only_the_match_and_is_not_made_twice(before, keys, after):
    assert run_step({"f.txt": before}, "text", file="f.txt", **keys) == Outcome(
        "applied", {"f.txt": after}
    )
    again = run_step({"f.txt": after}, "text", file="f.txt", **keys)
    assert again.files == {"f.txt": after}
    assert again.state == ("present" if "regex" in keys and "t = " in keys["regex"] else "conflict")


@pytest.mark.parametrize("new", ["numpy", ""])
def test_a_remnant_of_the_old_text_is_no_proof_that_it_was_replaced(new):
    assert (
        run_step({"f": "numpy<3\n"}, "text", file="f", find="numpy<2", replace=new).state
        == "conflict"
    )


def test_but_it_is_once_another_tool_has_edited_the_file(demo):
    (demo.site / "demo/data.txt").write_text("on\ntwo\n")
    demo.patch("a", replace("demo/data.txt", "one", "on"))
    assert demo.run("apply", "--json").states == {"a": "present"}


FUTURE = "from __future__ import annotations"


@pytest.mark.parametrize(
    ("before", "statement", "after"),
    [
        ('"""Doc."""\nimport os\n', FUTURE, f'"""Doc."""\n{FUTURE}\nimport os\n'),
        ("#!/bin/x\n# Licence\nx = 1\n", FUTURE, f"#!/bin/x\n# Licence\n{FUTURE}\nx = 1\n"),
        (
            f"{FUTURE}\nimport os\n\nx = 1\n",
            "import re",
            f"{FUTURE}\nimport os\nimport re\n\nx = 1\n",
        ),
        ('"""Doc."""', "import re", '"""Doc."""\nimport re\n'),
        ("import os; x = 1\r\n", "import re", "import os; import re; x = 1\r\n"),
        ("", "import re", "import re\n"),
        ("from a import b, c\n", "from a import c", "from a import b, c\n"),
    ],
)
def test_add_import_finds_its_place(before, statement, after):
    result = run_step({"m.py": before}, "add-import", file="m.py", statement=statement)
    assert result == Outcome("present" if before == after else "applied", {"m.py": after.encode()})


FILES = {"p/a.txt": b"a", "p/tree/b.txt": b"b", "p/tree/deep/c.txt": b"c"}


def test_copy_takes_files_and_trees_from_the_registry_and_from_the_package():
    payloads = {"one.txt": "1", "overlay/b.txt": "2", "overlay/new/d.txt": "3"}
    assert run_step(FILES, "copy", payloads, source="one.txt", to="p/a.txt").files == FILES | {
        "p/a.txt": b"1"
    }
    assert run_step(FILES, "copy", payloads, source="overlay/", to="p/tree").files == FILES | {
        "p/tree/b.txt": b"2",
        "p/tree/new/d.txt": b"3",
    }
    assert run_step(FILES, "copy", from_="p/tree", to="p/x/y").files == FILES | {
        "p/x/y/b.txt": b"b",
        "p/x/y/deep/c.txt": b"c",
    }


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"from_": "p/absent", "to": "p/x"}, "p/absent is missing"),
        ({"from_": "p/a.txt", "to": "p/tree"}, "p/tree is a folder"),
        ({"from_": "p/a.txt", "to": "p/a.txt/x"}, "p/a.txt is a file"),
        ({"from_": "p/a.txt", "to": "{dist-info}/RECORD"}, "kept by patchctl itself"),
    ],
)
def test_a_copy_that_does_not_fit(keys, said):
    result = run_step(FILES, "copy", **keys)
    assert result == Outcome("conflict", FILES) and said in result.detail


@pytest.mark.parametrize("target", ["../a.txt", "p/a.txt"])
def test_a_links_target_starts_at_the_link_or_at_the_site_folder(target):
    assert (
        run_step(FILES, "link", target=target, to="p/tree/b.txt").files["p/tree/b.txt"]
        == "../a.txt"
    )


def test_a_link_to_nothing_is_a_conflict():
    assert "does not exist" in run_step(FILES, "link", target="absent", to="p/x").detail


@pytest.mark.parametrize("file", ["p/tree", "p/tree/**", "p/**/[bc].txt"])
def test_delete_takes_a_folder_or_a_glob(file):
    assert run_step(FILES, "delete", file=file) == Outcome("applied", {"p/a.txt": b"a"})


def test_deleting_what_never_was_is_a_conflict_and_what_is_gone_is_present(demo):
    demo.patch("a", step("delete", file="demo/typo.txt"))
    demo.patch("b", step("delete", file="demo/data.txt"))
    (demo.site / "demo/data.txt").unlink()
    assert demo.states() == {"a": "conflict", "b": "present"}


@pytest.mark.parametrize(
    "part",
    [
        replace("other.py", "1", "2"),
        step("delete", file="other.py"),
        step("copy", from_="demo/core.py", to="other.py"),
    ],
)
def test_another_distributions_file_is_refused(demo, part):
    demo.install("other", "1.0", {"other.py": "X = 1\n"})
    demo.patch("a", part)
    assert "other.py belongs to other-1.0, not to demo" in demo.run("apply", code=1).err


def test_old_text_that_was_only_respaced_is_not_taken_for_replaced():
    files = {"f": "get(verify = False)\npost(verify=True)\n"}
    assert "other spacing" in run_parts(files, replace("f", "verify=False", "verify=True")).detail


def test_metadata_cannot_be_deleted():
    assert run_step({"m.py": ""}, "delete", file="{dist-info}/METADATA").state == "conflict"


def test_a_copy_does_not_wipe_out_an_earlier_patch_unasked(demo):
    demo.patch("a", replace("demo/data.txt", "one", "1"))
    demo.run("apply")
    copy = step("copy", source="new", to="demo/data.txt")
    demo.patch("b", copy, files={"new": "other"})
    assert "the change that a made" in demo.run("apply", code=1).err
    demo.patch("b", copy, after="a")
    demo.run("apply")
    (demo.registry / "b/new").chmod(0o755)
    assert demo.run("check", "--json", code=1).states["b"] == "outdated"


@pytest.mark.parametrize(
    "part",
    [
        step("lazy-import", file="m.py", module="os"),
        step("ast", file="m.py", match="y = $X", rewrite="z = $X"),
        check("unchanged", target="m:f", digest="0" * 64),
    ],
)
def test_source_that_is_too_deep_is_no_crash(part):
    source = "import os\ndef f():\n    y = " + " + ".join(["os"] * 900)
    assert "nested too deeply" in run_parts({"m.py": source}, part).detail
