"""Names that Windows or macOS would read as other names."""

import io
import sys
import tarfile

import pytest
from support.project import replace, step
from support.steps import run_parts, run_step
from support.wheels import sha256

from patchctl.system.paths import is_contained, link_stays_inside
from patchctl.system.protected import refusal_to_purge, refusal_to_replace
from patchctl.system.spelling import folded, refusal_on_windows

FILES = {"demo/__init__.py": "", "demo/core.py": "X = 1\n"}
ESCAPES = ["C:x", "C:/x", "c:\\x", "\\\\server\\share\\x", "\\x", "..\\x", "demo\\..\\..\\x"]
NOT_ON_WINDOWS = ["nul", "AUX.py", "com1.tar.gz", "core.py:stream", "core.py.", "core.py ", "a\\b"]


@pytest.fixture
def folds_case(tmp_path):
    (tmp_path / "probe").touch()
    return (tmp_path / "PROBE").exists()


def unpack(folder, *names):
    with tarfile.open(folder / "a.tar", "w") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    source = {"url": (folder / "a.tar").as_uri(), "sha256": sha256(folder / "a.tar")}
    return run_step(FILES, "archive", to="demo/pool", **source)


def create(name):
    diff = f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+X = 2\n"
    return run_step(FILES, "diff", {"fix.diff": diff}, source="fix.diff", strip=1)


@pytest.mark.parametrize("name", ESCAPES)
def test_what_escapes_on_windows_is_refused_everywhere(tmp_path, name):
    assert not is_contained(name) and not link_stays_inside("link", name)
    outcome = unpack(tmp_path, name)
    assert outcome.state == "conflict" and "outside the destination" in outcome.detail


@pytest.mark.parametrize("name", NOT_ON_WINDOWS)
def test_a_name_that_windows_cannot_hold_is_refused_only_there(tmp_path, name):
    refusal = refusal_on_windows(f"demo/pool/{name}")
    outcome = unpack(tmp_path, name)
    assert refusal and outcome.state == ("conflict" if sys.platform == "win32" else "applied")
    assert outcome.state == "applied" or refusal in outcome.detail


@pytest.mark.parametrize("name", ["console.py", "null/x", "com10", "a.aux", ".hidden", "a b/c"])
def test_names_that_only_resemble_those_are_fine(name):
    assert is_contained(name) and not refusal_on_windows(name)


def test_names_that_differ_only_in_case_are_refused_where_they_are_one(tmp_path, folds_case):
    outcomes = [unpack(tmp_path, "a.txt", "A.txt"), unpack(tmp_path, "a/x", "A/y")]
    outcomes += [create("demo/CORE.py"), run_step(FILES, "copy", from_="demo/core.py", to="DEMO/x")]
    for outcome in outcomes:
        assert outcome.state == ("conflict" if folds_case else "applied")
        assert not folds_case or "differs only in case" in outcome.detail


def test_a_file_is_found_only_by_its_own_name():
    assert run_parts(FILES, replace("demo/CORE.py", "1", "2")).state == "conflict"


def test_the_ledger_cannot_be_written_under_another_case():
    copy = step("copy", from_="demo/core.py", to="{dist-info}/PATCHCTL.JSON")
    assert "kept by patchctl" in run_parts(FILES, copy).detail


def test_accents_fold_however_they_are_encoded():
    assert folded("Caf\u00e9") == folded("cafe\u0301") != folded("cafe")


@pytest.mark.parametrize(
    "path", ["/Windows/System32", "/Program Files", "/private/tmp", "/Library"]
)
def test_system_folders_of_windows_and_macos_are_never_replaced(path):
    assert "system folder" in refusal_to_replace(path)
    assert sys.platform != "win32" or "system folder" in refusal_to_replace(f"D:{path.lower()}")


def test_the_local_application_data_is_not_one_programs_cache():
    assert "every program's cache" in refusal_to_purge("/Users/a/AppData/Local/*")
    assert not refusal_to_purge("/Users/a/AppData/Local/demo/Cache")
