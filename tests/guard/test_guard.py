"""Wherever a registry is installed, patched code runs, or the import stops."""

import hashlib
import json
import os
import shutil
import subprocess
import zipfile

import pytest
from support.archives import zip_of
from support.guarded import GuardedProject, build
from support.project import Project, check, find_python, replace, snapshot, step, write_files
from support.wheels import real_wheel, sha256

from patchctl.guard.carried import start_file
from patchctl.registry import checks, steps

DEMO = {"demo/__init__.py": "LIMIT = 10\n", "demo/other.py": "NAME = 'old'\n"}
LIMIT = "import demo; print(demo.LIMIT)"
EXTRA = "import extra; print(extra.X)"
OFF, CHECK = {"PATCHCTL_GUARD": "off"}, {"PATCHCTL_GUARD": "check"}


def limit(to):
    return replace("demo/__init__.py", "10", str(to))


def add_extra(project):
    project.patch("x", replace("extra.py", "1", "2"), package="extra")


@pytest.fixture
def bare(tmp_path, tool_wheel):
    project = GuardedProject(tmp_path / "project", tool_wheel)
    project.wheel = project.install("demo", "1.0", DEMO)
    project.install("extra", "1.0", {"extra.py": "X = 1\n"})
    project.patch("limit", limit(20))
    return project


@pytest.fixture
def app(bare):
    bare.install_registry()
    return bare


def is_quick(project, code):
    """Whether it runs with no child process."""
    result = project.execute(f"{code}\nimport sys; print('subprocess' in sys.modules)")
    return (result.stdout, result.stderr) == ("False\n", "")


def test_it_follows_reinstalls_and_pulls(app):
    first = app.execute(LIMIT)
    assert (first.stdout, first.stderr) == ("20\n", "")
    assert is_quick(app, "import demo, extra")
    app.install_wheel(app.wheel)
    assert app.evaluate(LIMIT) == "20"
    app.patch("limit", limit(30))
    assert app.evaluate(LIMIT) == "30"
    add_extra(app)
    assert app.evaluate(EXTRA) == "2"
    shutil.rmtree(app.registry / "limit")
    gone = app.execute(LIMIT)
    assert gone.stdout == "10\n" and "reverted limit in demo" in gone.stderr
    assert app.states() == {"x": "applied"}
    app.assert_record_is_true()


@pytest.mark.parametrize("minor", range(10, 16))
def test_every_python_runs_patched_code_from_the_start(tmp_path, tool_wheel, minor):
    project = GuardedProject(tmp_path / "project", tool_wheel, find_python((3, minor)))
    project.install("demo", "1.0", DEMO)
    project.patch("limit", limit(20))
    project.install_registry()
    (project.site / "00-agent.pth").write_text("import demo\n")
    assert project.evaluate(LIMIT) == "20" and is_quick(project, "import demo")
    # The cache that another Python's patchctl writes serves too, also in a copy of the files.
    project.run("apply")
    (project.site / "demo/__init__.py").touch()
    assert is_quick(project, "import demo")
    (project.site / "00-agent.pth").unlink()
    project.install("demo", "2.0", DEMO)
    for code in LOADERS.values():
        assert project.stopped(code).count("limit does not cover demo 2.0") == 1


SPEC = "module = u.module_from_spec(spec); spec.loader.exec_module(module); print(module.LIMIT)"
LOADERS = {
    "import": LIMIT,
    "a finder in front": (
        "import sys, importlib.machinery as m\n"
        "find = lambda name, *_: m.PathFinder.find_spec(name) if name == 'demo' else None\n"
        f"sys.meta_path.insert(0, type('F', (), {{'find_spec': staticmethod(find)}})); {LIMIT}"
    ),
    "pkgutil": (
        "import pkgutil, importlib.util as u\n"
        "(finder,) = [m.module_finder for m in pkgutil.iter_modules() if m.name == 'demo']\n"
        f"spec = finder.find_spec('demo'); {SPEC}"
    ),
    "runpy": (
        "import runpy, sysconfig; site = sysconfig.get_path('purelib')\n"
        "print(runpy.run_path(site + '/demo/__init__.py')['LIMIT'])"
    ),
}


def test_no_way_of_loading_a_module_goes_round_it(app):
    for code in LOADERS.values():
        app.install_wheel(app.wheel)
        assert app.evaluate(code) == "20"


def test_a_reinstall_by_the_program_itself_is_seen(app):
    overwrite = f"import zipfile; zipfile.ZipFile({str(app.wheel)!r}).extractall({str(app.site)!r})"
    remove = f"import shutil; shutil.rmtree({str(app.site / 'demo-1.0.dist-info')!r})"
    assert app.evaluate(f"{remove}; {overwrite}; {LIMIT}") == "20"


def test_code_that_ran_before_the_hook_is_not_passed_over(app):
    (app.site / "!first.pth").write_text("import demo\n")
    late = app.execute(LIMIT)
    assert late.returncode and not late.stdout and "Start the program again" in late.stderr
    assert app.evaluate(LIMIT) == "20"


def test_a_failure_stops_its_own_package_alone(app):
    add_extra(app)
    app.install("demo", "2.0", DEMO)
    assert "patchctl refresh limit --to 2.0" in app.stopped(LIMIT)
    assert app.evaluate(EXTRA) == "2" and is_quick(app, "import extra")
    caught = app.execute("try:\n import demo.other\nexcept ImportError:\n pass")
    assert caught.returncode == 0 and "limit does not cover demo 2.0" in caught.stderr


@pytest.mark.parametrize("broken", ["new/patch.toml", "limit/patch.toml", "pyproject.toml"])
def test_a_fault_in_a_registry_stops_only_the_packages_that_it_patches(bare, broken):
    own = bare.registry.rename(bare.folder / "own")
    add_extra(bare)
    bare.shared("team")
    own.rename(bare.registry)
    bare.install_registry()
    bare.install("third", "1.0", {"third.py": ""})
    write_files(bare.registry, {broken: "package = "})
    assert broken in bare.stopped(LIMIT)
    assert bare.evaluate(f"import third; {EXTRA}") == "2"
    write_files(bare.registry, {"later/patch.toml": 'package = "Third"\nversions = '})
    if broken != "pyproject.toml":
        bare.stopped("import third")


def test_backups_are_no_patches(app):
    names = ["demo+1.0.patch~", "demo+1.0.patch.orig", "demo+1.0_BACKUP_71.patch", "#notes#"]
    write_files(app.registry, dict.fromkeys(names, "half an edit"))
    assert app.evaluate(LIMIT) == "20"


def test_the_modes(app):
    before = app.snapshot()
    assert "Try: patchctl apply" in app.stopped(LIMIT, env=CHECK)
    assert app.evaluate(LIMIT, env=OFF) == "10"
    assert "must be apply, check or off" in app.stopped(LIMIT, env={"PATCHCTL_GUARD": "no"})
    assert app.snapshot() == before
    app.run("apply")
    assert is_quick(app, "import demo") and app.evaluate(LIMIT, env=CHECK) == "20"


def test_with_every_patch_in_place_it_breaks_no_program(app):
    app.install("demo", "1.0", DEMO | {"tests/__init__.py": ""})
    app.run("apply")
    write_files(app.folder, {"tests/__init__.py": ""})
    faked = (
        "from unittest import mock; import os\n"
        "os.stat = os.listdir = os.path = None\n"
        f"with mock.patch('builtins.open', mock.mock_open()): {LIMIT}"
    )
    assert app.evaluate(faked) == app.evaluate(f"import tests; {LIMIT}") == "20"
    # Any install makes the guard ask patchctl again, and here that cannot run.
    shutil.rmtree(next(app.site.glob("_patchctl_*/lib")))
    app.install("third", "1.0", {"third.py": ""})
    assert app.evaluate(f"import third; {LIMIT}") == "20"
    app.install_wheel(app.wheel)
    assert "patchctl itself failed" in app.stopped(LIMIT)


def test_it_uses_the_environment_s_own_python(app):
    host = "import os, sys; 'PATCHCTL_GUARD' in os.environ or setattr(sys, 'executable', 'uwsgi')"
    (app.site / "!host.pth").write_text(host)
    assert app.evaluate(LIMIT) == "20"


def test_it_writes_only_to_its_own_environment(app, tmp_path):
    shutil.move(app.site / "demo", tmp_path / "other/demo")
    shutil.move(app.site / "demo-1.0.dist-info", tmp_path / "other")
    before, path = snapshot(tmp_path / "other"), {"PYTHONPATH": str(tmp_path / "other")}
    assert "the guard leaves that" in app.stopped(LIMIT, env=path)
    assert snapshot(tmp_path / "other") == before
    app.run("apply", env=path)
    assert app.evaluate(LIMIT, env=path) == "20"


def test_a_tree_that_a_host_adds_is_patched_or_stopped(bare, tmp_path):
    """As in AWS Lambda, which calls `site.addsitedir` on the bundle."""
    bare.init()
    bare.install_wheel(build(bare.registry))
    trees = [shutil.copytree(bare.site, tmp_path / name) for name in ("fresh", "applied")]
    host = Project(tmp_path / "host")

    def start(tree, code):
        first = f"import site, sys; sys.path.insert(0, {str(tree)!r})"
        return f"{first}; site.addsitedir(sys.path[0]); {code}"

    assert host.execute(start(trees[0], LIMIT), env=CHECK).returncode == 1
    assert host.evaluate(start(trees[0], LIMIT)) == "20" and not host.snapshot()
    host.run("apply", "--site", trees[1], "--python", host.python)
    assert is_quick(host, start(trees[1].rename(tmp_path / "task"), "import demo"))


def test_a_read_only_environment(app):
    script = 'mount --bind -o ro "$1" "$1" && shift && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", script, "sh", app.venv]
    if not shutil.which("unshare") or subprocess.run([*command, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    result = subprocess.run([*command, app.python, "-c", LIMIT], capture_output=True, text=True)
    assert result.returncode == 1 and "is read-only" in result.stderr
    app.run("apply")
    assert subprocess.check_output([*command, app.python, "-c", LIMIT]) == b"20\n"


def test_workers_and_threads_that_start_at_once(app):
    again = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'import demo'], check=1)"
    app.patch("limit", limit(20), check("python", code=again))
    code = (
        "from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "names = ['demo', 'json', 'extra', 'hashlib', 'demo.other', 'subprocess'] * 2\n"
        "print(*{m.LIMIT for m in Pool(12).map(__import__, names) if m.__name__ == 'demo'})"
    )
    workers = [
        subprocess.Popen([app.python, "-c", code], stdout=subprocess.PIPE) for _ in range(16)
    ]
    assert {each.communicate(timeout=120)[0].strip() for each in workers} == {b"20"}


def test_namespaces_variables_and_another_copy(app):
    for name in ("one", "two"):
        app.install(f"space-{name}", "1.0", {f"space/{name}/__init__.py": "X = 1\n"})
    edit = replace("space/one/__init__.py", "X = 1", "import os; X = os.environ['MODE']")
    app.patch("one", edit, package="space-one", env={"MODE": "fast"})
    manifest = app.registry / "one/patch.toml"
    manifest.write_text(f'when.env.GPU = "a"\n{manifest.read_text()}')
    app.run("apply", env={"GPU": "a"})
    app.install("space-one", "1.1", {"space/one/__init__.py": "X = 1\n"})
    assert app.evaluate("import space.two, os; print(os.environ.get('MODE'))") == "None"
    # It goes by the variables that `apply` saw, and the next `apply` by its own.
    assert app.evaluate("import space.one; print(space.one.X)") == "fast"
    assert app.evaluate("import space.one; print(space.one.X)", env={"MODE": "mine"}) == "mine"
    assert app.run("apply", "--json").states["one"] == "not-needed"
    write_files(app.folder, {"demo.py": "LIMIT = 10\n"})
    assert "instead of the patched install" in app.stopped(LIMIT)


def test_patches_to_installers_and_to_patchctl_s_own_dependencies(app):
    app.install_patchctl()
    app.install_wheel(real_wheel("pip==25.3"))
    app.install_wheel(real_wheel("setuptools==75.1.0"))
    for name in ("pip", "setuptools", "packaging"):
        mark = step("copy", source="mark.py", to=f"{name}/mark.py")
        app.patch(name, mark, package=name, versions="*", files={"mark.py": ""})
    # Neither a command nor the API may wait for a guard that waits for it.
    own = subprocess.run([app.python.with_stem("patchctl"), "check"], cwd=app.folder, timeout=60)
    assert own.returncode == 1 and not (app.site / "pip/mark.py").exists()
    api = "import patchctl; print(patchctl.apply(lock_timeout=5).ok)"
    assert subprocess.check_output([app.python, "-c", api], timeout=60) == b"True\n"
    install = [app.python, "-m", "pip", "install", "--no-index", "--force-reinstall", app.wheel]
    subprocess.run(install, check=True)
    assert app.evaluate(f"import setuptools.mark, pip.mark, packaging.mark; {LIMIT}") == "20"


def test_revert_edit_and_new_from_a_subfolder(app):
    app.install_patchctl()
    below = app.folder / "src/deep"
    below.mkdir(parents=True)
    (app.folder / "pyproject.toml").write_text('[tool.patchctl]\npython = "venv"\n')

    def run(*arguments):
        command = [app.python.with_stem("patchctl"), *arguments]
        return subprocess.check_output(command, cwd=below, text=True)

    assert app.evaluate(LIMIT) == "20"
    run("edit", "demo")
    (app.site / "demo/other.py").write_text("NAME = 'new'\n")
    assert app.evaluate("import demo.other; print(demo.other.NAME)") == "new"
    run("new", "name", "--package", "demo")
    assert (app.registry / "name/patch.toml").exists()
    (app.site / "demo/other.py").write_text("NAME = 'newer'\n")
    assert "patchctl new name --update" in app.stopped(LIMIT)
    run("new", "name", "--update")
    run("check")
    assert "PATCHCTL_GUARD=off" in run("revert", "--all")
    assert "reverted by a command" in app.stopped(LIMIT) and app.evaluate(LIMIT, env=OFF) == "10"
    run("apply")
    app.install_wheel(app.wheel)
    assert app.evaluate("import demo.other; print(demo.other.NAME)") == "newer"


def test_shared_registries_can_be_overridden_and_switched_off(bare):
    add_extra(bare)
    bare.shared("team")
    assert (bare.evaluate(LIMIT), bare.evaluate(EXTRA)) == ("20", "2")
    assert bare.run_without_registry("check", "--json").states == dict.fromkeys(
        ("limit", "x"), "applied"
    )
    bare.run("edit", "extra")
    (bare.site / "extra.py").write_text("X = 3\n")
    assert "part of an installed package" in bare.run("new", "x", "--update", code=2).err
    (bare.site / "extra.py").write_text("X = 2\n")
    bare.patch("limit", limit(30))
    bare.install_registry()
    with open(bare.registry / "pyproject.toml", "a") as file:
        file.write('\n[tool.patchctl]\ndisable = ["x"]\n')
    assert (bare.evaluate(EXTRA), bare.evaluate(LIMIT)) == ("1", "30")
    guards = "import sys; print(len(sys.patchctl_guards))"
    assert bare.evaluate(guards) == "1"
    assert bare.states() == {"limit": "applied"}


def test_a_patch_from_a_registry_that_is_not_installed_stays(app):
    add_extra(app)
    (app.folder / "more").mkdir()
    shutil.move(app.registry / "x", app.folder / "more")
    app.run("apply", "--registry", "more")
    shutil.rmtree(app.registry / "limit")
    assert (app.evaluate(LIMIT), app.evaluate(EXTRA)) == ("10", "2")


def test_equal_patches_from_two_registries_are_one(bare):
    shutil.copytree(bare.registry, bare.folder / "again")
    bare.shared("red")
    shutil.copytree(bare.folder / "again", bare.registry)
    bare.shared("blue")
    assert bare.evaluate(LIMIT) == "20"
    bare.patch("limit", limit(30))
    bare.shared("blue", "2.0")
    assert "name it in `disable`" in bare.stopped(LIMIT)


def test_a_copy_is_its_own_registry_and_undoes_no_command(bare):
    bare.init()
    bare.install_patchctl()
    bare.uv(
        "install", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache", bare.registry
    )
    bare.patch("limit", limit(30))
    assert bare.evaluate(LIMIT) == "20"
    bare.run("apply")
    assert "does not undo that" in bare.stopped(LIMIT) and "30" in bare.read("demo/__init__.py")
    shutil.rmtree(bare.registry)
    assert bare.evaluate(LIMIT) == "20"


@pytest.mark.parametrize("change", ["gone", "emptied", "another package", "another owner"])
@pytest.mark.parametrize("is_applied", [False, True])
def test_an_editable_registry_is_trusted_only_as_installed(app, change, is_applied):
    if is_applied:
        app.run("apply")
    mark, file = app.folder / "ran", app.registry / "pyproject.toml"
    app.patch("theirs", check("python", code=f"open({str(mark)!r}, 'w')"))
    if change == "another package":
        file.write_text(file.read_text().replace("project-patches", "unrelated"))
    elif change == "another owner":
        if os.name == "nt" or os.geteuid():
            pytest.skip("needs root")
        os.chown(app.registry, 65534, 65534)
    else:
        shutil.rmtree(app.registry)
    if change == "emptied":
        app.registry.mkdir()
    assert "cannot be read as a registry" in app.stopped(LIMIT)
    assert ("20" in app.read("demo/__init__.py")) == is_applied and not mark.exists()
    assert app.evaluate(EXTRA) == "1"


def test_the_wheel_needs_no_other_package(bare):
    bare.init()
    with zipfile.ZipFile(build(bare.registry)) as wheel:
        names = wheel.namelist()
        metadata = wheel.read("project_patches-0+local.dist-info/METADATA")
    carried = {name.split("/")[2] for name in names if "/lib/" in name}
    licensed = {name.split("/")[2] for name in names if ".dist-info/licenses/" in name}
    assert b"Requires-Dist" not in metadata
    assert carried - licensed == {"patchctl", "importlib_metadata.py"}


def test_every_kind_of_step_and_check_runs_from_the_wheel_alone(app, server):
    archive = zip_of({"kernel.bin": b"kernel"})
    server.files["data.zip"] = archive
    digest = hashlib.sha256(archive).hexdigest()
    diff = "--- a/demo/other.py\n+++ b/demo/other.py\n@@ -1 +1 @@\n-NAME = 'old'\n+NAME = 'new'\n"
    parts = [
        step("archive", url=server.url("data.zip"), sha256=digest, to="demo/data"),
        step("diff", source="d"),
        step("ast", file="demo/other.py", match="NAME = $X", rewrite="NAME = $X * 2"),
        check("python", code="import demo.other; assert demo.other.NAME == 'newnew'"),
    ]
    app.patch("all", *parts, versions="~=1.0", marker="python_version > '3'", files={"d": diff})
    assert app.evaluate(LIMIT) == "20" and app.read("demo/data/kernel.bin") == "kernel"
    library = next(app.site.glob("_patchctl_*/lib"))
    modules = [each.partition(":")[0] for each in (*steps.KINDS.values(), *checks.KINDS.values())]
    app.evaluate(f"import sys; sys.path.insert(0, {str(library)!r}); import {', '.join(modules)}")


def test_a_registry_that_the_released_backend_built_is_read(bare):
    """Format 1 has no list of facts in its dist-info."""
    bare.install_registry()
    next(bare.site.glob("*.dist-info/patchctl-registry")).unlink()
    assert bare.run_without_registry("status", "--json").states == {"limit": "pending"}


def test_an_archive_s_files_are_not_all_watched(app):
    archive = app.folder / "data.zip"
    with zipfile.ZipFile(archive, "w") as file:
        for number in range(50):
            file.writestr(f"{number}.bin", bytes(number * 10_000))
    app.patch("data", step("archive", url=archive.as_uri(), sha256=sha256(archive), to="demo/data"))
    app.evaluate(LIMIT)
    assert (app.site / ".patchctl-guard").read_bytes().count(b".bin") == 1
    shutil.rmtree(app.site / "demo/data")
    assert app.evaluate(LIMIT) == "20" and (app.site / "demo/data/49.bin").exists()


def test_the_start_file_names_the_same_hook(app):
    next(app.site.glob("+*.pth")).unlink()
    (entry,) = start_file("project_patches").values()
    call = f"import pkgutil; pkgutil.resolve_name({entry.decode().strip()!r})()"
    assert app.evaluate(f"{call}; {LIMIT}") == "20"


def test_an_sdist_builds_the_same_wheel(bare, tmp_path):
    bare.init()
    write_files(bare.registry, {"dist/old.whl": "", "uv.lock": "", "x.egg-info/PKG-INFO": ""})
    bare.run("lint")
    shutil.unpack_archive(build(bare.registry, "build_sdist"), tmp_path / "unpacked")
    (folder,) = (tmp_path / "unpacked").iterdir()
    assert set(snapshot(folder)) == {"PKG-INFO", "pyproject.toml", "limit", "limit/patch.toml"}
    assert sha256(build(folder)) == sha256(build(bare.registry))


def test_the_api_names_modules_that_keep_their_old_code(bare):
    bare.install_patchctl()
    code = """
        import demo, demo.other, extra, importlib, json, patchctl
        reports = [patchctl.apply(), patchctl.check()]
        importlib.reload(demo)
        print(json.dumps([each.already_imported for each in (*reports, patchctl.check())]))
    """
    assert json.loads(bare.evaluate(code)) == [["demo"], ["demo"], []]


def test_patchctl_alone_adds_no_hook(bare):
    bare.install_patchctl()
    assert bare.evaluate(LIMIT) == "10"


def test_the_first_program_does_not_decide_a_variable_for_every_program(app):
    app.patch("x", replace("extra.py", "1", "2"), package="extra")
    manifest = app.registry / "x/patch.toml"
    manifest.write_text(f'when.env.GPU = "a"\n{manifest.read_text()}')
    assert (app.evaluate(LIMIT), app.evaluate(EXTRA)) == ("20", "1")
    app.run("check")
    app.run("check", code=1, env={"GPU": "a"})
    assert app.execute(EXTRA, env={"GPU": "a"}).stdout == "2\n"
    assert app.evaluate(EXTRA) == "2"


def test_a_patched_wheel_keeps_a_patch_whose_variable_was_set_at_the_build(app):
    manifest = app.registry / "limit/patch.toml"
    manifest.write_text(f'when.env.GPU = "a"\n{manifest.read_text()}')
    assert "limit is left out: only where GPU=a" in app.run("wheel", app.wheel, "-o", "plain").out
    (wheel,) = app.run("wheel", app.wheel, "-o", "out", "--json", env={"GPU": "a"}).json["files"]
    app.install_wheel(app.folder / wheel)
    assert app.evaluate(LIMIT) == "20"


def test_a_required_patch_in_another_package_is_guarded_too(app):
    app.patch("x", replace("extra.py", "1", "2"), package="extra", requires=["limit"])
    assert app.evaluate(EXTRA) == "2"
    app.install_wheel(app.wheel)
    assert app.evaluate(EXTRA) == "2" and "20" in app.read("demo/__init__.py")
    app.install("demo", "9.0", DEMO)
    assert "limit does not cover demo 9.0" in app.stopped(EXTRA)
