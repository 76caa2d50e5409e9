"""The main job, on the real package."""

import pytest
from support.project import ROOT
from support.wheels import real_packages, real_wheel

ID = "transformers-symlink"
SHOW_THE_BUG = (ROOT / "patches" / ID / "check.py").read_text()


def with_transformers(project, version):
    project.add_to_path(real_packages("transformers==5.12.1", without="transformers"))
    project.install_wheel(real_wheel(f"transformers=={version}"))
    project.bundled(ID)
    return project


@pytest.mark.parametrize("version", ["5.10.1", "5.12.1"])
def test_the_bug_is_cured_and_the_patch_leaves_no_trace(project, version):
    with_transformers(project, version)
    before = project.snapshot()
    assert "FileNotFoundError" in project.execute(SHOW_THE_BUG).stderr
    assert project.run("check", "--json", code=1).states == {ID: "pending"}

    first = project.run("apply", "--json")
    assert (first.states, first.json["changed"]) == ({ID: "applied"}, True)
    project.evaluate(SHOW_THE_BUG)
    source = project.read("transformers/dynamic_module_utils.py")
    assert "model_path = Path(pretrained_model_name_or_path).resolve()" in source
    project.assert_record_is_true()
    project.run("check")

    patched = project.snapshot()
    assert project.run("apply", "--json").json["changed"] is False
    assert project.snapshot() == patched

    project.run("revert", "--all")
    assert project.snapshot() == before


@pytest.mark.parametrize("version", ["5.9.0", "5.13.0"])
def test_other_releases_do_not_need_it(project, version):
    with_transformers(project, version)
    result = project.run("apply", "--json")
    assert (result.states, result.json["changed"]) == ({ID: "not-needed"}, False)
    project.run_without_registry("check")
