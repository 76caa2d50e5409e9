"""`scan` finds what was changed by hand, and nothing else."""

import base64
import hashlib
import re
import shutil
import subprocess

import pytest
from support.project import Project, replace, snapshot, step, write_files
from support.wheels import make_wheel, pip

CORE = "demo/core.py"
FILES = {
    CORE: "X = 1\n",
    "shared/__init__.py": "demo\n",
    "demo-1.0.dist-info/entry_points.txt": "[console_scripts]\ndemo = demo.core:main\n",
    "demo-1.0.data/data/share/demo/menu": "old\n",
    "demo-1.0.data/data/lib/libdemo.so": "\0",
    "demo-1.0.data/scripts/tool": "#!python\nprint('old')\n",
}


def found(project, *arguments, code=1):
    rows = project.run("scan", "--json", *arguments, code=code).json["differences"]
    return {(row["change"], row["path"].rpartition("/")[2]) for row in rows}


@pytest.mark.parametrize("how", ["pip", "hardlink", "symlink", "target"])
def test_a_fresh_install_is_clean_and_stays_untouched(project, tmp_path, how):
    wheels = [
        make_wheel(project.wheels, "demo", "1.0", FILES),
        make_wheel(project.wheels, "twin", "1.0", {"shared/__init__.py": "twin\n"}),
    ]
    where = ["--site", project.folder / "tree"] if how == "target" else []
    if how == "target":
        pip("install", "--no-index", "--target", where[1], *wheels)
    elif how == "pip":
        project.install_wheel(*wheels, installer="pip")
    else:
        project.install_wheel(*wheels, "--cache-dir", tmp_path / "uv", f"--link-mode={how}")
    before = snapshot(tmp_path, bytecode=True)
    assert "not judged" not in project.run("scan", *where).text
    assert snapshot(tmp_path, bytecode=True) == before


def test_changes_are_listed_and_shown_against_the_wheel(project, index):
    shutil.copy(project.install(files=FILES), index)
    write_files(project.site, {CORE: "X = 2\n", "demo/deep/new.py": "N = 1\n"})
    write_files(project.venv, {"share/demo/extra": "", "lib/libdemo.so": "other"})
    (project.site / "shared/__init__.py").unlink()
    tool = project.python.with_name("tool")
    tool.write_text(tool.read_text().replace("old", "new"))
    assert found(project) == {
        *(("changed", name) for name in ("core.py", "tool", "libdemo.so")),
        *(("added", "new.py"), ("added", "extra"), ("missing", "__init__.py")),
    }
    assert f"changed  demo 1.0  {project.site / CORE}\n" in project.run("scan", "-q", code=1).out
    result = project.run("scan", "--diff", code=1)
    for lines in ("-X = 1\n+X = 2\n", "+N = 1\n", "-demo\n", "-print('old')\n+print('new')\n"):
        assert lines in result.out
    assert re.search("no diff for .*libdemo.so", result.err)


def test_a_patch_explains_its_own_change_and_no_other(demo):
    write_files(demo.site, {"demo/data.txt": "one\ntwo\nby hand\n", "demo/__init__.py": "A = 1\n"})
    demo.patch("scripted", step("text", file="demo/__init__.py", append="A = 1\n"))
    demo.patch(
        "a", replace(CORE, "10", "20"), step("copy", source="f", to="demo/f"), files={"f": ""}
    )
    demo.run("apply")
    assert demo.states() == {"a": "applied", "scripted": "present"}
    assert found(demo) == {("changed", "data.txt")}

    demo.patch("on-top", replace("demo/data.txt", "one", "uno"))
    demo.run("apply")
    write_files(demo.site, {CORE: "drifted\n"})
    assert found(demo) == {("changed", "data.txt"), ("changed", "core.py")}


def test_other_hashes_are_judged_and_the_rest_is_named(demo):
    record = demo.site / "demo-1.0.dist-info/RECORD"
    digest = base64.urlsafe_b64encode(hashlib.sha512(demo.files[CORE].encode()).digest()).decode()
    text = re.sub(r"(demo/core.py),[^,]*", rf"\1,sha512={digest.rstrip('=')}", record.read_text())
    record.write_text(re.sub(r"(demo/data.txt),.*", r"\1,,", text))
    write_files(demo.site, {"old-1.egg-info/PKG-INFO": "", "hook.pth": "", "demo/data.txt": ""})
    demo.install("distro", "1.0", {"distro/a.py": ""})
    write_files(demo.site, {"distro-1.0.dist-info/INSTALLER": "debian"})
    said = demo.run("scan", "-q").out
    named = {line.rpartition("/")[2] for line in said.splitlines() if line.startswith(" ")}
    assert named == {"old-1.egg-info", "hook.pth", "data.txt", "distro-1.0.dist-info"}
    write_files(demo.site, {CORE: ""})
    assert found(demo) == {("changed", "core.py")}


@pytest.mark.heavy
def test_a_real_conda_environment_is_scanned_and_recorded(tmp_path):
    conda = shutil.which("micromamba") or pytest.skip("needs micromamba")
    project, prefix = Project(tmp_path / "project"), tmp_path / "conda"
    packages = ["python=3.11", "pip", "pyyaml", "tqdm"]
    subprocess.run(
        [conda, "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], check=True
    )
    project.run("scan", "--python", prefix)
    module = prefix / "lib/python3.11/site-packages/yaml/error.py"
    (tmp_path / "cached").hardlink_to(module)
    text = f"echo 'X = 1' >> {module}; echo '# x' >> {prefix}/bin/tqdm"
    result = project.run("record", "fix", "--python", prefix, "--json", "--", "sh", "-ec", text)
    assert result.states == {"fix-pyyaml": "applied", "fix-tqdm": "applied"}
    assert "warning" not in result.out and "X = 1" not in (tmp_path / "cached").read_text()
    project.run("scan", "--python", prefix)
    module.with_name("nodes.py").unlink()
    assert found(project, "--python", prefix) == {("missing", "nodes.py")}
