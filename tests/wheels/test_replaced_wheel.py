"""Patched wheels that are built together notice when a plain wheel replaces one of them."""

import shutil

import pytest
from support.project import replace
from support.wheels import make_wheel


@pytest.fixture
def fleet(demo):
    """Has the patched wheel of `other`, and the plain one of `demo`."""
    other = make_wheel(demo.wheels, "other", "1.0", {"other.py": "X = 1\n"})
    demo.patch("a", replace("demo/core.py", "10", "20"), fixed_in="1.5")
    demo.patch("b", replace("other.py", "1", "2"), package="other")
    files = demo.run("wheel", demo.wheel, other, "-o", "out", "--json").json["files"]
    demo.patched, patched_other = (demo.folder / name for name in files)
    demo.install_wheel(patched_other)
    return demo


def states(project, code=0):
    return project.run_without_registry("check", "--json", code=code).states


def test_a_plain_wheel_fails_until_it_is_patched_fixed_or_gone(fleet):
    assert states(fleet, 1) == {"a": "pending", "b": "applied"}
    fleet.install_wheel(fleet.patched)
    assert states(fleet) == {"a": "applied", "b": "applied"}
    fleet.install("demo", "1.1", fleet.files)
    assert states(fleet, 1)["a"] == "pending"
    fleet.install("demo", "1.5", fleet.files)
    assert states(fleet)["a"] == "not-needed"
    fleet.uv("uninstall", "demo")
    assert states(fleet) == {"b": "applied"}


def test_a_later_wheel_or_apply_overrules_the_expectation(fleet):
    shutil.move(fleet.registry / "a", fleet.registry / "renamed")
    (later,) = fleet.run("wheel", fleet.wheel, "-o", "out", "--json").json["files"]
    fleet.install_wheel(fleet.folder / later)
    assert states(fleet) == {"renamed": "applied", "b": "applied"}
    fleet.install_wheel(fleet.wheel)
    shutil.rmtree(fleet.registry / "renamed")
    fleet.run("apply")
    assert fleet.run_without_registry("check", "--deep", "--json").states == {"b": "applied"}
