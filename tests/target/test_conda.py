"""conda removes what conda-meta lists, and never reads RECORD."""

import json
import os
import shutil
import subprocess
from signal import SIGKILL

import pytest
from support.faults import CHANGES, Fault, run_forked
from support.project import snapshot, step, write_files

INFO = "demo-1.0.dist-info"


def add_files(project, package):
    project.patch(
        "a",
        step("text", file=f"{package}/core.py", append="PATCHED = 1"),
        step("copy", source="extra.py", to=f"{package}/added/extra.py"),
        step("copy", source="extra.py", to="{dist-info}/NOTICE"),
        step("copy", source="extra.py", to="{prefix}/share/added/extra.txt"),
        package=package,
        versions="*",
        files={"extra.py": "X = 1\n"},
    )


@pytest.fixture
def record(demo):
    """Gives demo a record as conda writes it, under another name, and a patch that adds files."""
    paths = [path for path in sorted(demo.site.glob("demo*/*")) if path.is_file()]
    files = [str(path.relative_to(demo.venv)) for path in paths]
    entries = [{"_path": name, "path_type": "hardlink"} for name in files]
    content = {"files": files, "license": "é", "paths_data": {"paths": entries}}
    meta = {"py-demo-1.0-0.json": json.dumps(content, indent=2), "broken-1-0.json": "{"}
    write_files(demo.venv / "conda-meta", meta)
    add_files(demo, "demo")
    return demo.venv / "conda-meta/py-demo-1.0-0.json"


def uninstall(record):
    for name in json.loads(record.read_text())["files"]:
        (record.parents[1] / name).unlink(missing_ok=True)
    record.unlink()


def apply_unlisted(demo, record):
    """As patchctl 0.1 did."""
    original = record.read_bytes()
    demo.run("apply")
    record.write_bytes(original)
    (demo.site / ".patchctl-receipt").unlink()


def test_the_record_lists_our_files_and_is_restored_to_the_byte(demo, record, tmp_path):
    os.link(record, tmp_path / "linked")
    before, original = snapshot(demo.venv), record.read_bytes()
    demo.run("apply")
    assert (tmp_path / "linked").read_bytes() == original
    content = json.loads(record.read_text())
    assert content["files"] == [entry["_path"] for entry in content["paths_data"]["paths"]]
    added = set(content["files"]) - set(json.loads(original)["files"])
    names = {"NOTICE", "extra.py", "extra.txt", "patchctl.json", "patchctl.undo"}
    assert set(map(os.path.basename, added)) == names
    assert all((demo.venv / name).is_file() for name in added)

    demo.patch("a", step("text", file="demo/core.py", append="PATCHED = 2"))
    demo.run("apply")
    assert "extra" not in record.read_text() and "patchctl.undo" in record.read_text()
    demo.run("revert", "--all")
    assert snapshot(demo.venv) == before


def test_a_record_that_was_laid_out_anew_loses_only_our_files(demo, record):
    original = json.loads(record.read_text())
    demo.run("apply")
    content = json.loads(record.read_text())
    content["files"].sort()
    original["files"].sort()
    record.write_text(json.dumps(content, indent=1, sort_keys=True))
    demo.run("revert", "--all")
    assert json.loads(record.read_text()) == original


def test_apply_lists_the_files_of_a_patch_that_is_in_place(demo, record):
    apply_unlisted(demo, record)
    demo.run("check")
    demo.run("apply", "--dry-run")
    assert "patchctl" not in record.read_text()
    demo.run("apply")
    uninstall(record)
    assert not any(path.is_file() for path in demo.site.glob("demo*/**/*"))


@pytest.mark.parametrize("then", ["recover", "uninstall"])
def test_a_crash_leaves_the_record_in_step_with_the_files(demo, record, tmp_path, then):
    before = snapshot(demo.venv)
    saved = shutil.copytree(demo.venv, tmp_path / "saved", symlinks=True)
    apply = ["apply", "--python", demo.python, "--registry", demo.registry]
    changes = [each for each in run_forked(apply, [demo.venv]).operations if each.name in CHANGES]
    renames = [at for at, each in enumerate(changes) if each.name == "rename"]
    assert str(record) in [changes[at].path for at in renames]
    for point in renames[1::2]:
        shutil.rmtree(demo.venv)
        shutil.copytree(saved, demo.venv, symlinks=True)
        assert run_forked(apply, [demo.venv], Fault(point, CHANGES, SIGKILL)).code == -SIGKILL
        if then == "uninstall":
            uninstall(record)
            assert not any(path.is_file() for path in demo.site.glob("demo*/**/*"))
        assert run_forked(["revert", "--all", "--python", demo.python]).code == 0
        assert snapshot(demo.venv) == before if then == "recover" else not record.exists()
        assert not list(demo.venv.rglob(".patchctl*"))


def test_a_writing_command_sweeps_a_leftover_dist_info_and_what_its_patches_added(demo, record):
    apply_unlisted(demo, record)
    demo.evaluate("import demo.added.extra")
    uninstall(record)
    demo.run("check", code=1)
    assert (demo.site / INFO).exists()
    assert f"removed {demo.site / INFO}" in demo.run("revert", "--all").out
    assert demo.snapshot() == {}
    assert not (demo.venv / "share/added").exists()


@pytest.mark.parametrize("claim", ["an edit", "RECORD", "conda-meta", "a file in the dist-info"])
def test_the_sweep_takes_nothing_that_is_someone_elses(demo, record, claim):
    apply_unlisted(demo, record)
    uninstall(record)
    extra = demo.site / "demo/added/extra.py"
    if claim == "an edit":
        extra.write_text("X = 2\n")
    elif claim == "RECORD":
        demo.install("other", "2.0", {"demo/added/extra.py": extra.read_text()})
    elif claim == "conda-meta":
        record.write_text(json.dumps({"files": [str(extra.relative_to(demo.venv))]}))
    else:
        (demo.site / INFO / "notes.txt").write_text("mine")
    demo.run("revert", "--all")
    assert extra.exists()
    assert (demo.site / INFO).exists() == (claim == "a file in the dist-info")


def tool(name, *arguments):
    program = shutil.which(name) or pytest.skip(f"needs {name}")
    settings = {"CONDA_CHANNELS": "conda-forge", "CONDA_NUMBER_CHANNEL_NOTICES": "0"}
    env = os.environ | settings | {"CONDA_REGISTER_ENVS": "false"}
    result = subprocess.run([program, *arguments], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(params=["micromamba", "conda"])
def manager(request):
    return request.param


@pytest.fixture
def real(project, tmp_path, manager):
    """The project, on a real conda environment with idna."""
    project.venv = tmp_path / "conda"
    project.python = project.venv / "bin/python"
    project.site = project.venv / "lib/python3.11/site-packages"
    tool(manager, "create", "-qy", "-p", project.venv, "python=3.11", "idna=3.10")
    add_files(project, "idna")
    return project


def left_of_idna(project):
    return sorted(p.name for p in [*project.site.glob("idna*"), *project.venv.glob("share/added")])


@pytest.mark.heavy
def test_an_upgrade_and_a_removal_leave_nothing_of_ours(real, manager, tmp_path):
    def state():
        return [*map(snapshot, [*real.site.glob("idna*"), real.venv / "conda-meta"])]

    os.link(real.site / "idna/core.py", tmp_path / "cached.py")
    before = state()
    real.run("apply")
    assert b"PATCHED" not in (tmp_path / "cached.py").read_bytes()
    real.run("revert", "--all")
    assert state() == before

    real.run("apply")
    real.evaluate("import idna.added.extra")
    tool(manager, "install", "-qy", "-p", real.venv, "idna=3.11")
    assert left_of_idna(real) == ["idna", "idna-3.11.dist-info"]
    assert not (real.site / "idna/added").exists()
    assert real.evaluate("from importlib.metadata import version; print(version('idna'))") == "3.11"
    real.run_without_registry("check", code=1)

    real.run("apply")
    real.evaluate("import idna.added.extra")
    tool(manager, "remove", "-qy", "--force", "-p", real.venv, "idna")
    assert left_of_idna(real) == []


@pytest.mark.heavy
def test_check_fails_on_a_clone_and_on_a_pack_until_apply_has_run(real, manager, tmp_path):
    real.run("apply")
    clone, unpacked = tmp_path / "clone", tmp_path / "unpacked"
    tool(manager, "create", "-qy", "-p", clone, "--clone", real.venv)
    tool("conda-pack", "-q", "-p", real.venv, "--format", "no-archive", "-o", unpacked)
    for copy in (clone, unpacked):
        core = copy / "lib/python3.11/site-packages/idna/core.py"
        assert "PATCHED" not in core.read_text()
        assert real.run("check", "--python", copy, "--json", code=1).states == {"a": "pending"}
        assert real.run_without_registry("check", "--python", copy, code=None).code in (1, 2)
        real.run("apply", "--python", copy)
        assert "PATCHED" in core.read_text()
        real.run("check", "--python", copy)
