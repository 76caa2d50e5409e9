"""Wherever a registry is installed, patched code runs, or the import stops."""

import json
import shutil
import subprocess
import zipfile

import pytest
from support.guarded import GuardedProject, build
from support.project import check, replace, snapshot, step, write_files
from support.wheels import real_wheel, sha256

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
    """Whether it runs with no child process, and with no module but the hook and the package."""
    watch = "import sys; sys.executable = 'none'; before = set(sys.modules)"
    loaded = "print(*{each.partition('.')[0] for each in set(sys.modules) - before})"
    result = project.execute(f"{watch}\n{code}\n{loaded}")
    return result.returncode == 0 and set(result.stdout.split()) <= {"demo", "extra"}


def test_it_follows_reinstalls_and_pulls(app):
    assert app.evaluate(EXTRA) == "1" and "10" in app.read("demo/__init__.py")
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
    assert app.evaluate(LIMIT) == "10"
    assert app.states() == {"x": "applied"}
    app.assert_record_is_true()


def test_a_failure_stops_its_own_package_alone(app):
    add_extra(app)
    app.install("demo", "2.0", DEMO)
    assert "patchctl refresh limit --to 2.0" in app.stopped(LIMIT)
    assert app.evaluate(EXTRA) == "2" and is_quick(app, "import extra")
    caught = app.execute("try:\n import demo.other\nexcept ImportError:\n pass")
    assert caught.returncode == 0 and "limit does not cover demo 2.0" in caught.stderr


def test_a_broken_registry_stops_every_installed_package_but_the_installers(app):
    app.install_wheel(real_wheel("pip==24.2"))
    write_files(app.registry, {"new/patch.toml": "package = "})
    write_files(app.folder, {"own.py": ""})
    assert "new/patch.toml" in app.stopped(EXTRA)
    assert app.evaluate("import own; print(own.__name__)") == "own"
    subprocess.run([app.python, "-m", "pip", "uninstall", "-qy", "project-patches"], check=True)
    clean = app.execute(LIMIT)
    assert (clean.stdout, clean.stderr) == ("10\n", "")


def test_the_modes(app):
    before = app.snapshot()
    assert "Try: patchctl apply" in app.stopped(LIMIT, env=CHECK)
    assert app.evaluate(LIMIT, env=OFF) == "10"
    assert "must be apply, check or off" in app.stopped(LIMIT, env={"PATCHCTL_GUARD": "no"})
    assert app.snapshot() == before
    app.run("apply")
    assert is_quick(app, "import demo") and app.evaluate(LIMIT, env=CHECK) == "20"
    app.uv("uninstall", "patchctl")
    assert "patchctl is not" in app.stopped(LIMIT)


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
        "names = ['demo', 'patchctl', 'extra', 'hashlib', 'demo.other', 'packaging'] * 2\n"
        "print(*{m.LIMIT for m in Pool(12).map(__import__, names) if m.__name__ == 'demo'})"
    )
    app.evaluate(EXTRA)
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
    assert app.read("space/one/__init__.py") == "X = 1\n"
    # It goes by the variables that `apply` saw, and the next `apply` by its own.
    assert app.evaluate("import space.one; print(space.one.X)") == "fast"
    assert app.run("apply", "--json").states["one"] == "not-needed"
    write_files(app.folder, {"demo.py": "LIMIT = 10\n"})
    assert "instead of the patched install" in app.stopped(LIMIT)


def test_patches_to_installers_and_to_patchctl_s_own_dependencies(app):
    app.install_wheel(real_wheel("pip==24.2"))
    app.install_wheel(real_wheel("setuptools==75.1.0"))
    for name in ("pip", "setuptools", "packaging"):
        mark = step("copy", source="mark.py", to=f"{name}/mark.py")
        app.patch(name, mark, package=name, versions="*", files={"mark.py": ""})
    # Neither a command nor the API may wait for a guard that waits for it.
    own = subprocess.run([app.python.with_stem("patchctl"), "check"], cwd=app.folder, timeout=60)
    assert own.returncode == 1 and not (app.site / "pip/mark.py").exists()
    api = "import patchctl; print(patchctl.apply(lock_timeout=5).ok)"
    assert subprocess.check_output([app.python, "-c", api], timeout=60) == b"True\n"
    app.run("revert", "--all")
    install = [app.python, "-m", "pip", "install", "--no-index", "--force-reinstall", app.wheel]
    subprocess.run(install, check=True)
    assert app.evaluate(f"import setuptools.mark, pip.mark, packaging.mark; {LIMIT}") == "20"


def test_revert_edit_and_new_from_a_subfolder(app):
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
    assert not list(app.site.glob(".patchctl*")) and app.evaluate(LIMIT, env=OFF) == "10"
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
    guards = "import sys; print(sum(hasattr(each, 'patchctl_sites') for each in sys.meta_path))"
    assert bare.evaluate(guards) == "1"
    assert bare.states() == {"limit": "applied"}


def test_a_patch_from_a_registry_that_is_not_installed_stays(app):
    add_extra(app)
    (app.folder / "more").mkdir()
    shutil.move(app.registry / "x", app.folder / "more")
    app.run("apply", "--registry", "more")
    shutil.rmtree(app.registry / "limit")
    assert (app.evaluate(LIMIT), app.evaluate(EXTRA)) == ("10", "2")


def test_a_copy_follows_its_source_while_that_is_there(bare):
    bare.init()
    bare.uv("install", *bare.sources, "--no-build-isolation", "--no-cache", bare.registry)
    bare.patch("limit", limit(30))
    assert bare.evaluate(LIMIT) == "30"
    shutil.rmtree(bare.registry)
    assert bare.evaluate(LIMIT) == "20"


def test_an_editable_registry_that_is_gone_stops_the_import(app):
    app.run("apply")
    shutil.rmtree(app.registry)
    assert "cannot be read as a registry" in app.stopped(LIMIT)


def test_an_archive_s_files_are_not_read(app):
    archive = app.folder / "data.zip"
    with zipfile.ZipFile(archive, "w") as file:
        for number in range(50):
            file.writestr(f"{number}.bin", bytes(number * 10_000))
    app.patch("data", step("archive", url=archive.as_uri(), sha256=sha256(archive), to="demo/data"))
    app.evaluate(LIMIT)
    opened = "import sys; sys.addaudithook(lambda e, a: e == 'open' and print(a[0])); import demo"
    assert app.evaluate(opened).count(".bin") <= 1
    shutil.rmtree(app.site / "demo/data")
    assert app.evaluate(LIMIT) == "20" and (app.site / "demo/data/49.bin").exists()


def test_the_start_file_names_the_same_hook(app):
    (start,) = app.site.glob("*.start")
    start.with_suffix(".pth").unlink()
    call = f"import pkgutil; pkgutil.resolve_name({start.read_text().strip()!r})()"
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
    code = """
        import demo, demo.other, extra, importlib, json, patchctl
        reports = [patchctl.apply(), patchctl.check()]
        importlib.reload(demo)
        print(json.dumps([each.already_imported for each in (*reports, patchctl.check())]))
    """
    assert json.loads(bare.evaluate(code)) == [["demo"], ["demo"], []]


def test_patchctl_alone_adds_no_hook(bare):
    assert bare.evaluate(LIMIT) == "10"


def test_a_finder_that_is_put_in_front_does_not_hide_an_import(app):
    front = "import sys, importlib.machinery as m"
    hide = "sys.meta_path.insert(0, type('F', (), {'find_spec': staticmethod(find)}))"
    find = "find = lambda name, *_: m.PathFinder.find_spec(name) if name == 'demo' else None"
    assert app.evaluate(f"{front}; {find}; {hide}; import extra; {LIMIT}") == "20"


def test_the_first_import_does_not_decide_a_variable_for_every_program(app):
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
