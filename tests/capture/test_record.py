"""`record` turns a script into patches, or leaves everything as it was."""

import os
import shlex
import shutil
import signal
import subprocess
import time

import pytest
import uv
from support.project import PATCHCTL, Project, replace, snapshot, write_files
from support.wheels import make_wheel, real_wheel

CORE = "demo/core.py"
FILES = {
    "demo/__init__.py": "",
    CORE: "LIMIT = 10\n",
    "demo/lib.so": b"\0old",
    "demo/run.sh": "true\n",
    "demo/sub/__init__.py": "",
    "demo/sub/a.py": "A = 1\n",
    "demo/only/one.txt": "1\n",
    "demo-1.0.data/data/share/demo/menu": "old\n",
    "demo-1.0.data/scripts/tool": "#!python\nprint('old')\n",
}
WRECK = """
echo more >> demo/core.py; chmod 600 demo/run.sh; mv demo/sub demo/b; ln -s b demo/sub
mkdir -p demo/new/deep; touch demo/new/deep/x stray.py "$VIRTUAL_ENV/bin/stray"
ln -sf core.py demo/lib.so; rm "$VIRTUAL_ENV/share/demo/menu"; chmod 500 demo/b
rm -r demo/only; echo x > demo/only
"""
REAL_SCRIPT = r"""
SITE=$(python -c "import idna; print(idna.__path__[0])")/..
sed -i 's/DEFAULT_POOLSIZE = 10/DEFAULT_POOLSIZE = 64/' "$SITE/requests/adapters.py"
sed -i 's/urllib3 *<3,/urllib3/' "$SITE"/requests-*.dist-info/METADATA
echo 'PATCHED = True' >> "$SITE/idna/core.py"
cp -r "$SITE/urllib3/util" "$SITE/urllib3/tools"
ln -s core.py "$SITE/idna/alias.py"
rm "$SITE/requests/help.py"
patch -p1 -d "$SITE" <<'END'
--- a/idna/package_data.py
+++ b/idna/package_data.py
@@ -1,2 +1,2 @@
-__version__ = '3.7'
+__version__ = '3.7+ours'
BLANK
END
python - <<'END'
import pathlib, urllib3
path = pathlib.Path(urllib3.__file__).with_name("connection.py")
path.write_text(path.read_text().replace('"http": 80', '"http": 8080'))
END
""".replace("BLANK", " ")


def script(project, text):
    return ["--", "sh", "-ec", f"cd {shlex.quote(str(project.site))}\n{text}"]


def record(project, text, *options, **keywords):
    return project.run("record", "fix", *options, *script(project, text), **keywords)


def install(project, *wheels, mode="hardlink"):
    cache = project.folder.parent / "uv-cache"
    project.install_wheel(*wheels, "--cache-dir", cache, f"--link-mode={mode}")
    return cache


def contents(project):
    """The installed files, apart from those that name the environment."""
    own = ("RECORD", "patchctl.json", "patchctl.undo", "uv_cache.json")
    return {
        name: each
        for name, each in project.snapshot().items()
        if not name.endswith(own) and not name.startswith(".patchctl")
    }


def assert_reproduced(project, *wheels):
    assert set(project.states().values()) == {"applied"}
    project.assert_record_is_true()
    project.run("scan")
    fresh = Project(project.folder.parent / "fresh")
    install(fresh, *wheels)
    fresh.run("apply", "--registry", project.registry)
    assert contents(fresh) == contents(project)
    return fresh


def manifest(project, id="fix"):
    return (project.registry / id / "patch.toml").read_text()


@pytest.fixture
def wheel(project):
    return make_wheel(project.wheels, "demo", "1.0", FILES, executable=["demo/lib.so"])


def test_a_script_on_three_real_packages(project):
    shutil.which("patch") or pytest.skip("needs patch")
    wheels = list(map(real_wheel, ("requests==2.32.3", "idna==3.7", "urllib3==2.2.0")))
    cache = install(project, *wheels)
    assert (project.site / "idna/core.py").stat().st_nlink > 1
    cached, original = snapshot(cache), contents(project)
    result = record(project, REAL_SCRIPT, "--json")
    assert result.states == dict.fromkeys(("fix-idna", "fix-requests", "fix-urllib3"), "applied")
    assert "patching file idna/package_data.py" in result.err
    assert snapshot(cache) == cached
    assert (project.site / "idna/codec.py").stat().st_nlink > 1

    assert 'from = "urllib3/util"\nto = "urllib3/tools"' in manifest(project, "fix-urllib3")
    assert '"delete"\nfile = "requests/help.py"' in manifest(project, "fix-requests")
    assert '"link"\ntarget = "core.py"' in manifest(project, "fix-idna")
    assert "\n+PATCHED = True\n" in (project.registry / "fix-idna/fix.diff").read_text()
    assert_reproduced(project, *wheels)

    by_script = Project(project.folder.parent / "by-script")
    install(by_script, *wheels, mode="copy")
    path = f"{by_script.venv / 'bin'}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(script(by_script, REAL_SCRIPT)[1:], env=os.environ | {"PATH": path}, check=True)
    assert contents(by_script) == contents(project)
    project.run("revert", "--all")
    assert contents(project) == original


def test_every_kind_of_change_becomes_a_step(project, wheel):
    install(project, wheel)
    original = contents(project)
    text = r"""
    printf '\0new' > demo/lib.so; chmod -x demo/lib.so; chmod +x demo/run.sh
    mv demo/sub demo/moved; ln -s moved demo/sub; ln -s "$PWD/demo/sub" demo/also
    rm demo/only/one.txt; mkdir demo/tests; echo 'T = 1' > 'demo/tests/$t.py'
    echo true > demo/new.sh; chmod +x demo/new.sh
    echo 'import helper' >> demo/core.py; echo 'H = 1' > helper.py
    echo >> demo-1.0.dist-info/RECORD
    cd "$VIRTUAL_ENV"; sed -i s/old/new/ bin/tool share/demo/menu; echo x > share/demo/extra
    """
    assert "warning" not in record(project, text).text
    assert str(project.venv) not in str(snapshot(project.registry))
    fresh = assert_reproduced(project, wheel)
    assert snapshot(fresh.venv / "share") == snapshot(project.venv / "share")
    assert subprocess.check_output([fresh.venv / "bin/tool"]) == b"new\n"
    project.run("revert", "--all")
    assert contents(project) == original


@pytest.mark.parametrize("mode", ["hardlink", "symlink", "copy"])
def test_a_script_that_fails_changes_nothing(project, wheel, mode):
    cache = install(project, wheel, mode=mode)
    before = snapshot(project.folder), snapshot(cache), (project.site / CORE).stat().st_nlink
    assert "exited with 7" in record(project, WRECK + "exit 7", code=1).err
    assert before == (
        snapshot(project.folder),
        snapshot(cache),
        (project.site / CORE).stat().st_nlink,
    )


def test_a_backup_on_another_file_system(project, wheel):
    other = f"/dev/shm/patchctl-{os.getpid()}"
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == wheel.stat().st_dev:
        pytest.skip("needs a second file system")
    cache = install(project, wheel)
    before = snapshot(project.folder), snapshot(cache)
    try:
        record(project, WRECK + "exit 7", code=1, env={"XDG_STATE_HOME": other})
    finally:
        shutil.rmtree(other)
    assert before == (snapshot(project.folder), snapshot(cache))


def test_symbolic_links_to_the_cache_are_not_followed(project, wheel):
    cache = install(project, wheel, mode="symlink")
    cached = snapshot(cache)
    record(project, "echo 'X = 1' >> demo/core.py; chmod +x demo/run.sh")
    assert snapshot(cache) == cached
    assert (project.site / "demo/sub/a.py").is_symlink()
    assert project.states() == {"fix": "applied"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("echo 'def (' >> demo/core.py", "does not compile"),
        ("ln -s nowhere demo/link", "does not exist"),
        ("touch demo/core.py; echo > stray.py", "changed nothing"),
        ("echo more >> demo/run.sh", "changed before the script ran"),
        (f"{shlex.join(PATCHCTL)} record inner --python $VIRTUAL_ENV -- true", "another `record`"),
    ],
)
def test_what_cannot_be_recorded_is_put_back(project, wheel, text, said):
    install(project, wheel, mode="copy")
    write_files(project.site, {"demo/run.sh": "edited\n"})
    before = snapshot(project.folder)
    assert said in record(project, text, code=1).err
    assert snapshot(project.folder) == before


def test_bad_usage_runs_nothing(demo):
    demo.patch("fix", replace(CORE, "10", "20"))
    before = snapshot(demo.folder)
    assert "already" in record(demo, "touch ../ran", code=2).err
    assert "no command" in demo.run("record", "other", code=2).err
    assert "cannot be run" in demo.run("record", "other", "--", "./absent", code=2).err
    assert snapshot(demo.folder) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_loses_no_file(project, wheel, tmp_path, number):
    cache = install(project, wheel)
    before = snapshot(project.folder), snapshot(cache)
    ready = tmp_path / "ready"
    text = f"{WRECK} echo $$ > {ready}.new; mv {ready}.new {ready}; exec sleep 60"
    command = project.command("record", "fix", *script(project, text))
    process = subprocess.Popen(command, cwd=project.folder)
    while not ready.exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(number)
    if number == signal.SIGTERM:
        assert process.wait() == 130
        assert before == (snapshot(project.folder), snapshot(cache))
        return
    process.wait()
    os.kill(int(ready.read_text()), signal.SIGKILL)
    assert snapshot(cache) == before[1]
    assert "an earlier `record` was killed" in record(project, "true", code=1).err
    (rescued,) = tmp_path.glob("state/patchctl/recording/*-rescued-*")
    kept = rescued / project.site.relative_to("/")
    assert (kept / CORE).read_text() == FILES[CORE] and (kept / "demo/only/one.txt").exists()


def test_the_script_may_call_installers_and_patchctl(project, wheel):
    cache = install(project, wheel)
    other = make_wheel(project.wheels, "other", "2.0", {"other/__init__.py": ""})
    project.patch("zero", replace(CORE, "10", "20"))
    project.run("apply")
    write_files(project.site, {"demo/unlisted": ""})
    (project.site / "demo/lib.so").unlink()
    write_files(project.site, {"demo/lib.so": "edited earlier"})
    project.patch("inner", replace("demo/sub/a.py", "1", "2"))
    text = f"""
    {uv.find_uv_bin()} pip install --no-config --no-index --cache-dir {cache} {other}
    echo spoilt >> other/__init__.py
    {shlex.join(project.command("apply", "--registry", project.registry))}
    echo 'B = 1' >> demo/core.py; echo 'C = 1' >> demo/sub/a.py
    sed -i.bak s/true/false/ demo/run.sh; mkdir demo/empty; chmod 600 demo/only/one.txt
    rm demo/unlisted; echo > sitecustomize.py; echo > "$VIRTUAL_ENV/bin/stray"
    """
    said = record(project, text, "-q").out
    named = {line.strip() for line in said.splitlines() if line.startswith(" ")}
    inside = ("demo/run.sh.bak", "demo/empty", "demo/only/one.txt", "demo/unlisted")
    inside += ("sitecustomize.py", "demo/lib.so")
    paths = [project.venv / "bin/stray", *(project.site / name for name in inside)]
    assert named == {"other-2.0", *map(str, paths)}
    assert "spoilt" not in str(snapshot(cache))
    assert 'after = ["inner", "zero"]' in manifest(project)

    install(project, wheel)
    project.run("apply")
    assert project.read(CORE) + project.read("demo/sub/a.py") == "LIMIT = 20\nB = 1\nA = 2\nC = 1\n"


@pytest.mark.parametrize("other", ["a-first", "z-last"])
def test_a_script_that_clashes_with_a_patch_that_is_not_applied(project, wheel, other):
    install(project, wheel)
    project.patch(other, replace(CORE, "LIMIT = 10", "LIMIT = 20"))
    before = snapshot(project.registry), contents(project)
    text = f"sed -i s/LIMIT/MOST/ {CORE}"
    assert f"does not fit together with {other}" in record(project, text, code=1).err
    assert (snapshot(project.registry), contents(project)) == before
    project.run("apply")
    record(project, text)
    install(project, wheel)
    project.run("apply")
    assert project.read(CORE) == "MOST = 20\n"
