"""`when`, `requires`, lists of packages and lists of diffs."""

import pytest
from support.project import check, replace, step, write_files

CORE = "demo/core.py"
LIMIT = replace(CORE, "LIMIT = 10", "LIMIT = 20")
OTHER = replace("other/m.py", "X = 1", "X = 2")


def change(path, old, new):
    return f"--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n-{old}\n+{new}\n"


@pytest.fixture
def two(demo):
    demo.other = demo.install("other", "1.0", {"other/m.py": "X = 1\n"})
    return demo


def test_when_installed_follows_the_other_package(demo):
    demo.patch("a", LIMIT, when={"installed": ["Other>=2"]})
    demo.install("other", "1.0", {"other.py": ""})
    assert demo.run("apply", "--json").states == {"a": "not-needed"}
    demo.install("other", "2.0", {"other.py": ""})
    for run in (demo.run, demo.run_without_registry):
        assert run("check", "--json", code=1).states == {"a": "pending"}
    assert demo.run("apply", "--json").states == {"a": "applied"}


def test_apply_reads_the_variables_and_check_goes_by_what_it_saw(demo):
    demo.patch("a", LIMIT)
    manifest = demo.registry / "a/patch.toml"
    manifest.write_text('when = { env = { GPU_ARCH = "gfx942" } }\n' + manifest.read_text())
    asked = {"GPU_ARCH": "gfx942"}
    for at_apply, at_check, state in (({}, asked, "not-needed"), (asked, {}, "applied")) * 2:
        assert demo.run("apply", "--json", env=at_apply).states == {"a": state}
        assert demo.run("check", "--json", env=at_check).states == {"a": state}
        deep = demo.run_without_registry("check", "--deep", "--json", env=at_check)
        assert deep.states == {"a": state}


@pytest.mark.parametrize("when", [{"instaled": "x"}, {"installed": "x >"}, {"installed": "x[y]"}])
def test_a_bad_condition_is_named(demo, when):
    demo.patch("a", LIMIT, when=when)
    assert "patch.toml:3: when: insta" in demo.run("lint", code=2).err


def test_a_patch_is_never_in_place_without_one_that_it_requires(two):
    two.patch("z-base", OTHER, package="other")
    two.patch("use", LIMIT, requires=["z-base"])
    assert two.run("apply", "use", "--json").states == {"use": "applied", "z-base": "applied"}
    assert "it requires z-base, which is to go" in two.run("revert", "z-base", code=1).err
    two.install_wheel(two.other)
    two.run_without_registry("check", "use", code=1)
    two.run("apply")
    two.run("revert", "z-base", "use")


@pytest.mark.parametrize(
    ("keys", "state"),
    [({"versions": "<1", "fixed_in": "1.0"}, "applied"), ({"marker": "os_name == ''"}, "conflict")],
)
def test_only_a_fixed_release_stands_in_for_a_required_patch(two, keys, state):
    two.patch("base", OTHER, package="other", **keys)
    two.patch("use", LIMIT, requires="base")
    assert two.run("apply", "--json", code=None).states == {"base": "not-needed", "use": state}


def test_a_list_means_whichever_is_installed(demo):
    demo.patch("a", LIMIT, package=["demo-rocm", "demo"])
    (row,) = demo.run("apply", "--json").json["patches"]
    assert (row["package"], row["state"]) == ("demo", "applied")
    demo.patch("a", LIMIT, package=["absent", "missing"])
    assert "absent is not installed" in demo.run("apply", code=1).err


def test_one_patch_spans_two_distributions(two):
    before = two.snapshot()
    diff = change(CORE, "LIMIT = 10", "LIMIT = 20") + change("src/other/m.py", "X = 1", "X = 2")
    both = check("python", code="import demo.core as c, other.m as m; assert c.LIMIT + m.X == 22")
    parts = [step("diff", source="d"), replace("demo/data.txt", "one", "1"), both]
    parts.append(check("text", file="other/m.py", has="X = 2"))
    two.patch("a", *parts, package=["demo", "other"], files={"d": diff})
    rows = two.run("apply", "--json").json["patches"]
    assert [(row["package"], row["state"]) for row in rows] == [
        ("demo", "applied"),
        ("other", "applied"),
    ]
    two.assert_record_is_true()
    two.run_without_registry("check", "--deep")
    two.install_wheel(two.other)
    two.run_without_registry("check", code=1)
    two.run("apply")
    two.run("revert", "a")
    assert two.snapshot() == before


@pytest.mark.parametrize("kind", ["text", "diff"])
def test_an_optional_patch_fails_where_a_fork_provides_its_files(project, kind):
    part = OTHER if kind == "text" else step("diff", source="d")
    files = {"d": change("python/other/m.py", "X = 1", "X = 2")}
    project.patch("a", part, package="other", optional=True, files=files)
    assert project.run("apply", "--json").states == {"a": "not-needed"}
    project.install("other-rocm", "1.0", {"other/m.py": "X = 1\n"})
    for run, verb in ((project.run, "apply"), (project.run_without_registry, "check")):
        said = run(verb, code=1).err
        assert "other-rocm provides other/m.py" in said and '["other", "other-rocm"]' in said


@pytest.mark.parametrize("source", ["series/*.diff", ["series/2.diff", "series/1*.diff"]])
def test_a_list_or_a_glob_of_diffs_is_a_series(demo, source):
    files = {
        "series/2.diff": change(CORE, "LIMIT = 10", "LIMIT = 11"),
        "series/10.diff": change(CORE, "LIMIT = 11", "LIMIT = 12"),
    }
    demo.patch("a", step("diff", source=source), files=files)
    demo.run("apply")
    assert "LIMIT = 12" in demo.read(CORE)
    write_files(demo.registry / "a", {"series/11.diff": change(CORE, "LIMIT = 12", "LIMIT = 13")})
    assert demo.run("check", "--json", code=1).states == {"a": "outdated"}
    demo.run("apply")
    assert "LIMIT = 13" in demo.read(CORE)
    demo.run_without_registry("check", "--deep")


def test_a_glob_that_matches_no_diff_is_an_error(demo):
    demo.patch("a", step("diff", source="*.diff"))
    assert "steps[1].source: no file matches" in demo.run("lint", code=2).err
