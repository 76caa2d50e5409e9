"""Variables and globs in a manifest's paths."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.project import check, replace, snapshot, step, write_files

import patchctl
from patchctl.system.paths import glob_parts, glob_regex, parents
from patchctl.system.walk import walk

LIMIT = replace("demo/core.py", "10", "20")
PIN = {"url": "file:///x", "sha256": "0" * 64}


@pytest.mark.parametrize(
    ("part", "keys", "key"),
    [
        (step("archive", to="$POOL/x", **PIN), {}, "steps[1].to"),
        (step("archive", to="/opt/x", root="${POOL}", **PIN), {}, "steps[1].root"),
        (step("archive", to="~someone/x", **PIN), {}, "steps[1].to"),
        (step("copy", from_="demo", to="~/x"), {}, "steps[1].to"),
        (step("copy", from_="$(pwd)/x", to="x"), {}, "steps[1].from"),
        (step("copy", source="$HOME/x", to="x"), {}, "steps[1].source"),
        (step("link", target="a$$$POOL", to="x"), {}, "steps[1].target"),
        (step("delete", file="demo/$NAME"), {}, "steps[1].file"),
        (step("backport", release="2", sha256="0" * 64, files=["$X"]), {}, "steps[1].files"),
        (check("files", glob="$POOL/*"), {}, "checks[1].glob"),
        (LIMIT, {"purge": ["$HOME/.cache/demo"]}, "purge"),
    ],
)
def test_a_variable_is_refused(project, part, keys, key):
    project.patch("a", part, **keys)
    with pytest.raises(patchctl.RegistryError) as raised:
        patchctl.lint(registry=project.registry)
    (problem,) = raised.value.problems
    assert problem.key == key and "is not expanded" in problem.message


def test_a_name_with_a_dollar_is_reachable_and_so_is_its_stored_patch(project):
    project.install(files={"demo/A$B.txt": "$old\n", "demo/A$1.txt": ""})
    parts = [replace("demo/A$$B.txt", "$old", "$new"), step("delete", file="demo/A$1.txt")]
    project.patch("a", *parts, check("files", glob="demo/*$$B.txt", count=1))
    project.run("apply")
    assert project.read("demo/A$B.txt") == "$new\n"
    project.run_without_registry("check", "--deep")


PATHS = ["a", "b/a", "b/.a", "b/b/a.so", "b/b/b/a", ".b/a.so", "[b]/a"]
TOKENS = ["a", "b", ".", "*", "**", "?", "[ab]", "[!a]", "[[]", "*.so"]
NAMES = st.lists(st.sampled_from(TOKENS), min_size=1, max_size=2).map("".join)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("[tree]")
    write_files(folder, dict.fromkeys(PATHS, ""))
    return folder


@given(st.lists(NAMES.filter(lambda name: name.strip(".")), min_size=1, max_size=3).map("/".join))
def test_a_glob_finds_on_disk_what_it_matches_in_a_package(tree, pattern):
    everything = {name for path in PATHS for name in (path, *parents(path))}
    wanted = {
        f"{tree.as_posix()}/{name}" for name in everything if glob_regex(pattern).fullmatch(name)
    }
    assert set(walk(tree.as_posix(), glob_parts(pattern))) == wanted


def test_purge_and_the_files_check_cross_folders_but_no_link(demo, tmp_path):
    home = tmp_path / "[home]"
    stale = ["k.so", "a/.k.so", "a/b/k.so"]
    write_files(home / ".cache/demo", dict.fromkeys([*stale, "a/keep"], ""))
    write_files(home, {"mine/k.so": ""})
    (home / ".cache/demo/link").symlink_to(home / "mine")
    (home / ".cache/demo/loop").symlink_to(".")
    pattern, variables = "~/.cache/demo/**/*.so", {"HOME": str(home)}
    demo.patch("a", check("files", glob=pattern, count=3))
    demo.run("apply", env=variables)
    demo.patch("a", LIMIT, purge=[pattern])
    demo.run("apply", env=variables)
    left = [name for name, each in snapshot(home).items() if isinstance(each, tuple)]
    assert sorted(left) == [".cache/demo/a/keep", "mine/k.so"]


@pytest.mark.parametrize(
    "pattern", ["~/.cache/**/*", "~/.cache/**/*.so", "~/.cache/*/**", "~/**/cache", "/**/x_cache"]
)
def test_purge_searches_only_one_programs_cache(project, pattern):
    project.patch("a", LIMIT, purge=[pattern])
    assert "must come after the name of one cache" in project.run("lint", code=2).err
