"""A pass means that Python runs the patched file. The oracle is a real import."""

import os
import random
import shutil
import sys
import zipfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from py_compile import compile as compile_file

import pytest
from support.project import Project, check, find_python, replace, step, write_files

import patchctl
from patchctl.engine.preflight.cache import cached_report
from patchctl.target.locate import addresses

CORE = "demo/core.py"
LIMIT = replace(CORE, "10", "20")
SHOW_LIMIT = "from demo.core import LIMIT; print(LIMIT)"
EXTEND = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"
FINDER = """\
import os, sys
from importlib.machinery import PathFinder
class Finder:
    def find_spec(name, path=None, target=None):
        if path is None and os.environ.get("SERVE"):
            return PathFinder.find_spec(name, [os.environ["SERVE"]])
sys.meta_path.insert({place}, Finder)
"""


def cached(project):
    return cached_report(addresses([str(project.python)], []), [str(project.registry)])


def full(project):
    return patchctl.check(deep=True, python=project.python, registry=project.registry)


def random_copy(rng, folder, parts):
    """Something that may take the module's name, or that of a package above it."""
    depth = rng.randint(1, len(parts))
    for end in range(1, depth):
        if init := rng.choice([None, None, "# extend_path, __path__\n", EXTEND]):
            write_files(folder, {"/".join([*parts[:end], "__init__.py"]): init})
    stem = "/".join(parts[:depth])
    name = rng.choice([".py", ".pyc", "/__init__.py", "/__init__.pyc", "/data.txt"])
    write_files(folder, {stem + name: "V = 'copy'\n"})
    if name.endswith(".pyc"):
        compile_file(folder / (stem + name), folder / (stem + name))


def random_layout(rng, project, folder, parts, monkeypatch):
    random_copy(rng, folder, parts)
    way = rng.choice(["before", "after", "zip", "variable", "finder", "preload", "same folder"])
    hook = project.site / f"{folder.name}.pth"
    if way == "zip":
        folder = shutil.make_archive(folder, "zip", folder)
    if way in ("before", "zip"):
        entries = [str(folder), os.environ.get("PYTHONPATH")]
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, entries)))
    elif way == "after":
        project.add_to_path(folder)
    elif way == "variable":
        hook.write_text("import os, sys; sys.path[:0] = os.environ.get('SERVE', '').split()\n")
    elif way == "finder":
        (project.site / f"{folder.name}.py").write_text(FINDER.format(place=rng.choice([0, 99])))
        hook.write_text(f"import {folder.name}\n")
    elif way == "preload":
        hook.write_text(
            f"import sys; sys.path.insert(0, '{folder}'); import {parts[0]}; del sys.path[0]\n"
        )
    return way, folder


@pytest.mark.parametrize("seed", range(30))
def test_over_random_layouts_a_pass_is_what_a_real_import_loads(project, monkeypatch, seed):
    rng = random.Random(seed)
    parts = ["top", "middle", "leaf"][: rng.randint(1, 3)]
    path = "/".join(parts) + rng.choice([".py", "/__init__.py"])
    files = {path: "V = 'old'\n"}
    for end in range(1, len(parts)):
        if init := rng.choice([None, "\n", EXTEND]):
            files["/".join([*parts[:end], "__init__.py"])] = init
    project.install(files=files)
    project.patch("a", replace(path, "old", "new"))
    options = {"python": project.python, "registry": project.registry}

    def runs_the_patch():
        return project.execute(f"import {'.'.join(parts)} as m; print(m.V)").stdout == "new\n"

    def assert_answers_are_true():
        report = full(project)
        assert report.ok == runs_the_patch()
        assert cached(project) in ((None, report) if report.ok else (None,))

    assert patchctl.apply(**options).ok and cached(project)
    for number in range(2):
        folder = project.folder / f"extra{number}"
        way, entry = random_layout(rng, project, folder, parts, monkeypatch)
        assert_answers_are_true()
        if patchctl.apply(**options).ok:
            assert cached(project) == full(project)
        # These changes touch no file that the cache has hashed.
        monkeypatch.setenv("SERVE", str(entry))
        if way == "same folder":
            strays = [each for each in folder.rglob("*") if each.is_file()]
            names = {str(each.relative_to(folder)): each.read_bytes() for each in strays}
            write_files(project.site, {k: v for k, v in names.items() if k not in files})
        elif way != "zip":
            random_copy(rng, folder, parts)
        assert_answers_are_true()

    # Before the swap, the plan must foresee what a real import does after it.
    was_running = runs_the_patch()
    assert patchctl.revert(all=True, python=project.python).ok
    assert patchctl.apply(dry_run=True, **options).ok == was_running


def test_an_extension_module_wins_unless_the_patch_deletes_it(project):
    compiled = f"demo/core{EXTENSION_SUFFIXES[0]}"
    project.install(files={"demo/__init__.py": "", CORE: "LIMIT = 10\n", compiled: b"\0"})
    project.patch("a", LIMIT)
    assert f"Python would run {compiled}" in project.run("apply", code=1).err
    project.patch("a", step("delete", file=CORE))
    assert compiled in project.run("apply", code=1).err
    project.patch("a", check("text", file=CORE, has="10"))
    project.run("apply")
    project.patch("a", LIMIT, step("delete", file=f"demo/*{EXTENSION_SUFFIXES[-1]}"))
    project.run("apply", "--dry-run")
    project.run("apply")
    assert project.evaluate(SHOW_LIMIT) == "20" and cached(project)
    write_files(project.site, {f"demo/core{EXTENSION_SUFFIXES[1]}": b"\0"})
    assert project.run("check", "--json", code=1).states == {"a": "failed"}


def test_another_versions_extension_module_counts_only_in_a_tree(project, tmp_path):
    tag = "cp399-win_amd64.pyd" if sys.platform == "win32" else "cpython-399-x86_64-linux-gnu.so"
    files = {CORE: "LIMIT = 10\n", f"demo/core.{tag}": b"\0"}
    project.install(files=files)
    tree = shutil.copytree(project.site, tmp_path / "tree")
    project.patch("a", LIMIT)
    project.run("apply")
    assert f"Python would run demo/core.{tag}" in project.run("apply", "--site", tree, code=1).err


def test_an_added_module_is_judged_before_it_is_there(demo):
    demo.patch("a", step("copy", from_=CORE, to="demo/new/extra.py"))
    demo.run("apply", "--dry-run")
    write_files(demo.site, {"demo/new.py": ""})
    assert "demo/new.py instead" in demo.run("apply", "--dry-run", code=1).err


def test_a_deleted_module_must_not_stay_importable(project, tmp_path):
    project.install(files={"old.py": "", "argparse.py": "", "kept.py": ""})
    compile_file(project.site / "old.py", project.site / "old.pyc")
    project.patch("a", step("delete", file="old.py"), step("delete", file="argparse.py"))
    project.run("apply")
    assert "ModuleNotFoundError" in project.execute("import old").stderr
    write_files(tmp_path / "later", {"old.py": ""})
    project.add_to_path(tmp_path / "later")
    assert "later/old.py" in project.run("check", code=1).err


@pytest.mark.parametrize("init", [{"demo/__init__.py": ""}, {}], ids=["package", "namespace"])
def test_a_data_file_is_found_through_its_package(project, tmp_path, init):
    files = init | {"demo/v1.0/data.txt": "one"}
    project.install(files=files)
    project.patch("a", replace("demo/v1.0/data.txt", "one", "two"))
    write_files(tmp_path / "copy", files)
    write_files(tmp_path / "unrelated", {"demo/other.txt": ""})
    project.run("apply", env={"PYTHONPATH": str(tmp_path / "unrelated")})
    assert (
        "copy/demo" in project.run("check", code=1, env={"PYTHONPATH": str(tmp_path / "copy")}).err
    )


def test_a_template_beside_a_module_of_the_same_name_is_data(project):
    project.install(files={"demo/__init__.py": "", "demo/t.py": "", "demo/t/x.py": "X = 1\n"})
    project.patch("a", replace("demo/t/x.py", "1", "2"))
    project.run("apply")


def test_two_links_into_uvs_cache_are_two_copies(demo, tmp_path):
    other = Project(tmp_path / "other")
    for each in (demo, other):
        each.install_wheel(demo.wheel, "--cache-dir", tmp_path / "uv", "--link-mode=symlink")
    (other.site / "demo-1.0.dist-info").rename(other.site / "hidden")
    demo.patch("a", LIMIT)
    demo.run("apply", code=1, env={"PYTHONPATH": str(other.site)})
    demo.run("apply")


@pytest.mark.parametrize("minor", [9, 11, 13])
def test_python_starts_once_with_its_guard_off_and_runs_no_package(tmp_path, minor):
    project, log = Project(tmp_path / "p", find_python((3, minor))), tmp_path / "log"
    for name in ("one", "two", "three"):
        ran = f"open('{log}', 'a').write('ran')\n"
        project.install(name, files={f"{name}/__init__.py": ran, f"{name}/a/b/m.py": "X = 1\n"})
        project.patch(name, replace(f"{name}/a/b/m.py", "1", "2"), package=name)
    # Tracers wrap the other finders like this, and `find_spec` imports a module's parent.
    tracer = f"""\
import importlib.util, os, sys
open('{log}', 'a').write(os.environ['PATCHCTL_GUARD'] + ' ')
class Tracer:
    def find_spec(name, path=None, target=None):
        sys.meta_path.remove(Tracer)
        try:
            return importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, Tracer)
sys.meta_path.insert(0, Tracer)
"""
    write_files(project.site, {"tracer.py": tracer, "tracer.pth": "import tracer\n"})
    project.run("apply")
    assert log.read_text() == "off "
    assert cached(project) and log.read_text() == "off off "
    is_off = check("python", code="import os; assert os.environ['PATCHCTL_GUARD'] == 'off'")
    project.patch("guard", is_off, package="one")
    project.run("apply")


def test_in_its_own_environment_only_start_up_code_sways_patchctl(demo, tmp_path):
    """The caller has loaded a copy from its own folder, which other programs would not."""
    for folder in {Path(patchctl.__file__).parents[1], Path(pytest.__file__).parents[1]}:
        demo.add_to_path(folder)
    write_files(demo.site, {"hook.py": FINDER.format(place=0), "hook.pth": "import hook\n"})
    write_files(demo.folder, demo.files)
    demo.patch("a", LIMIT)
    code = """
        import demo.core, patchctl, sys
        before = sys.path[:], sys.modules["demo"], sys.modules["demo.core"]
        print(patchctl.{}().ok)
        assert before == (sys.path, sys.modules["demo"], sys.modules["demo.core"])
    """
    assert demo.evaluate(code.format("apply")) == demo.evaluate(code.format("check")) == "True"
    assert demo.evaluate(code.format("check"), env={"SERVE": str(demo.folder)}) == "False"


def test_setuptools_shim_does_not_stand_in_the_way_of_patching_pip_or_setuptools(tmp_path):
    project = Project(tmp_path / "p", find_python((3, 10)))
    project.evaluate("import ensurepip; ensurepip.bootstrap()")
    for name, file in [("pip", "pip/__main__.py"), ("setuptools", "setuptools/_distutils/core.py")]:
        project.patch(name, step("text", file=file, append="X = 1"), package=name, versions="*")
    project.run("apply")
    assert cached(project) == full(project)


def test_a_zip_that_appears_on_the_path_is_noticed(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "deps.zip"))
    demo.patch("a", LIMIT)
    demo.run("apply")
    with zipfile.ZipFile(tmp_path / "deps.zip", "w") as archive:
        archive.writestr("demo.py", "")
    assert "deps.zip/demo.py" in demo.run("check", code=1).err


def compile_in(project, mode, level, *, body=""):
    """Writes CORE's bytecode. With `body`, the header is true and the code is another's."""
    project.evaluate(f"""
        import marshal, py_compile as p
        mode = p.PycInvalidationMode.{mode}
        file = p.compile('{project.site / CORE}', optimize={level}, invalidation_mode=mode)
        if {body!r}:
            header = open(file, 'rb').read(16)
            open(file, 'wb').write(header + marshal.dumps(compile({body!r}, 'core.py', 'exec')))
    """)


@pytest.mark.parametrize(
    ("mode", "level", "prefix", "minor"),
    [
        *((mode, 0, False, 0) for mode in ("TIMESTAMP", "CHECKED_HASH", "UNCHECKED_HASH")),
        ("TIMESTAMP", 1, True, 0),
        ("UNCHECKED_HASH", 2, True, 9),
        ("CHECKED_HASH", 0, False, 9),
        ("TIMESTAMP", 0, False, 13),
    ],
)
def test_wrong_bytecode_is_pending_and_apply_mends_it(
    tmp_path, monkeypatch, mode, level, prefix, minor
):
    project = Project(tmp_path / "p", find_python((3, minor)) if minor else sys.executable)
    source = "'Text.'\nLIMIT = 10\nassert LIMIT\nNAN = 1e999 - 1e999\n"
    project.install(files={"demo/__init__.py": "", CORE: source})
    if prefix:
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "pyc"))
    optimised = {"PYTHONOPTIMIZE": str(level or "")}
    project.patch("a", LIMIT)
    project.run("apply")
    compile_in(project, mode, level)
    assert cached(project) == full(project) and full(project).ok

    compile_in(project, mode, level, body="LIMIT = 10")
    assert project.evaluate(SHOW_LIMIT, env=optimised) == "10"
    assert project.run_without_registry("check", "--json", code=1).states == {"a": "pending"}
    assert project.run("apply", "--json").states == {"a": "applied"}
    assert project.evaluate(SHOW_LIMIT, env=optimised) == "20"
    project.run("check")


def test_bytecode_that_python_would_discard_is_no_fault(demo):
    demo.patch("a", LIMIT)
    demo.run("apply")
    compile_in(demo, "TIMESTAMP", 0, body="LIMIT = 10")
    os.utime(demo.site / CORE, (1, 1))
    assert cached(demo) == full(demo)
    assert demo.evaluate(SHOW_LIMIT) == "20"


def test_honest_bytecode_is_accepted_without_compiling(demo, monkeypatch):
    demo.patch("a", LIMIT)
    demo.run("apply")
    demo.evaluate(SHOW_LIMIT)
    monkeypatch.delattr("patchctl.target.compiler._compile")
    assert cached(demo)


def test_a_patch_that_itself_puts_a_copy_first_is_rolled_back(demo, tmp_path):
    write_files(tmp_path / "copy", demo.files)
    hook = f"import sys; sys.path.insert(0, {str(tmp_path / 'copy')!r})\n"
    parts = [replace("demo/core.py", "10", "20"), step("copy", source="hook", to="demo.pth")]
    demo.patch("a", *parts, files={"hook": hook})
    assert demo.run("apply", "--json", code=1).states == {"a": "failed"}
    assert not (demo.site / "demo.pth").exists()


@pytest.fixture
def rivals(project):
    """Patch `a` adds a package that Python would import instead of the module that `b` patches."""
    project.install("one", files={"ns/one.py": ""})
    project.install("two", files={"ns/two.py": "V = 'old'\n"})
    added = step("copy", source="new.py", to="ns/two/__init__.py")
    project.patch("a", added, package="one", files={"new.py": "V = 'other'\n"})
    project.patch("b", replace("ns/two.py", "old", "new"), package="two")
    return project


@pytest.mark.parametrize(("first", "then"), [([], []), (["b"], []), (["b"], ["a"])])
def test_a_file_added_to_one_distribution_may_not_shadow_anothers_patch(rivals, first, then):
    if first:
        rivals.run("apply", *first)
    before = rivals.snapshot()

    assert rivals.run("apply", *then, "--json", code=1).states["b"] == "failed"
    assert rivals.snapshot() == before


def test_a_shadow_that_was_there_before_does_not_stop_another_distributions_patch(rivals):
    rivals.run("apply", "b")
    write_files(rivals.site, {"ns/two/__init__.py": ""})
    added = step("copy", source="new.py", to="ns/extra.py")
    rivals.patch("c", added, package="one", files={"new.py": ""})

    assert rivals.run("apply", "c", "--json").states == {"c": "applied"}
