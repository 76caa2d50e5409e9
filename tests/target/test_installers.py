"""Living with pip, uv and Python's bytecode."""

import os

import pytest
from support.project import Project, check, replace, snapshot, step

CORE = "demo/core.py"
SHOW_LIMIT = "import demo.core as core; print(core.LIMIT)"
EVERYTHING = [
    replace(CORE, "LIMIT = 10", "LIMIT = 20"),
    step("copy", from_=CORE, to="demo/new/copy.py"),
    step("link", target="core.py", to="demo/alias.py"),
    step("link", target="new", to="demo/folder-link"),
    step("delete", file="demo/data.txt"),
]


@pytest.mark.parametrize("mode", ["hardlink", "symlink", "copy", "clone"])
def test_uvs_cache_and_a_sibling_venv_are_untouched(demo, tmp_path, mode):
    sibling, cache = Project(tmp_path / "sibling"), tmp_path / "uv-cache"
    for project in (demo, sibling):
        project.install_wheel(demo.wheel, f"--link-mode={mode}", "--cache-dir", cache)
    if mode in ("hardlink", "symlink"):
        assert (demo.site / CORE).samefile(sibling.site / CORE)
    before = [snapshot(cache), sibling.snapshot(), demo.snapshot()]
    demo.patch("a", *EVERYTHING, check("import", module="demo.core"))
    demo.patch("b", replace(CORE, "hello", "howdy"))

    demo.run("apply")
    assert (demo.evaluate(SHOW_LIMIT), sibling.evaluate(SHOW_LIMIT)) == ("20", "10")
    assert [snapshot(cache), sibling.snapshot()] == before[:2]
    demo.run("revert", "a")
    assert "howdy" in demo.read(CORE)
    demo.run("revert", "--all")
    assert [snapshot(cache), sibling.snapshot(), demo.snapshot()] == before


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("uninstaller", ["pip", "uv"])
def test_an_uninstall_leaves_nothing_of_the_package(demo, installer, uninstaller):
    demo.install_wheel(demo.wheel, installer=installer)
    demo.patch("a", *EVERYTHING)
    demo.run("apply")
    demo.assert_record_is_true()
    demo.evaluate("import demo.new.copy, demo.alias")
    if uninstaller == "pip":
        demo.pip("uninstall", "--yes", "demo")
    else:
        demo.uv("uninstall", "demo")
    # These two stay so that `check` can tell that the patch is gone.
    assert set(os.listdir(demo.site)) == {".patchctl-expected.json", ".patchctl-receipt"}
    demo.run("revert", "--all")
    assert os.listdir(demo.site) == []


@pytest.mark.parametrize(("installer", "ending"), [("pip", b"\r\n"), ("uv", b"\n")])
def test_record_keeps_its_line_ends_and_comes_back_to_the_byte(demo, installer, ending):
    demo.install_wheel(demo.wheel, installer=installer)
    record = demo.site / "demo-1.0.dist-info/RECORD"
    record.write_bytes(record.read_bytes() + b"../../../bin/tool,," + ending + b'"a,b.txt",,')
    before = record.read_bytes()
    demo.patch("a", *EVERYTHING)
    demo.run("apply")
    assert record.read_bytes().count(ending) == record.read_bytes().count(b"\n")
    demo.run("revert", "--all")
    assert record.read_bytes() == before


@pytest.mark.parametrize("level", [0, 1, 2])
def test_unchecked_hash_bytecode_does_not_outlive_its_source(demo, level):
    def compile_and_show():
        variables = {"PYTHONOPTIMIZE": str(level or "")}
        shown = demo.evaluate(SHOW_LIMIT, env=variables)
        code = "import compileall, py_compile as p, demo; compileall.compile_dir(demo.__path__[0], "
        demo.evaluate(
            code + "force=True, invalidation_mode=p.PycInvalidationMode.UNCHECKED_HASH)",
            env=variables,
        )
        return shown

    demo.patch("a", EVERYTHING[0])
    assert compile_and_show() == "10"
    demo.run("apply")
    assert compile_and_show() == "20"
    demo.run("revert", "--all")
    assert compile_and_show() == "10"


def test_bytecode_that_a_failed_check_wrote_is_rolled_back_too(demo):
    code = (
        "import py_compile as p, demo.core as c\n"
        "p.compile(c.__file__, invalidation_mode=p.PycInvalidationMode.UNCHECKED_HASH)\n"
        "raise SystemExit(1)"
    )
    demo.patch("a", EVERYTHING[0], check("python", code=code))
    demo.run("apply", code=1)
    assert demo.evaluate(SHOW_LIMIT) == "10"


def test_same_size_edits_within_a_second_beat_a_bytecode_cache_that_we_cannot_see(demo, tmp_path):
    elsewhere = {"PYTHONPYCACHEPREFIX": str(tmp_path / "pyc")}
    for limit in ("11", "12", "13"):
        demo.patch("a", replace(CORE, "10", limit))
        demo.run("apply")
        assert demo.evaluate(SHOW_LIMIT, env=elsewhere) == limit


def test_a_deleted_package_does_not_stay_importable(project):
    project.install(files={"demo/__init__.py": "", "demo/old/__init__.py": ""}, installer="pip")
    project.patch("a", step("delete", file="demo/old"))
    project.run("apply")
    assert "ModuleNotFoundError" in project.execute("import demo.old").stderr


def test_relaxing_a_requirement_satisfies_pip_check(project):
    project.install("other", "2.0", {"other.py": ""})
    project.install(files={"demo.py": ""}, requires=["other<2"], installer="pip")
    before = project.snapshot()
    with pytest.raises(AssertionError, match="has requirement other<2"):
        project.pip("check")
    project.patch(
        "a", replace("{dist-info}/METADATA", "Requires-Dist: other<2", "Requires-Dist: other")
    )
    project.run("apply")
    assert "No broken requirements" in project.pip("check")
    project.assert_record_is_true()
    project.run("revert", "--all")
    assert project.snapshot() == before
