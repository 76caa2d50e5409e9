"""One patch from the first edit to its revert, on any system. CI also runs this under Wine."""

import shutil

import pytest
from support.guarded import GuardedProject, patchctl_wheel
from support.project import Project, check, replace, write_files

CORE = "LIMIT = 10\n\n\ndef name():\n    return 'Größe'\n"
LIMIT = "import demo.core; print(demo.core.LIMIT)"


@pytest.fixture
def laptop(tmp_path):
    project = Project(tmp_path / "My Projects" / "café 名")
    project.wheel = project.install(
        files={"demo/__init__.py": "", "demo/core.py": CORE}, installer="pip"
    )
    return project


def test_the_life_of_a_patch(laptop):
    before = laptop.snapshot()
    laptop.run("edit", "demo", "core.py")
    write_files(laptop.site, {"demo/core.py": CORE.replace("10", "20")})
    laptop.run("new", "limit", "--package", "demo")
    assert b"+++ b/demo/core.py\n" in (laptop.registry / "limit/fix.diff").read_bytes()
    holds = check("python", code="import demo.core; print('→'); assert demo.core.LIMIT == 20")
    parts = [replace("demo/core.py", "Größe", "size"), check("import", module="demo.core"), holds]
    laptop.patch("name", *parts, after="limit")

    laptop.install_wheel(laptop.wheel, installer="pip")
    assert laptop.evaluate(LIMIT) == "10"
    laptop.run("check", code=1)
    laptop.run("apply")
    assert laptop.evaluate(LIMIT) == "20"
    laptop.assert_record_is_true()
    assert (laptop.site / ".patchctl-receipt").exists()
    assert laptop.run("check", "--json").states == {"limit": "applied", "name": "applied"}

    write_files(laptop.site, {"demo/core.py": "LIMIT = 30\n"})
    assert laptop.run("check", "--json", code=1).states["limit"] == "drifted"
    assert "saved your edit" in laptop.run("apply", "--force").text
    shutil.rmtree(laptop.registry)
    laptop.run("check", "--deep")
    laptop.run("revert", "--all")
    assert laptop.snapshot() == before


def test_the_guard_puts_a_patch_in_place_at_the_first_import(tmp_path, monkeypatch):
    monkeypatch.delenv("PATCHCTL_GUARD", raising=False)
    project = GuardedProject(tmp_path / "My Projects" / "app", patchctl_wheel(tmp_path))
    project.install(files={"demo/__init__.py": "", "demo/core.py": CORE})
    project.patch("limit", replace("demo/core.py", "10", "20"))
    project.install_registry()
    assert "limit" in project.stopped(LIMIT, env={"PATCHCTL_GUARD": "check"})
    assert project.evaluate(LIMIT) == "20"
    # From now on its cache answers, so it needs no child.
    assert project.evaluate(f"import sys; sys.executable = 'none'; {LIMIT}") == "20"
