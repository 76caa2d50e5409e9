"""The bundled patches for flashinfer-python, on the real releases, with no torch installed."""

import re
import zipfile

import pytest
from support.flashinfer import (
    BMM_HEADERS,
    DCP,
    DCP_FILES,
    LAZY_COMM,
    WATCH,
    broken_imports,
    flashinfer_wheel,
    op_arities,
    with_flashinfer,
)
from support.project import ROOT, Project, find_python

PATCHES = (DCP, LAZY_COMM, WATCH)
PASS_A_DESCRIPTOR = (ROOT / "patches" / LAZY_COMM / "check.py").read_text()
APPLIED, NOT_NEEDED = "applied", "not-needed"


def release(version, lazy_comm, *marks):
    return pytest.param(version, lazy_comm, id=version, marks=marks)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A venv on a Python that has no `array.array[int]`."""
    monkeypatch.setenv("PIP_FIND_LINKS", str(flashinfer_wheel("0.6.17").parent))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return Project(tmp_path / "project", find_python((3, 11)))


def keep_only_checks(project, id):
    """Makes a watch of the patch, so that `apply` runs its checks on any release as it is."""
    manifest = project.registry / id / "patch.toml"
    _, header, checks = manifest.read_text().partition("[[checks]]")
    manifest.write_text(f'package = "flashinfer-python"\nversions = ">=0"\n{header}{checks}')


@pytest.mark.parametrize(
    ("version", "lazy_comm"),
    [
        release("0.6.15", NOT_NEEDED),
        release("0.6.15.post1", NOT_NEEDED, pytest.mark.heavy),
        release("0.6.16rc3", APPLIED),
        release("0.6.16rc4", APPLIED, pytest.mark.heavy),
        release("0.6.16rc5", APPLIED, pytest.mark.heavy),
        release("0.6.16", APPLIED, pytest.mark.heavy),
        release("0.6.16.post1", APPLIED, pytest.mark.heavy),
        release("0.6.16.post2", APPLIED, pytest.mark.heavy),
        release("0.6.16.post3", APPLIED),
        release("0.6.16.post4", NOT_NEEDED),
    ],
)
def test_they_apply_together_fit_the_release_and_leave_no_trace(project, version, lazy_comm):
    with_flashinfer(project, version, *PATCHES)
    before = project.snapshot()
    if lazy_comm == APPLIED:
        assert "TypeError" in project.execute(PASS_A_DESCRIPTOR).stderr.splitlines()[-1]

    states = project.run("apply", "--json").states
    assert states == {DCP: APPLIED, LAZY_COMM: lazy_comm, WATCH: APPLIED}
    project.run("check")
    project.assert_record_is_true()
    assert broken_imports(project.site) == set()
    for callee, passed, declared in op_arities(project.site):
        assert passed == declared, callee
    if lazy_comm == APPLIED:
        project.evaluate(PASS_A_DESCRIPTOR)

    project.run("revert", "--all")
    assert project.snapshot() == before


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["0.6.17rc1", "0.6.17rc5"])
def test_the_release_candidates_that_lack_the_comm_fix(project, version):
    with_flashinfer(project, version, *PATCHES)
    assert "TypeError" in project.execute(PASS_A_DESCRIPTOR).stderr.splitlines()[-1]
    before = project.snapshot()
    states = project.run("apply", "--json").states
    assert states == {DCP: NOT_NEEDED, LAZY_COMM: APPLIED, WATCH: APPLIED}
    project.run("revert", "--all")
    assert project.snapshot() == before


def test_the_newer_files_alone_would_not_fit(project):
    with_flashinfer(project, "0.6.15")
    with zipfile.ZipFile(flashinfer_wheel("0.6.17")) as wheel:
        wheel.extractall(project.site, DCP_FILES)
    assert broken_imports(project.site) == {
        "_resolve_trtllm_gen_multi_ctas_kv_counter_buffer",
        "is_cute_dsl_arch_supported",
    }
    arities = [(passed, declared) for _, passed, declared in op_arities(project.site)]
    assert [pair for pair in arities if pair[0] != pair[1]] == [(33, 31), (33, 31)]


def test_the_release_with_dcp_needs_only_the_watch(project):
    with_flashinfer(project, "0.6.17", *PATCHES)
    states = project.run("apply", "--json").states
    assert states == {DCP: NOT_NEEDED, LAZY_COMM: NOT_NEEDED, WATCH: APPLIED}


@pytest.mark.parametrize(
    ("version", "dcp", "lazy_comm"),
    [
        ("0.6.16.post3", "failed", "failed"),
        ("0.6.16.post4", "failed", APPLIED),
        ("0.6.17", APPLIED, APPLIED),
    ],
)
def test_the_checks_tell_a_fixed_release_from_one_that_needs_the_patch(
    project, version, dcp, lazy_comm
):
    with_flashinfer(project, version, DCP, LAZY_COMM)
    for id, state in {DCP: dcp, LAZY_COMM: lazy_comm}.items():
        keep_only_checks(project, id)
        result = project.run("apply", id, "--json", code=int(state == "failed"))
        assert result.states[id] == state
        assert "No module named" not in result.text


def test_python_3_12_needs_no_lazy_imports(tmp_path):
    project = Project(tmp_path / "project", find_python((3, 12)))
    with_flashinfer(project, "0.6.16.post3", LAZY_COMM)
    project.evaluate(PASS_A_DESCRIPTOR)
    assert project.run("apply", "--json").states == {LAZY_COMM: NOT_NEEDED}


@pytest.mark.parametrize("version", ["0.6.18rc10", pytest.param("0.6.18", marks=pytest.mark.heavy)])
def test_the_watch_trips_where_the_class_changes_and_its_advice_works(project, version):
    with_flashinfer(project, version, WATCH)
    assert "DynamicTensorSpec has changed" in project.run("apply", code=1).err

    manifest = project.registry / WATCH / "patch.toml"
    (advice,) = re.findall(r'add (fixed-in = ".*")', manifest.read_text())
    manifest.write_text(f"{advice}\n{manifest.read_text()}")
    assert project.run("apply", "--json").states == {WATCH: NOT_NEEDED}


def test_none_is_needed_without_flashinfer(project):
    ids = (*PATCHES, BMM_HEADERS)
    for id in ids:
        project.bundled(id)
    assert project.run("apply", "--json").states == dict.fromkeys(ids, NOT_NEEDED)
