"""The quick answer has to equal the full one, whatever has changed."""

import os
import shutil
import subprocess
import sys

import pytest
from support.project import check, replace, step, write_files

import patchctl
from patchctl.engine.preflight.cache import cached_report
from patchctl.target.locate import addresses

CORE = "demo/core.py"
INFO = "demo-1.0.dist-info"
MODE_DIFF = "diff --git a/demo/__init__.py b/demo/__init__.py\nold mode 100644\nnew mode 100755\n"


@pytest.fixture
def applied(demo):
    parts = [replace(CORE, "10", "20"), step("copy", source="tree", to="demo/tree")]
    demo.patch("a", *parts, check("text", file="demo/data.txt", has="one"), files={"tree/x": "x"})
    demo.diff_patch("b", MODE_DIFF)
    later = replace("later.py", "1", "2")
    demo.patch("c", later, package="later", optional=True, summary="Later")
    demo.run("apply")
    return demo


def quick(project, registry):
    return cached_report(addresses([str(project.python)], []), [str(each) for each in registry])


def full(project, registry):
    """An option that changes nothing here, but that no cache answers."""
    return patchctl.check(deep=True, python=project.python, registry=registry)


def test_while_nothing_changes_the_answers_are_equal(applied, monkeypatch):
    monkeypatch.chdir(applied.venv)
    applied.evaluate("import demo.core")
    for registry in ([applied.registry], []):
        assert quick(applied, registry) == full(applied, registry)


def stealthily(path, old, new):
    """Keeps the size and the times."""
    status = path.stat()
    assert old.encode() in path.read_bytes() and len(old) == len(new)
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def other_interpreter(project):
    project.python.unlink()
    project.python.symlink_to("/bin/true")


CHANGES = {
    "a patched file": lambda p: stealthily(p.site / CORE, "20", "21"),
    "a file that a check read": lambda p: stealthily(p.site / "demo/data.txt", "one", "uno"),
    "a patched mode": lambda p: (p.site / "demo/__init__.py").chmod(0o644),
    "an added file": lambda p: (p.site / "demo/tree/x").unlink(),
    "a manifest": lambda p: stealthily(p.registry / "a/patch.toml", "20", "21"),
    "a payload": lambda p: stealthily(p.registry / "a/tree/x", "x", "y"),
    "a payload's mode": lambda p: (p.registry / "a/tree/x").chmod(0o755),
    "a new file in a payload": lambda p: write_files(p.registry, {"a/tree/y": ""}),
    "a new patch": lambda p: p.patch("d", replace(CORE, "hello", "hi")),
    "a removed patch": lambda p: shutil.rmtree(p.registry / "b"),
    "a reinstall": lambda p: p.install_wheel(p.wheel),
    "an install over it": lambda p: p.pip("install", "--no-index", "--ignore-installed", p.wheel),
    "an optional package": lambda p: p.install("later", "1.0", {"later.py": ""}),
    "the ledger": lambda p: stealthily(p.site / INFO / "patchctl.json", '"a"', '"z"'),
    "RECORD gone": lambda p: (p.site / INFO / "RECORD").unlink(),
    "the installer": lambda p: (p.site / INFO / "INSTALLER").write_text("rpm"),
    "a journal": lambda p: (p.site / ".patchctl-journal").touch(),
    "a .pth file": lambda p: p.add_to_path(p.folder),
    "the venv's settings": lambda p: stealthily(p.venv / "pyvenv.cfg", "false", "true "),
    "the interpreter": other_interpreter,
    "the cache": lambda p: stealthily(p.site / ".patchctl-receipt", "Python 3", "Python 4"),
    "a revert": lambda p: p.run("revert", "b"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed(applied, change):
    assert quick(applied, [applied.registry])
    CHANGES[change](applied)
    assert quick(applied, [applied.registry]) is None


def test_another_registry_or_search_path_is_noticed(applied, tmp_path, monkeypatch):
    assert quick(applied, [applied.registry, tmp_path]) is None
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "extra"))
    assert quick(applied, []) is None
    applied.run("apply")
    assert quick(applied, [])
    write_files(tmp_path / "extra", {"demo/__init__.py": ""})
    assert quick(applied, []) is None


@pytest.mark.parametrize("command", ["check", "apply"])
def test_the_quick_answer_loads_nothing_heavy(applied, command):
    code = (
        "import sys; before = set(sys.modules); from patchctl.cli.main import main;"
        f"assert main([{command!r}, '-q', '--python', 'venv']) == 0;"
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=applied.folder, text=True)
    heavy = {
        "argparse",
        "json",
        "packaging",
        "re",
        "rich",
        "subprocess",
        "tomllib",
        "typing",
        "unidiff",
    }
    assert not heavy & set(loaded.split())


def test_a_folder_that_a_pth_file_names_is_noticed_once_it_is_there(applied, tmp_path):
    applied.add_to_path(tmp_path / "volume")
    applied.run("apply")
    assert quick(applied, [])
    (tmp_path / "volume").mkdir()
    assert quick(applied, []) is None
