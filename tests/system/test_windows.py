"""What only Windows does."""

import os
import shutil
import stat
import subprocess
import sys
import threading

import pytest
from support.project import replace, step
from support.wheels import IS_WINE

import patchctl
from patchctl.engine.preflight.cache import cached_report
from patchctl.system import ospath
from patchctl.system.paths import parents, tidy
from patchctl.system.user_folders import user_folder
from patchctl.target.locate import addresses

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

MODE_DIFF = "diff --git a/demo/data.txt b/demo/data.txt\nold mode 100644\nnew mode 100755\n"


@pytest.fixture
def ready(demo):
    demo.patch("a", replace("demo/core.py", "10", "20"), replace("demo/data.txt", "one", "1"))
    demo.options = {"site": demo.site, "registry": demo.registry}
    return demo


def test_paths_have_one_spelling():
    assert ospath.slashed("\\\\?\\c:\\a\\b") == ospath.abspath("c:\\a\\.\\b") == "C:/a/b"
    assert ospath.slashed("\\\\?\\UNC\\host\\share\\a") == tidy("//host/share/./a")
    assert list(parents("C:/a/b/c")) == ["C:/a/b", "C:/a"]
    assert list(parents("//host/share/a/b")) == ["//host/share/a"]
    assert ospath.relpath("D:/a", "C:/b") == "D:/a"


def test_a_file_that_stays_open_is_a_clear_error_with_nothing_changed(ready):
    before = ready.snapshot()
    with open(ready.site / "demo/data.txt"):
        said = ready.run("apply", code=3).err
    assert "demo/data.txt" in said and "close any program that has it open" in said
    assert ready.snapshot() == before


def test_a_file_that_is_open_for_a_moment_is_waited_for(ready):
    def close_once_it_is_next():
        while not ready.read("demo/core.py").startswith("LIMIT = 20") and not done.wait(0.05):
            pass
        done.wait(0.3)
        file.close()

    done = threading.Event()
    with open(ready.site / "demo/data.txt") as file:
        (scanner := threading.Thread(target=close_once_it_is_next)).start()
        try:
            ready.run("apply")
        finally:
            done.set()
            scanner.join()
    assert ready.read("demo/data.txt") == "1\ntwo\n"


def test_a_read_only_file_is_patched_and_stays_read_only(ready):
    (ready.site / "demo/core.py").chmod(stat.S_IREAD)
    before = ready.snapshot()
    assert patchctl.apply(**ready.options).ok
    assert "20" in ready.read("demo/core.py") and not os.access(
        ready.site / "demo/core.py", os.W_OK
    )
    assert patchctl.revert(all=True, site=ready.site).ok
    assert ready.snapshot() == before


def test_an_execute_bit_is_recorded_and_not_looked_for(demo):
    demo.diff_patch("a", MODE_DIFF)
    assert demo.run("apply", "--json").states == {"a": "applied"}
    demo.run("check", "--deep")


@pytest.mark.parametrize("target", ["core.py", "."])
def test_a_link_is_made_or_is_a_clear_error(demo, target):
    demo.patch("a", replace("demo/core.py", "10", "20"), step("link", target=target, to="demo/x"))
    before = demo.snapshot()
    result = demo.run("apply", code=None)
    if result.code == 0:
        assert target == "core.py" and os.readlink(demo.site / "demo/x") == target
    else:
        assert result.code == 3 and "`copy` step" in result.err and demo.snapshot() == before


def test_nothing_is_written_through_a_junction(ready, tmp_path):
    import _winapi

    shutil.move(ready.site / "demo", tmp_path / "elsewhere")
    try:
        _winapi.CreateJunction(str(tmp_path / "elsewhere"), str(ready.site / "demo"))
    except OSError:
        pytest.skip("this file system has no junctions")
    assert "nothing is written through a link" in ready.run("apply", code=1).err


def test_a_path_of_more_than_260_characters_is_patched_or_is_a_clear_error(demo):
    demo.patch("a", step("copy", from_="demo/core.py", to=f"demo/{'long' * 60}.txt"))
    before = demo.snapshot()
    if (result := demo.run("apply", code=None)).code == 0:
        demo.run("check", "--deep")
        demo.run("revert", "--all")
    else:
        assert "too long" in result.err
    assert demo.snapshot() == before


def test_targets_and_registries_may_be_spelled_in_any_way(ready, tmp_path):
    (tmp_path / "second").mkdir()
    variables = {"PATCHCTL_REGISTRY": f"{tmp_path}\\second;.\\patches"}
    ready.run("apply", "--python", str(ready.venv).upper(), env=variables)
    for python in (".\\venv", "venv/Scripts/python", str(ready.python).lower()):
        assert ready.run("check", "--json", "--python", python).states == {"a": "applied"}
    active = os.environ | {"VIRTUAL_ENV": str(ready.venv)}
    subprocess.run([sys.executable, "-m", "patchctl", "check"], env=active, check=True)


def test_the_cached_check_asks_a_target_that_has_start_up_code(ready):
    (ready.site / "noisy.pth").write_text("import sys; print('hello')\n")
    ready.run("apply")
    assert cached_report(addresses([ready.python.as_posix()], []), [])


def test_a_legacy_code_page_gets_escapes_and_no_traceback(demo):
    demo.patch("名", replace("demo/core.py", "10", "20"))
    assert "\\u540d" in demo.run("apply", env={"PYTHONIOENCODING": "cp437"}).out


def test_downloads_are_kept_in_the_local_application_data(monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", "D:\\Local")
    assert user_folder("XDG_CACHE_HOME", "~/.cache") == "D:/Local/patchctl/cache"


@pytest.mark.skipif(not IS_WINE, reason="needs Wine")
def test_wine_keeps_temporary_files_apart_from_the_hosts(tmp_path):
    assert tmp_path.drive == "C:"
