"""Crashes, Ctrl-C and races, with nothing that only POSIX has. tests/transaction goes further."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.project import check, replace, step, write_files

import patchctl
from patchctl.system.lock import Lock

KILLED = 9
# Runs patchctl, and strikes just before its change number argv[1]. With 0, counts the changes.
STRIKING = f"""
import os, signal, sys
from patchctl.cli.main import run
point, how, folder = sys.argv[1:4]
del sys.argv[1:4]
seen = []
def hook(event, arguments):
    changes = event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.utime")
    if changes or event == "open" and arguments[2] & os.O_CREAT:
        if str(arguments[0]).startswith(folder):
            seen.append(event)
            if len(seen) == int(point):
                os._exit({KILLED}) if how == "kill" else signal.raise_signal(signal.SIGINT)
sys.addaudithook(hook)
try:
    run()
finally:
    print(len(seen))
"""


@pytest.fixture
def ready(demo):
    steps = [replace("demo/core.py", "10", "20"), step("delete", file="demo/data.txt")]
    steps.append(step("copy", source="new.py", to="demo/new/deep.py"))
    demo.patch("a", *steps, files={"new.py": "X = 1\n"})
    demo.options = {"site": demo.site, "registry": demo.registry}
    return demo


def strike(project, verb, point, how="kill"):
    arguments = [str(point), how, project.site.as_posix(), *verb, "-q", "--site", project.site]
    command = [sys.executable, "-c", STRIKING, *arguments]
    return subprocess.run(command, cwd=project.folder, capture_output=True, text=True)


def files_of(project):
    return {name: file for name, file in project.snapshot().items() if name != ".patchctl-receipt"}


def recover(project):
    """A writing command that has nothing to do."""
    with pytest.raises(patchctl.UsageError, match="no patch 'none' is applied"):
        patchctl.revert(["none"], site=project.site)


@pytest.mark.parametrize("samples", [4, pytest.param(1000, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("verb", [["apply"], ["revert", "--all"]], ids=["apply", "revert"])
def test_a_killed_run_ends_wholly_old_or_wholly_new(ready, verb, samples):
    def start():
        patchctl.revert(all=True, site=ready.site)
        assert verb == ["apply"] or patchctl.apply(**ready.options).ok

    start()
    old = files_of(ready)
    points = int(strike(ready, verb, 0).stdout)
    new = files_of(ready)
    assert points > 20 and new != old
    ends = []
    for point in sorted({*range(2, points, max(points // samples, 1)), points}):
        start()
        assert strike(ready, verb, point).returncode == KILLED
        recover(ready)
        ends.append([old, new].index(files_of(ready)))
    assert ends == sorted(ends) and {*ends} == {0, 1}


def test_ctrl_c_in_the_middle_rolls_back(ready):
    old = ready.snapshot()
    points = int(strike(ready, ["apply"], 0).stdout)
    patchctl.revert(all=True, site=ready.site)
    result = strike(ready, ["apply"], points // 2, "interrupt")
    assert (result.returncode, ready.snapshot()) == (130, old), result.stderr


def locked(project, *, exclusive):
    return Lock([project.site.as_posix()], exclusive=exclusive, timeout=60, progress=print)


def test_racing_processes_never_see_or_leave_half_a_tree(ready):
    before = ready.snapshot()

    def run(verb):
        result = ready.run(*verb, "--json", code=None)
        if verb == ["check"]:
            assert (result.code, result.states["a"]) in ((0, "applied"), (1, "pending"))
        else:
            assert result.code == 0, result.text
        with locked(ready, exclusive=False):
            assert ("20" in ready.read("demo/core.py")) == (ready.site / "demo/new").exists()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, [["apply"], ["revert", "--all"], ["check"]] * 2))
    ready.run("revert", "--all")
    assert ready.snapshot() == before


def test_readers_share_the_lock_and_keep_a_writer_out(ready):
    with locked(ready, exclusive=False):
        ready.run("check", "--lock-timeout", "0", code=1)
        assert "still locks" in ready.run("apply", "--lock-timeout", "0.1", code=3).err
    with locked(ready, exclusive=True):
        for verb in ("check", "apply"):
            assert "still locks" in ready.run(verb, "--lock-timeout", "0", code=3).err


def test_the_children_of_a_check_end_with_it(ready, tmp_path):
    beats = tmp_path / "beats"
    child = (
        f"import time\nfor _ in range(600): open({str(beats)!r}, 'a').write('.'); time.sleep(.05)"
    )
    write_files(tmp_path, {"child.py": child})
    code = (
        "import os, subprocess, sys, time\n"
        f"subprocess.Popen([sys.executable, {str(tmp_path / 'child.py')!r}])\n"
        f"while not os.path.exists({str(beats)!r}): time.sleep(.01)"
    )
    ready.patch("b", check("python", code=code))
    ready.run("apply")
    time.sleep(0.2)
    size = os.path.getsize(beats)
    time.sleep(0.5)
    assert os.path.getsize(beats) == size
