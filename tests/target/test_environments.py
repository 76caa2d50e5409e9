"""The places where people keep their packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import uv
from support.project import (
    Project,
    check,
    find_python,
    pythons,
    replace,
    snapshot,
    step,
    write_files,
)
from support.wheels import pip

CORE = "demo/core.py"
LIMIT = replace(CORE, "LIMIT = 10", "LIMIT = 20")
IS_20 = check("python", code="from demo.core import LIMIT; assert LIMIT == 20")


def round_trip(project, folder, *arguments, **options):
    """Applies and reverts, and shows that `folder` alone took the change."""
    project.patch("a", LIMIT, IS_20, check("import", module="demo.core"))
    before = snapshot(folder)
    project.run("apply", *arguments, **options)
    assert "LIMIT = 20" in (folder / CORE).read_text()
    project.run_without_registry("check", *arguments, **options)
    project.run("revert", "--all", *arguments, **options)
    assert snapshot(folder) == before


@pytest.mark.parametrize("minor", range(9, 16))
def test_every_target_version(demo, tmp_path, minor):
    project = Project(tmp_path / "other", find_python((3, minor)))
    project.install_wheel(demo.wheel)
    round_trip(project, project.site, "--python", project.venv)
    project.patch("b", replace(CORE, "hello", "hi"), marker=f"python_version != '3.{minor}'")
    assert project.states()["b"] == "not-needed"


def test_a_patch_must_compile_under_the_target_and_not_under_patchctl(demo, tmp_path):
    old = Project(tmp_path / "old", find_python((3, 9)))
    old.install_wheel(demo.wheel)
    old.patch("a", step("text", file=CORE, append="match LIMIT:\n    case 1: pass"))
    assert "does not compile under Python 3.9" in old.run("apply", code=1).err


def test_syntax_newer_than_patchctls_own_interpreter(tmp_path):
    if max(pythons()) < (3, 12) or sys.version_info >= (3, 12):
        pytest.skip("needs a target with syntax that this interpreter lacks")
    project = Project(tmp_path / "new", find_python())
    source = "import json\ntype Pair[T] = tuple[T, T]\ndef first[T](pair: Pair[T], a=1) -> T:\n"
    project.install(files={"demo.py": source + "    return json and pick(pair, f'{'x'}')\n"})
    project.patch(
        "a",
        step("ast", file="demo.py", within="first", match="pick($P, $$$REST)", rewrite="$P[0]"),
        step("lazy-import", file="demo.py", module="json"),
        step("add-import", file="demo.py", statement="import os"),
        check("signature", target="demo:first", has="pair"),
    )
    project.run("apply")
    assert project.evaluate("import demo; print(demo.first((7, 8)))") == "7"


@pytest.mark.parametrize(
    ("program", "said"),
    [("absent", "neither an interpreter"), ("/bin/true", "does not answer as Python")],
)
def test_what_is_no_interpreter(demo, program, said):
    demo.patch("a", LIMIT)
    assert said in demo.run("apply", "--python", program, code=2).err


def test_a_target_that_is_too_old(demo):
    assert "targets start at 3.9" in demo.run("status", "--python", find_python((3, 8)), code=2).err


def test_a_venv_made_by_uv_with_a_pth_file_that_prints(demo):
    shutil.rmtree(demo.venv)
    subprocess.run(
        [uv.find_uv_bin(), "venv", "-q", "--python", sys.executable, demo.venv], check=True
    )
    demo.install_wheel(demo.wheel)
    (demo.site / "noisy.pth").write_text(
        "import atexit; print('hello'); atexit.register(print, 'bye')\n"
    )
    round_trip(demo, demo.site)


def test_condas_layout(demo, tmp_path):
    """Hard links into a package cache, RECORD included, and a second name for the library."""
    info = demo.site / "demo-1.0.dist-info"
    (info / "INSTALLER").write_text("conda")
    (info / "direct_url.json").write_text('{"dir_info": {}, "url": "file:///build/work"}')
    shutil.copytree(demo.site, tmp_path / "pkgs", copy_function=os.link)
    (demo.venv / "lib/python3.1").symlink_to(demo.site.parent.name)
    cache = snapshot(tmp_path / "pkgs")
    demo.add_to_path(demo.venv / "lib/python3.1/site-packages")
    demo.patch("a", LIMIT)
    demo.run("apply")
    assert snapshot(tmp_path / "pkgs") == cache
    assert len(demo.run("revert", "--all", "--json").json["patches"]) == 1
    assert "LIMIT = 10" in demo.read(CORE)


def test_the_user_site(demo, tmp_path):
    project = Project(tmp_path / "user", venv_options=["--system-site-packages"])
    variables = {"PYTHONUSERBASE": str(tmp_path / "base")}
    user_site = Path(
        project.evaluate("import site; print(site.getusersitepackages())", env=variables)
    )
    pip("install", "--no-index", "--target", user_site, demo.wheel)
    round_trip(project, user_site, env=variables)
    assert project.snapshot() == {}


@pytest.fixture
def system(tmp_path):
    """A private Python prefix, so that its own site folder can be written to."""
    prefix, stdlib = tmp_path / "usr", Path(os.__file__).parent
    library = prefix / "lib" / stdlib.name
    library.mkdir(parents=True)
    for entry in stdlib.iterdir():
        if entry.name not in ("site-packages", "dist-packages"):
            (library / entry.name).symlink_to(entry)
    for shared in stdlib.parent.glob("libpython*"):
        (prefix / "lib" / shared.name).symlink_to(shared)
    (prefix / "bin").mkdir()
    python = Path(shutil.copy(os.path.realpath(sys.executable), prefix / "bin" / stdlib.name))
    site = Path(
        subprocess.check_output(
            [python, "-c", "import site; print(site.getsitepackages()[0])"], text=True
        ).strip()
    )
    if prefix not in site.parents:
        pytest.skip("this Python cannot be given another prefix")
    return python, site


def test_a_venv_that_sees_system_packages(demo, system, tmp_path):
    python, system_site = system
    pip("install", "--no-index", "--target", system_site, demo.wheel)
    round_trip(demo, system_site, "--python", python)
    project = Project(tmp_path / "sees", python, ["--system-site-packages"])
    round_trip(project, system_site)

    project.install_wheel(demo.wheel)
    untouched = snapshot(system_site)
    round_trip(project, project.site)
    assert snapshot(system_site) == untouched


def test_debians_layout(demo, tmp_path):
    """What pip put in /usr/local is ordinary. A copy of the interpreter has a private one."""
    libraries = sorted(Path("/usr/lib").glob("python3.*/os.py"))
    if not Path("/etc/debian_version").exists() or not libraries:
        pytest.skip("needs Debian's own Python")
    stdlib, home = libraries[0].parent, tmp_path / "usr"
    (home / "lib").mkdir(parents=True)
    (home / "lib" / stdlib.name).symlink_to(stdlib)
    local = home / "local/lib" / stdlib.name / "dist-packages"
    pip("install", "--no-index", "--target", local, demo.wheel)
    (home / "bin").mkdir()
    python = shutil.copy(f"/usr/bin/{stdlib.name}", home / "bin")
    round_trip(demo, local, "--python", python)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"old-1.0.egg-info/PKG-INFO": "Name: old\nVersion: 1.0\n"}, "has no RECORD"),
        ({"old.egg-info": "Metadata-Version: 1.1\nName: old\nVersion: 1.0\n"}, "has no RECORD"),
        (
            {
                f"old-1.0.dist-info/{name}": text
                for name, text in [("METADATA", ""), ("RECORD", ""), ("INSTALLER", "rpm")]
            },
            "package manager owns it",
        ),
    ],
)
def test_a_package_of_the_operating_system_is_refused_with_the_reason(project, files, said):
    write_files(project.site, files | {"old.py": "X = 1\n"})
    project.patch("a", replace("old.py", "1", "2"), package="old")
    result = project.run("apply", code=1)
    assert "old 1.0" in result.err and said in result.err


def test_a_target_tree(demo, tmp_path):
    pip("install", "--no-index", "--target", tmp_path / "tree", demo.wheel)
    untouched = demo.snapshot()
    round_trip(demo, tmp_path / "tree", "--site", tmp_path / "tree", "--python", demo.python)
    assert demo.snapshot() == untouched


def test_several_targets_in_one_run_stand_or_fall_together(demo, tmp_path):
    other = Project(tmp_path / "other")
    other.install("demo", "1.0", demo.files | {CORE: "LIMIT = 100\n"})
    both = ["--python", demo.venv, "--python", other.venv]
    before = demo.snapshot(), other.snapshot()
    demo.patch("a", LIMIT, IS_20)
    assert f"in {other.python}" in demo.run("apply", *both, code=1).err
    assert (demo.snapshot(), other.snapshot()) == before

    other.install_wheel(demo.wheel)
    for command in ("apply", "check"):
        rows = demo.run(command, *both, "--json").json["patches"]
        assert [(row["target"], row["state"]) for row in rows] == [
            (str(each.python), "applied") for each in (demo, other)
        ]


def test_distributions_that_share_a_namespace_package(project):
    for name in ("one", "two"):
        project.install(f"space.{name}", "1.0", {f"space/{name}/__init__.py": "X = 1\n"})
        imports = check("import", module=f"space.{name}")
        project.patch(
            name, replace("space/**/*.py", "1", repr(name)), imports, package=f"Space_{name}"
        )
    project.run("apply")
    project.run("revert", "one")
    assert project.evaluate("from space import one, two; print(one.X, two.X)") == "1 two"


def test_an_invalid_version(demo):
    (demo.site / "demo-1.0.dist-info").rename(demo.site / "demo-1.0_custom.dist-info")
    write_files(
        demo.site, {"demo-1.0_custom.dist-info/METADATA": "Name: demo\nVersion: 1.0-custom\n"}
    )
    demo.patch("a", LIMIT)
    assert '"===1.0-custom" matches it' in demo.run("apply", code=1).err
    demo.patch("a", LIMIT, versions="===1.0-custom")
    demo.run("apply")


def test_broken_metadata_stops_only_its_own_package(demo):
    broken = {
        "junk.dist-info": "a file",
        "bad-1.dist-info/RECORD": b'\xff\0"',
        "-.dist-info/METADATA": b"\xff",
    }
    write_files(demo.site, broken | {"demo-0.9.dist-info/leftover": "", "demo/unlisted.txt": "x"})
    demo.patch("a", LIMIT, replace("demo/unlisted.txt", "x", "y"))
    demo.run("apply")
    demo.run("revert", "--all")
    write_files(demo.site, {f"demo-0.9.dist-info/{name}": "" for name in ("METADATA", "RECORD")})
    demo.patch("a", LIMIT, versions="*")
    assert "installed more than once" in demo.run("apply", code=1).err
    demo.patch("a", LIMIT, versions=">=1", unaffected="<1")
    assert "installed more than once" in demo.run("apply", code=1).err


@pytest.mark.parametrize(
    ("backend", "layout"),
    [("setuptools", "src/"), ("setuptools", ""), ("hatchling", "src/")],
)
def test_an_editable_install(demo, tmp_path, backend, layout):
    checkout = tmp_path / "checkout"
    module = {"setuptools": "setuptools.build_meta", "hatchling": "hatchling.build"}[backend]
    settings = f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{module}"\n'
    settings += '[project]\nname = "demo"\nversion = "1.0"\n'
    write_files(
        checkout,
        {layout + name: text for name, text in demo.files.items()} | {"pyproject.toml": settings},
    )
    demo.uv("uninstall", "demo")
    demo.pip("install", "--no-deps", "--editable", checkout)
    before = snapshot(checkout), demo.snapshot()
    diff = f"--- a/{layout}demo/data.txt\n+++ b/{layout}demo/data.txt\n@@ -1 +1 @@\n-one\n+1\n"
    parts = [LIMIT, step("copy", from_=CORE, to="demo/copy.py"), step("diff", source="d"), IS_20]
    parts.append(check("import", module="demo.copy"))

    demo.patch("a", *parts, files={"d": diff})
    assert "editable = true" in demo.run("apply", code=1).err
    demo.patch("a", *parts, editable=True)
    demo.run("apply")
    assert (checkout / layout / "demo/data.txt").read_text() == "1\ntwo\n"
    assert "demo/" not in demo.read("demo-1.0.dist-info/RECORD")
    demo.run("revert", "--all")
    assert (snapshot(checkout), demo.snapshot()) == before

    demo.run("apply")
    demo.pip("uninstall", "--yes", "demo")
    assert (checkout / layout / "demo/copy.py").exists()


def test_a_moved_site_folder_can_still_be_checked_and_reverted(demo, tmp_path):
    before = demo.snapshot()
    demo.patch("a", LIMIT)
    demo.run("apply")
    moved = shutil.copytree(demo.site, tmp_path / "image/site")
    demo.run_without_registry("check", "--site", moved)
    demo.run("revert", "--all", "--site", moved)
    assert snapshot(moved) == before


@pytest.mark.parametrize("version", [(3, 9), (3, 14), (3, 15)])
def test_constant_slices_compile_and_their_bytecode_is_told_apart(tmp_path, version):
    project = Project(tmp_path / "slices", find_python(version))
    project.install(files={"demo.py": "def cut(text):\n    return text[1:]\n"})
    project.patch("a", replace("demo.py", "1:", "2:"))
    compile_all = [project.python, "-m", "compileall", "-qf", "--invalidation-mode=unchecked-hash"]
    subprocess.run([*compile_all, project.site], check=True)
    (bytecode,) = project.site.glob("__pycache__/demo.*.pyc")
    old = bytecode.read_bytes()
    project.run("apply")
    subprocess.run([*compile_all, project.site], check=True)
    project.run("check", "a")
    bytecode.write_bytes(bytecode.read_bytes()[:16] + old[16:])
    project.run("check", "a", code=1)


def test_the_syntax_of_python_3_15(tmp_path):
    project = Project(tmp_path / "newest", find_python((3, 15)))
    source = (
        "lazy import decimal\nlazy from fractions import Fraction\nimport json\n\n\n"
        "def flat(rows):\n    try:\n        return [*each for each in pick(rows)]\n"
        "    except KeyError, IndexError:\n        return t'{decimal} {Fraction} {json.dumps}'\n"
    )
    project.install(files={"demo.py": source})
    project.patch(
        "a",
        step("ast", file="demo.py", within="flat", match="pick($ROWS)", rewrite="$ROWS[1:]"),
        step("add-import", file="demo.py", statement="from fractions import Fraction as Ratio"),
        step("lazy-import", file="demo.py", module="json"),
        check("signature", target="demo:flat", has="rows"),
    )
    project.run("apply")
    assert project.evaluate("import demo; print(demo.flat([[1], [2, 3]]))") == "[2, 3]"
    assert "lazy from fractions import Fraction\n" in project.read("demo.py")


def test_t_strings_and_lazy_imports_keep_their_meaning(tmp_path):
    project = Project(tmp_path / "newest", find_python((3, 15)))
    source = (
        "import json\nlazy import decimal, colorsys\nf = lambda: t'utf8{old(1)}{json=}', 'utf8'\n"
    )
    project.install(files={"demo.py": source})
    project.patch("a", step("lazy-import", file="demo.py", module="json"))
    assert "prints how json is spelled" in project.run("apply", code=1).err
    project.patch(
        "a",
        step("add-import", file="demo.py", statement="import absent"),
        check("import", module="demo"),
    )
    project.run("apply", code=1, env={"PYTHON_LAZY_IMPORTS": "all"})
    project.patch(
        "a",
        step("ast", file="demo.py", match="old($X)", rewrite="new($X)"),
        step("ast", file="demo.py", match="'utf8'", rewrite="'ascii'"),
        step("lazy-import", file="demo.py", module="decimal"),
    )
    project.run("apply")
    assert project.read("demo.py") == source.replace("old", "new").replace("'utf8'", "'ascii'")
