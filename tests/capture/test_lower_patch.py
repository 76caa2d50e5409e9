"""`new --update` for a patch that has others above it."""

import pytest
from support.project import Project, check, replace, snapshot, step, write_files

import patchctl

FILE = "demo/values.py"
SOURCE = "".join(f"v{number} = 0\n" for number in range(30))


def change(project, old, new):
    text = project.read(FILE)
    assert old in text
    write_files(project.site, {FILE: text.replace(old, new)})


@pytest.fixture
def stack(project):
    """Three patches to one file. The lowest changes v10, and the others lines on either side."""
    project.wheel = project.install("demo", "1.0", {"demo/__init__.py": "", FILE: SOURCE})
    where = {"python": project.python, "registry": project.registry}
    patchctl.edit("demo", **where)
    edits = {"low": ("v10 = 0", "v10 = 1"), "mid": ("v2 = 0\n", "v2 = 1\nextra = 1\n")}
    for id, (old, new) in (edits | {"top": ("v20 = 0\nv21 = 0\n", "v20 = 1\n")}).items():
        change(project, old, new)
        assert patchctl.new(id, package="demo", **where).ok
    return project


def test_the_edit_goes_into_the_lower_patch_alone(stack, tmp_path):
    uppers = [snapshot(stack.registry / id) for id in ("mid", "top")]
    edits = [("v10 = 1\n", "v10 = 2\nmore = 2\n"), ("v29 = 0\n", "")]
    for each in edits:
        change(stack, *each)
    write_files(stack.site, {"demo/added.py": "X = 1\n"})
    edited = stack.read(FILE)
    stack.run("new", "low", "--update")
    assert [snapshot(stack.registry / id) for id in ("mid", "top")] == uppers
    assert sorted(snapshot(stack.registry / "low")) == ["fix.diff", "patch.toml", "update.diff"]
    stack.run("check")

    fresh = Project(tmp_path / "fresh")
    fresh.install_wheel(stack.wheel)
    fresh.run("apply", "--registry", stack.registry)
    assert (fresh.read(FILE), fresh.read("demo/added.py")) == (edited, "X = 1\n")
    stack.run("revert", "mid", "top")
    assert stack.read(FILE) == SOURCE.replace("v10 = 0\n", edits[0][1]).replace(*edits[1])


def test_an_edit_that_an_upper_patch_cannot_stand_changes_nothing(stack):
    patched, registry = stack.read(FILE), snapshot(stack.registry)
    for old, new, upper, cause in [
        ("extra = 1", "extra = 2", "mid", "overlap what mid changes"),
        ("v10 = 1", "v10 = extra", "top", "extra"),
        ("v22 = 0", "v22 = 2", "top", "would no longer fit"),
    ]:
        write_files(stack.site, {FILE: patched.replace(old, new)})
        files = stack.snapshot()
        error = stack.run("new", "low", "--update", code=1).err
        assert cause in error and f"patchctl new {upper} --update" in error
        assert (stack.snapshot(), snapshot(stack.registry)) == (files, registry)
    stack.run("new", "top", "--update")


@pytest.mark.parametrize(
    ("upper", "cause"),
    [
        ([step("copy", from_="demo/core.py", to="demo/twin.py")], "would not leave demo/twin.py"),
        (
            [
                replace("demo/data.txt", "one", "uno"),
                check("python", code="from demo.core import LIMIT; assert LIMIT == 20"),
            ],
            "b fails its checks",
        ),
    ],
)
def test_the_whole_stack_has_to_give_the_edited_files_and_pass(demo, upper, cause):
    demo.patch("a", replace("demo/core.py", "10", "20"))
    demo.patch("b", *upper)
    demo.run("apply")
    write_files(demo.site, {"demo/core.py": demo.read("demo/core.py").replace("20", "30")})
    before = demo.snapshot(), snapshot(demo.registry)
    assert cause in demo.run("new", "a", "--update", code=1).err
    assert (demo.snapshot(), snapshot(demo.registry)) == before
