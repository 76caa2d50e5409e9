"""`refresh --all`, series, and builds that no index has."""

import shutil

import pytest
from support.project import check, replace, snapshot, step, write_files
from support.wheels import make_wheel

DATA = "demo/data.txt"


def lines(*texts):
    return "".join(f"{text}\n" for text in texts)


def diff(old, new, path=DATA):
    hunk = lines("@@ -1,5 +1,5 @@", " a", " b", f"-{old}", f"+{new}", " d", " e")
    return f"--- a/{path}\n+++ b/{path}\n{hunk}"


def files(first="a", middle="c"):
    return {
        "demo/__init__.py": "",
        DATA: lines(first, "b", middle, *"de"),
        "demo/o": lines(*"abcde"),
    }


@pytest.mark.parametrize("source", [["1.diff", "2.diff"], "*.diff"])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_step_with_several_sources_is_carried_over_whole(project, index, source, reverse):
    wheels = [make_wheel(index, "demo", v, files(top)) for v, top in [("1.0", "a"), ("1.1", "A")]]
    project.install_wheel(wheels[1])
    sides = ("x", "c") if reverse else ("c", "x")
    diffs = {"1.diff": diff(*sides), "2.diff": diff(*sides, "demo/o")}
    parts = [step("diff", source=source, reverse=reverse), replace(DATA, "x", "y")]
    project.patch("a", *parts, versions="==1.0", files=diffs)
    assert f"merged {DATA}" in project.run("refresh", "a", "-q").text
    for wheel, top in zip(wheels, "aA", strict=True):
        project.install_wheel(wheel)
        project.run("apply")
        assert (project.read(DATA), project.read("demo/o")) == (
            lines(top, *"byde"),
            lines(*"abxde"),
        )


def test_all_carries_what_it_can_and_names_the_rest(project, index):
    for version in ("0.9", "1.0"):
        make_wheel(index, "demo", version, files())
    project.install("demo", "1.1", files("A"))
    write_files(
        project.registry, {"demo+0.9.patch": diff("c", "w"), "demo+1.0.patch": diff("c", "x")}
    )
    project.patch("fine", replace("demo/o", "a", "1"))
    project.patch("widened", replace("demo/o", "b", "2"), versions="==1.0")
    project.patch("broken", replace("demo/o", "absent", "3"), versions="==1.0")
    fine = snapshot(project.registry / "fine")
    assert "broken is not carried over" in project.run("refresh", "--all", code=1).err
    shutil.rmtree(project.registry / "broken")
    assert project.run("refresh", "--all", "--json").json["changed"] is False
    project.run("apply")
    assert (project.read(DATA), project.read("demo/o")) == (lines(*"Abxde"), lines(*"12cde"))
    assert snapshot(project.registry / "fine") == fine
    project.run("refresh", code=2)


@pytest.mark.parametrize("version", ["1.1+rocm6", "1.1.dev3"])
def test_a_build_that_no_index_has_is_taken_as_installed(project, index, version):
    make_wheel(index, "demo", "1.1", files(middle="another build"))
    project.install("demo", version, files("A"))
    write_files(project.registry, {"demo+1.0.patch": diff("c", "x")})
    hint = project.run("apply", code=1).err.partition("To carry it over: patchctl ")[2]
    project.run(*hint.splitlines()[0].split())
    project.run("apply")
    assert project.read(DATA) == lines(*"Abxde")


def test_checks_that_also_pass_unpatched_are_named(project, index):
    make_wheel(index, "demo", "1.0", files())
    project.install("demo", "1.1", files())
    project.patch("a", replace(DATA, "c", "x"), check("import", module="demo"), versions="==1.0")
    assert "prove nothing" in project.run("refresh", "a", "-q").text
    project.run("apply")
    write_files(project.site, {DATA: lines(*"abyde")})
    assert "prove nothing" in project.run("new", "a", "--update", "-q").text


def test_retire_prints_its_conclusion_and_knows_the_installed_build(project, index):
    for version, middle in [("1.0", "c"), ("1.1", "C"), ("1.2", "C")]:
        make_wheel(index, "demo", version, files(middle=middle))
    project.install("demo", "1.3.dev1", files(middle="x"))
    write_files(project.registry, {"demo+1.0.patch": diff("c", "x")})
    assert "patchctl retire demo+1.0" in project.run("refresh", "demo+1.0", code=1).err
    shown = project.run("retire", "demo+1.0").out
    assert "demo 1.1 to 1.2 (2 releases): conflict\ndemo 1.3.dev1: upstream" in shown
    assert "hunk" not in shown
    project.run("retire", "demo+1.0", "--remove")
    assert not snapshot(project.registry)


def test_a_deleted_file_that_the_release_changed_is_a_conflict(project, index):
    wheels = [make_wheel(index, "demo", v, files(top)) for v, top in [("1.0", "a"), ("1.1", "A")]]
    project.install_wheel(wheels[1])
    text = f"--- a/{DATA}\n+++ /dev/null\n@@ -1,5 +0,0 @@\n" + lines(*(f"-{c}" for c in "abcde"))
    project.patch("a", step("diff", source="1.diff"), versions="==1.0", files={"1.diff": text})
    assert "does not merge cleanly" in project.run("refresh", "a", code=1).err
