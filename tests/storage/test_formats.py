"""What an earlier release stored has to open in this one.

Each file in formats/ is a registry and a site folder as a release wrote them. None is ever edited.
"""

import json
from pathlib import Path

import pytest
from support.project import snapshot, write_files

import patchctl


@pytest.fixture(
    params=sorted(Path(__file__).parents[1].glob("formats/*.json")), ids=lambda path: path.stem
)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = json.loads(request.param.read_text())
    for name, files in content.items():
        write_files(tmp_path / name, files)
    # The files keep no modes, and a revert restores the recorded ones.
    for path in tmp_path.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return tmp_path


def test_applied_patches_are_checked_and_reverted(stored):
    site = stored / "applied"
    for registry in (None, stored / "registry"):
        report = patchctl.check(site=site, registry=registry, deep=True)
        assert [patch.state for patch in report.patches] == ["applied", "applied", "not-needed"]
    assert patchctl.env(site=site).env == {"X": "1"}
    assert patchctl.revert("a", site=site).ok
    assert (site / "demo/__init__.py").read_text() == "A = 1\nB = 2\n"
    assert patchctl.revert(all=True, site=site).ok
    assert snapshot(site) == snapshot(stored / "installed")


def test_an_interrupted_run_is_rolled_back(stored):
    site = stored / "interrupted"
    with pytest.raises(patchctl.MachineError, match="interrupted"):
        patchctl.check(site=site)
    assert patchctl.revert(all=True, site=site).notes == [
        f"rolled back an interrupted run in {site}"
    ]
    assert snapshot(site) == snapshot(stored / "installed")


def test_a_newer_format_is_refused_and_left_alone(stored):
    ledger = stored / "applied/demo-1.0.dist-info/patchctl.json"
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"format": 999}))
    before = snapshot(stored)
    with pytest.raises(patchctl.MachineError, match="written by a newer patchctl"):
        patchctl.revert(all=True, force=True, site=stored / "applied")
    assert snapshot(stored) == before
