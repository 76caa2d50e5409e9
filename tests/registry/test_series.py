"""Several bare diffs for one release."""

import shutil

import pytest
from support.project import snapshot, write_files
from support.wheels import make_wheel

DATA = "demo/data.txt"


@pytest.fixture
def demo(project):
    project.files = {DATA: "one\ntwo\nend\n", "demo/other.txt": "one\ntwo\nend\n"}
    project.wheel = project.install(files=project.files)
    return project


def diff(old, new, prefix="a/"):
    return f"--- {prefix}{DATA}\n+++ {prefix}{DATA}\n@@ -1,3 +1,3 @@\n-{old}\n+{new}\n two\n end\n"


FIRST, SECOND = diff("one", "uno"), diff("uno", "eins")
LAYOUTS = {
    "titles": {"demo+1.0+001+z.patch": FIRST, "demo+1.0+002+a.patch": SECOND},
    "folder": {"demo+1.0/1.diff": FIRST, "demo+1.0/2$x.patch": SECOND, "demo+1.0/README": ""},
    "quilt": {
        "demo+1.0/series": "\ufeff# why\r\nz -p1\r\n\r\nsub/a.diff -p2 # note\r\n",
        "demo+1.0/z": FIRST,
        "demo+1.0/sub/a.diff": diff("uno", "eins", "x/y/"),
    },
}
SPELLINGS = {
    "first has no number": {"demo+1.0.patch": FIRST, "demo+1.0+002.patch": SECOND},
    "by value": {"demo+1.0+9+a.patch": FIRST, "demo+1.0+10+a.patch": SECOND},
    "dash": {"demo+1.0+0001-a.diff": FIRST, "demo+1.0+0002-b+c.diff": SECOND},
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


@pytest.mark.parametrize("layout", LAYOUTS | SPELLINGS)
def test_a_series_is_one_patch_applied_in_order(demo, layout):
    write_files(demo.registry, (LAYOUTS | SPELLINGS)[layout])
    assert demo.run("apply", "--json").states == {"demo+1.0": "applied"}
    assert demo.read(DATA) == "eins\ntwo\nend\n"


def test_check_notices_a_new_diff_and_a_changed_series_file(demo):
    write_files(demo.registry, {"demo+1.0/1.diff": FIRST})
    demo.run("apply")
    write_files(demo.registry, {"demo+1.0/2.diff": SECOND})
    demo.run("check", code=1)
    write_files(demo.registry, {"demo+1.0/series": "1.diff\n2.diff\n"})
    demo.run("apply")
    write_files(demo.registry, {"demo+1.0/series": "1.diff\n#2.diff\n"})
    assert "2.diff is in no step" in demo.run("check", code=1).text


@pytest.mark.parametrize("suffix", ["-2", "+2", "+part2", ".002", "-b"])
def test_a_name_that_may_be_a_second_diff_fails_with_the_way_out(demo, suffix):
    write_files(demo.registry, {"demo+1.0.patch": FIRST, f"demo+1.0{suffix}.patch": SECOND})
    assert "name it demo+1.0+002+TITLE.patch" in demo.run("apply", code=1).err
    assert demo.read(DATA) == "one\ntwo\nend\n"


@pytest.mark.parametrize(
    ("installed", "needed", "others"),
    [
        ("1.0", "1.0", ["1.0+cu130", "1.0+rocm6.2", "1.0.2", "1.0.post2", "2.0-2"]),
        ("1.0+acme1", "1.0+acme1+001+a", ["1.0+acme2+001+a", "1.1"]),
        ("1.0.post2", "1.0-2", ["1.0"]),
    ],
)
def test_other_releases_and_builds_stand_aside(demo, installed, needed, others):
    demo.install("demo", installed, demo.files)
    write_files(demo.registry, {f"demo+{name}.patch": FIRST for name in [needed, *others]})
    states = demo.run("apply", "--json").states
    assert sorted(states.values()) == ["applied", *["not-needed"] * len(others)]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"demo+1.0+01+a.patch": FIRST, "demo+1.0+001+b.patch": SECOND}, "the same place"),
        ({"demo+1.0.patch": FIRST, "demo+1.0/2.diff": SECOND}, "is taken by"),
        ({"demo+1.0/1.diff": FIRST, "demo+1.0/2.txt": SECOND}, "2.txt: is not named *.patch"),
        ({"demo+1.0/README": ""}, "has no diff"),
        ({"demo+1.0/series": "absent"}, "absent does not exist"),
        ({"demo+1.0/series": "a -F3", "demo+1.0/a": FIRST}, "series:1: only -pN"),
        ({"demo+1.0/series": "a\na", "demo+1.0/a": FIRST}, "series:2: lists a twice"),
        ({"demo+1.0/series": "../a"}, "is not in this folder"),
    ],
)
def test_a_faulty_series_is_refused(project, files, said):
    write_files(project.registry, files)
    assert said in project.run("lint", code=2).err


@each_layout
def test_new_update_adds_a_step_and_a_manifest(demo, layout):
    write_files(demo.registry, LAYOUTS[layout])
    demo.run("apply")
    write_files(demo.site, {DATA: "eins\nzwei\n"})
    demo.run("new", "demo+1.0", "--update")
    assert (demo.registry / "demo+1.0/patch.toml").read_text().count("[[steps]]") == 3
    demo.install_wheel(demo.wheel)
    assert "warning" not in demo.run("apply").text
    assert demo.read(DATA) == "eins\nzwei\n"


@each_layout
def test_refresh_writes_a_sibling_series_and_retire_removes_a_whole_one(demo, index, layout):
    shutil.copy(demo.wheel, index)
    later = make_wheel(index, "demo", "1.1", demo.files | {DATA: "one\ntwo\nfin\n"})
    write_files(demo.registry, LAYOUTS[layout])
    before = snapshot(demo.registry)
    demo.run("refresh", "demo+1.0", "--to", "1.1")
    assert before.items() <= snapshot(demo.registry).items()
    demo.install_wheel(later)
    assert demo.run("apply", "--json").states == {"demo+1.0": "not-needed", "demo+1.1": "applied"}
    assert demo.read(DATA) == "eins\ntwo\nfin\n"
    demo.run("retire", "demo+1.0", "--remove")
    assert not list(demo.registry.glob("demo+1.0*"))


def test_retire_gives_a_series_a_manifest(demo, index):
    shutil.copy(demo.wheel, index)
    make_wheel(index, "demo", "1.1", dict.fromkeys(demo.files, "uno\ntwo\nend\n"))
    other = FIRST.replace("data", "other")
    write_files(demo.registry, {"demo+1.0+001+a.patch": FIRST, "demo+1.0+002+b.patch": other})
    demo.run("retire", "demo+1.0")
    assert 'fixed-in = "1.1"' in (demo.registry / "demo+1.0/patch.toml").read_text()
