"""Verbs whose own tests need a POSIX shell or git, or that could lose an execute bit."""

import zipfile

from support.project import replace, write_files
from support.wheels import make_wheel

EDIT = """\
import pathlib, sys, demo.core
core = pathlib.Path(demo.core.__file__)
core.write_bytes(core.read_bytes().replace(b"10", b"20"))
core.with_name("new.py").write_bytes(b"X = 1\\n")
sys.exit(int(sys.argv[1]))
"""
TOOL = {"demo/__init__.py": "", "demo/run.sh": "echo one\n", "demo/other.sh": ""}


def test_record_runs_the_targets_python_and_scan_finds_edits(demo):
    before = demo.snapshot()
    write_files(demo.folder, {"fix.py": EDIT})
    assert "put back" in demo.run("record", "fix", "--", "python", "fix.py", "1", code=1).err
    assert demo.snapshot() == before
    demo.run("record", "fix", "--", "python", "fix.py", "0")
    assert demo.states() == {"fix": "applied"}
    demo.run("scan")
    write_files(demo.site, {"demo/deep/stray.py": "", "demo/data.txt": "edited"})
    found = demo.run("scan", code=1).text
    assert "demo/deep/stray.py" in found and "demo/data.txt" in found


def test_a_patched_wheel_keeps_its_execute_bits(project):
    scripts = ["demo/run.sh", "demo/other.sh"]
    wheel = make_wheel(project.wheels, "demo", "1.0", TOOL, executable=scripts)
    project.patch("a", replace("demo/run.sh", "one", "two"))
    project.run("wheel", wheel, "-o", "out")
    with zipfile.ZipFile(next(project.folder.glob("out/*.whl"))) as archive:
        assert archive.read("demo/run.sh") == b"echo two\n"
        members = [each for each in archive.infolist() if each.external_attr >> 16 & 0o100]
    assert {(each.filename, each.create_system) for each in members} == {(s, 3) for s in scripts}


def test_an_edit_of_an_executable_file_changes_no_mode(project, index):
    project.install_wheel(make_wheel(index, "demo", "1.0", TOOL, executable=["demo/run.sh"]))
    write_files(project.site, {"demo/run.sh": "echo two\n"})
    project.run("new", "a", "--package", "demo")
    diff = (project.registry / "a/fix.diff").read_text()
    assert "+echo two" in diff and "new mode" not in diff
