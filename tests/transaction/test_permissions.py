"""Read-only trees, users other than root, and strict umasks."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path
from signal import SIGKILL

import pytest
from support.faults import CHANGES, NOBODY, Fault, drop_privileges, run_forked
from support.project import Project, check, replace, snapshot, step, write_files
from support.trials import CORE, DEMO

from patchctl.storage import names


def python_for_everyone():
    for python in (os.path.realpath(sys.executable), "/usr/local/bin/python3", "/usr/bin/python3"):
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        code = "import sys, venv; assert sys.version_info >= (3, 9)"
        try:
            if subprocess.run([python, "-I", "-c", code], cwd="/", **user).returncode == 0:
                return python
        except OSError:
            continue
    return pytest.skip("no interpreter here that an ordinary user may run")


@pytest.fixture
def public():
    """A project that any user can read, which one in pytest's own folder is not."""
    umask = os.umask(0o022)
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    project = Project(folder, python_for_everyone())
    project.install("demo", "1.0", DEMO)
    project.patch(
        "a",
        replace(CORE, "10", "20"),
        step("copy", from_=CORE, to="demo/new/copy.py"),
        check("import", module="demo.new.copy"),
    )
    yield project
    os.umask(umask)
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    shutil.rmtree(folder)


def make_read_only(path):
    subprocess.run(["chmod", "-R", "a-w", path], check=True)


def run_as_user(project, *arguments, code=0, registry=True, fault=None):
    def prepare():
        os.chdir(project.folder if registry else project.venv)
        drop_privileges()

    words = [*arguments, "--python", project.python]
    run = run_forked(words, [project.folder], fault, prepare=prepare)
    assert run.code == code, run.text
    return run


@pytest.mark.parametrize("has_receipt", [True, False])
def test_checking_and_applying_nothing_need_no_right_to_write(public, has_receipt):
    public.run("apply", umask=0o077)
    if not has_receipt:
        (public.site / names.CHECK_CACHE).unlink()
    make_read_only(public.folder)
    for command in (
        ["check"],
        ["check", "--deep"],
        ["apply"],
        ["apply", "a"],
        ["status"],
        ["diff"],
    ):
        assert run_as_user(public, *command).count(CHANGES) == 0
    assert "applied" in run_as_user(public, "check", registry=False).text


@pytest.mark.parametrize("command", [["apply"], ["revert", "--all"]])
def test_work_on_a_read_only_tree_fails_before_any_change(public, command):
    if command[0] == "revert":
        public.run("apply")
    make_read_only(public.folder)
    run = run_as_user(public, *command, code=3)
    assert f"{public.site} is not writable" in run.text and run.count(CHANGES) == 0


def give_to_user(project):
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", project.site], check=True)


@pytest.mark.parametrize("folder", ["demo", "demo/__pycache__", "demo-1.0.dist-info"])
def test_one_read_only_folder_is_found_before_any_change(public, folder):
    public.evaluate("import demo.core")
    give_to_user(public)
    make_read_only(public.site / folder)
    run = run_as_user(public, "apply", code=3)
    assert f"{public.site / folder} is not writable" in run.text and run.count(CHANGES) == 0


def test_an_ordinary_user_patches_and_reverts_read_only_files(public):
    give_to_user(public)
    (public.site / CORE).chmod(0o444)
    before = public.snapshot()
    run_as_user(public, "apply")
    assert public.snapshot()[CORE] == (DEMO[CORE].replace("10", "20").encode(), 0o444)
    run_as_user(public, "revert", "--all")
    assert public.snapshot() == before


@pytest.mark.parametrize(("name", "code"), [(names.JOURNAL, 3), (names.JOURNAL_COMMITTED, 0)])
def test_a_crash_baked_into_a_read_only_image_passes_only_if_it_had_committed(public, name, code):
    words = ["apply", "--python", public.python, "--registry", public.registry]
    changes = [each for each in run_forked(words, [public.site]).operations if each.name in CHANGES]
    public.run("revert", "--all")
    point = [each.path for each in changes].index(f"{public.site}/{name}") + 1
    run_forked(words, [public.site], Fault(point, CHANGES, SIGKILL))
    make_read_only(public.folder)
    for command in ("check", "apply"):
        assert run_as_user(public, command, code=code).count(CHANGES) == 0


@pytest.mark.parametrize("kind", ["apply", "limited swap", "revert", "failing"])
def test_the_umask_has_no_effect(make_trial, kind):
    trial = make_trial(kind)
    trial.umask = 0o077
    trial.run()
    assert trial.look() == trial.new
    for name in (names.CHECK_CACHE, names.LAST_APPLY) * (kind == "apply"):
        assert (trial.project.site / name).stat().st_mode & stat.S_IROTH


def test_a_private_file_stays_private_in_every_copy(demo):
    write_files(demo.site, {CORE: "TOKEN = 'secret'\nLIMIT = 10\n"})
    (demo.site / CORE).chmod(0o600)
    demo.patch("a", replace(CORE, "10", "20"))
    demo.run("apply", umask=0)
    files = [each for each in snapshot(demo.site).values() if isinstance(each, tuple)]
    assert [mode for data, mode in files if b"secret" in data] == [0o600, 0o600]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("limited", [False, True])
def test_root_keeps_the_owner_through_a_rollback_an_apply_and_a_revert(public, limited):
    give_to_user(public)
    public.patch("b", step("delete", file="demo/old"), check("python", code="assert False"))
    words = ["--python", public.python]
    for command, code in ((["apply"], 1), (["apply", "a"], 0), (["revert", "--all"], 0)):
        run = run_forked(
            command + words, [public.site], limited=limited, prepare=lambda: os.chdir(public.folder)
        )
        assert run.code == code, run.text
        assert {path.lstat().st_uid for path in public.site.rglob("*")} == {NOBODY}
