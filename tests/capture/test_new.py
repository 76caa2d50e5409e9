"""`edit`, `new` and `add`: making a patch."""

import hashlib
import shutil

import pytest
from support.project import Project, replace, snapshot, write_files
from support.wheels import make_wheel, real_wheel

CORE = "demo/core.py"


def change(project, path, old, new):
    """In place, as `sed` without -i or many an editor does."""
    with (project.site / path).open("r+b") as file:
        data = file.read().replace(old.encode(), new.encode())
        file.seek(0)
        file.write(data)
        file.truncate()


def package_files(project):
    return {
        name: each
        for name, each in project.snapshot().items()
        if name.startswith(("demo/", "requests/"))
    }


def applied_afresh(project, tmp_path, wheel):
    fresh = Project(tmp_path / f"fresh-{len(list(tmp_path.iterdir()))}")
    fresh.install_wheel(wheel)
    fresh.run("apply", "--registry", project.registry)
    return package_files(fresh)


def test_edits_in_place_become_a_patch_that_gives_the_same_files(demo, index, tmp_path):
    shutil.copy(demo.wheel, index)
    before = demo.snapshot()
    change(demo, CORE, "10", "20")
    (demo.site / "demo/data.txt").unlink()
    added = {"demo/tests/new file.py": "X = 1", "demo/blob.bin": b"\0\xff", "demo/empty.py": ""}
    write_files(demo.site, added)
    demo.evaluate("import demo.core")
    wanted = package_files(demo)
    litter = ["core.py~", ".core.py.swp", "core.py.orig", "#core.py#", ".DS_Store"]
    write_files(demo.site / "demo", dict.fromkeys(litter, "litter"))

    assert demo.run("new", "mine", "--package", "Demo", "--json").states == {"mine": "applied"}

    assert applied_afresh(demo, tmp_path, demo.wheel) == wanted
    demo.run("check")
    for name in litter:
        (demo.site / "demo" / name).unlink()
    demo.assert_record_is_true()
    demo.run("revert", "mine")
    assert demo.snapshot() == before


def test_on_a_real_package(project, tmp_path):
    wheel = real_wheel("requests==2.32.3")
    project.install_wheel(wheel)
    change(project, "requests/adapters.py", "DEFAULT_POOLSIZE = 10", "DEFAULT_POOLSIZE = 64")
    project.run("new", "pool", "--package", "requests", "--summary", "A larger pool")
    assert applied_afresh(project, tmp_path, wheel) == package_files(project)


@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_edit_protects_the_cache_and_needs_no_index(demo, index, tmp_path, mode):
    demo.install_wheel(demo.wheel, f"--link-mode={mode}", "--cache-dir", tmp_path / "uv")
    cache = snapshot(tmp_path / "uv")
    assert str(demo.site / CORE) in demo.run("edit", "demo", "core.py").out
    change(demo, CORE, "10", "20")
    assert "warning" not in demo.run("new", "mine", "--package", "demo").text
    demo.run("edit", "demo")
    change(demo, "demo/data.txt", "one", "1")
    demo.run("new", "mine", "--update")
    assert snapshot(tmp_path / "uv") == cache
    assert applied_afresh(demo, tmp_path, demo.wheel)[CORE] == package_files(demo)[CORE]


@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_an_edit_through_a_link_says_how_to_clean_the_cache(demo, index, tmp_path, mode):
    shutil.copy(demo.wheel, index)
    demo.install_wheel(demo.wheel, f"--link-mode={mode}", "--cache-dir", tmp_path / "uv")
    change(demo, CORE, "10", "20")
    assert "uv cache clean demo" in demo.run("new", "mine", "--package", "demo", "-q").text
    demo.run("revert", "--all")
    assert "LIMIT = 10" in demo.read(CORE)


def test_edits_on_top_of_a_patch_stack_on_it_or_fold_into_it(demo, tmp_path):
    demo.patch("z", replace(CORE, "LIMIT = 10", "LIMIT = 20"))
    manifest = demo.registry / "z/patch.toml"
    manifest.write_text("# why\n" + manifest.read_text())
    demo.run("apply")
    change(demo, CORE, "hello", "howdy")
    demo.run("new", "z", "--update")
    assert manifest.read_text().startswith("# why\n")

    change(demo, CORE, "20", "30")
    assert "--update" in demo.run("new", "z", "--package", "demo", code=2).err
    demo.run("new", "a", "--package", "demo")
    assert 'after = ["z"]' in (demo.registry / "a/patch.toml").read_text()
    change(demo, CORE, "30", "40")
    assert "patchctl new a --update" in demo.run("new", "z", "--update", code=1).err
    demo.run("new", "a", "--update")
    assert sorted(snapshot(demo.registry / "a")) == ["fix.diff", "patch.toml"]
    assert demo.states() == {"a": "applied", "z": "applied"}
    assert applied_afresh(demo, tmp_path, demo.wheel) == package_files(demo)


@pytest.mark.parametrize(
    ("new", "on_index", "code", "said"),
    [
        ("10", None, 1, "has no edits"),
        ("20", None, 3, "patchctl edit demo"),
        ("20", {CORE: "another build"}, 1, "does not have the originals of demo/core.py"),
        ("(", "the same", 1, "does not compile"),
    ],
)
def test_a_failure_leaves_the_registry_and_the_edit_as_they_were(
    demo, index, new, on_index, code, said
):
    if on_index:
        make_wheel(index, "demo", "1.0", demo.files if on_index == "the same" else on_index)
    change(demo, CORE, "10", new)
    before = demo.snapshot()
    assert said in demo.run("new", "mine", "--package", "demo", code=code).err
    assert demo.snapshot() == before and not demo.registry.exists()


def test_a_diff_is_imported_only_if_it_fits(demo, index):
    diff = "--- a/src/demo/data.txt\n+++ b/src/demo/data.txt\n@@ -1 +1 @@\n-one\n+1\n"
    write_files(
        demo.folder, {"pr.txt": diff, "bad.diff": diff.replace("one", "nil"), "page": "<html>"}
    )
    arguments = ["new", "pr", "--package", "demo", "--diff"]
    for file, code in (("bad.diff", 1), ("page", 2), ("absent", 2)):
        demo.run(*arguments, file, code=code)
        assert not demo.registry.exists()
    demo.run(*arguments, "pr.txt")
    assert demo.run("apply", "--json").states == {"pr": "applied"}


def test_a_watch_outlasts_an_upgrade_and_trips_on_a_change(demo):
    demo.run("new", "w", "--package", "demo", "--watch", "demo.core:absent", code=2)
    demo.run("new", "w", "--package", "demo", "--watch", "demo.core:double")
    demo.install("demo", "1.1", demo.files | {CORE: demo.files[CORE].replace("hello", "hi")})
    assert demo.run("apply", "--json").states == {"w": "applied"}
    demo.install("demo", "1.2", demo.files | {CORE: demo.files[CORE].replace("* 2", "* 3")})
    assert "demo.core:double has changed" in demo.run("check", code=1).err


def test_add_lists_and_copies_the_bundled_patches(project):
    listed = [patch["id"] for patch in project.run("add", "--json").json["patches"]]
    assert "transformers-symlink" in listed and not project.registry.exists()
    assert "did you mean" in project.run("add", listed[0], "transformers", code=2).err
    assert not project.registry.exists()
    project.run("add", *listed)
    assert project.run("apply", "--json").states == dict.fromkeys(listed, "not-needed")
    assert project.run("add", listed[0], "--json").json["changed"] is False
    with (project.registry / listed[0] / "patch.toml").open("a") as manifest:
        manifest.write("# mine\n")
    project.run("add", listed[0], code=2)


def test_edits_that_undo_the_whole_patch_are_not_folded_in(demo):
    demo.patch("a", replace(CORE, "10", "20"))
    demo.run("apply")
    change(demo, CORE, "20", "10")
    assert "undo all of a" in demo.run("new", "a", "--update", code=1).err


@pytest.mark.parametrize("verb", ["new", "record"])
def test_a_whole_file_says_what_it_replaces_and_metadata_is_carried(project, index, verb):
    def release(version, engine):
        files = {"demo/__init__.py": "", "demo/engine.bin": engine}
        return make_wheel(index, "demo", version, files, requires=["pinned==1"])

    wheels = [release("1.0", b"\0one"), release("1.1", b"\0one"), release("1.2", b"\0two")]
    project.install_wheel(wheels[0])
    script = f"""\
import os, pathlib
os.chdir({str(project.site)!r})
pathlib.Path("demo/engine.bin").write_bytes(b"\\0ours")
pathlib.Path("demo/added.bin").write_bytes(b"\\0added")
metadata = pathlib.Path("demo-1.0.dist-info/METADATA")
metadata.write_bytes(metadata.read_bytes().replace(b"==1", b""))
"""
    if verb == "new":
        project.evaluate(script)
    project.run(
        verb, "a", *(["--package", "demo"] if verb == "new" else ["--", "python", "-c", script])
    )
    manifest = (project.registry / "a/patch.toml").read_text()
    digest = hashlib.sha256(b"\0one").hexdigest()
    assert f'replaces = "{digest}"' in manifest
    assert 'replaces = "nothing"' in manifest
    assert "made to replace" in project.run("refresh", "a", "--to", "1.2", code=1).err
    project.run("refresh", "a", "--to", "1.1")
    project.install_wheel(wheels[1])
    project.run("apply")
    assert "Version: 1.1\nRequires-Dist: pinned\n" in project.read("demo-1.1.dist-info/METADATA")
