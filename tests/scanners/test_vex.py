"""`vex` claims what `check` passes, and no more."""

from datetime import datetime

import pytest
from support.project import check, replace

import patchctl

CVE, GHSA = "CVE-2000-0001", "GHSA-2222-3333-4444"
LIMIT = replace("demo/core.py", "LIMIT = 10", "LIMIT = 20")
DATA = replace("demo/data.txt", "one", "1")


def claims(result):
    return [
        (each["vulnerability"]["name"], each["status"], *(p["@id"] for p in each["products"]))
        for each in result.json["statements"]
    ]


def test_a_fix_is_claimed_only_while_it_is_in_place(demo):
    demo.patch("a", LIMIT, fixes=[GHSA, CVE])
    assert claims(demo.run("vex", code=1)) == []
    demo.run("apply")
    for run in (demo.run, demo.run_without_registry):
        said = run("vex")
        assert claims(said) == [(id, "fixed", "pkg:pypi/demo@1.0") for id in (CVE, GHSA)]
        assert said.err == "warning: no check was seen to fail without a: it has no checks\n"
    said = demo.run("vex", "--format", "pip-audit")
    assert said.out.split() == ["--ignore-vuln", CVE, "--ignore-vuln", GHSA]
    demo.install_wheel(demo.wheel)
    assert claims(demo.run_without_registry("vex", code=1)) == []
    assert demo.run("vex", "--format", "pip-audit", code=1).out == ""


def test_the_document_and_the_json(demo):
    about = {"summary": "Raises it", "upstream": "pull 1", "fixes": [CVE]}
    demo.patch("a", LIMIT, **about)
    demo.run("apply")
    said = demo.run("vex", "-q")
    assert said.json["author"] == "Unknown Author" and "a has no GHSA id" in said.err
    assert datetime.fromisoformat(said.json["timestamp"]).tzinfo
    assert demo.run("vex", "--author", "Org", "--json").json["vex"]["author"] == "Org"
    for verb in ("status", "check", "vex"):
        (row,) = demo.run_without_registry(verb, "--json").json["patches"]
        assert about.items() <= row.items()
    demo.patch("a", LIMIT, fixes=GHSA)
    demo.run("apply")
    assert patchctl.vex(python=demo.python).advisories == [GHSA]


def test_a_fix_in_two_patches_needs_both(demo):
    demo.patch("a", LIMIT, fixes=[CVE, GHSA])
    demo.patch("other", check("text", file="demo/core.py", has="def"), fixes="CVE-2000-0002")
    demo.run("apply")
    demo.patch("b", DATA, fixes=CVE)
    assert [each[0] for each in claims(demo.run("vex", code=1))] == ["CVE-2000-0002"]


def test_a_patch_that_is_not_needed_claims_nothing(demo):
    demo.patch("a", LIMIT, fixes=GHSA, when={"installed": ["absent"]})
    demo.run("apply")
    assert claims(demo.run("vex")) == []
    demo.patch("b", DATA, fixes=GHSA)
    demo.run("apply")
    assert claims(demo.run("vex")) == [(GHSA, "fixed", "pkg:pypi/demo@1.0")]


def test_pip_audit_ignores_no_id_that_another_package_still_has(demo):
    demo.install("other", "1.0", {"other.py": "x = 1\n"})
    demo.patch("a", LIMIT, fixes=[CVE, GHSA])
    demo.run("apply")
    demo.patch("b", replace("other.py", "1", "2"), package="other", fixes=CVE)
    said = demo.run("vex", "--json", code=1).json
    assert len(said["vex"]["statements"]) == 2 and said["advisories"] == []


def test_deep_withholds_a_fix_whose_check_fails(demo):
    demo.patch(
        "a", LIMIT, check("python", code="import os; assert 'X' not in os.environ"), fixes=GHSA
    )
    demo.run("apply")
    assert claims(demo.run("vex", "--deep", env={"X": "1"}, code=1)) == []


def test_the_purl_is_spelled_as_the_metadata_is(project):
    project.install("a.b_c", "1.0+cpu", {"abc_.py": "x = 1\n"})
    (metadata,) = project.site.glob("*.dist-info/METADATA")
    metadata.write_text(metadata.read_text().replace("1.0+cpu", "1.00+cpu"))
    project.patch("a", replace("abc_.py", "1", "2"), package="a-b-c", fixes=GHSA)
    project.run("apply")
    purls = "pkg:pypi/a.b-c@1.00%2Bcpu", "pkg:pypi/a-b-c@1.00%2Bcpu"
    assert claims(project.run("vex")) == [(GHSA, "fixed", *purls)]
    assert project.run("vex", "--format", "requirements").out == ""


def test_a_patched_wheel(demo):
    demo.patch("a", LIMIT, fixes=GHSA)
    (wheel,) = demo.run("wheel", demo.wheel, "-o", "out", "--json").json["files"]
    demo.install_wheel(demo.folder / wheel)
    version = wheel.split("-")[-4]
    assert claims(demo.run("vex")) == [
        (GHSA, "fixed", f"pkg:pypi/demo@{version.replace('+', '%2B')}")
    ]
    assert "--format requirements" in demo.run("vex", "--format", "pip-audit").err
    assert demo.run_without_registry("vex", "--format", "requirements").out == "demo==1.0\n"
    assert "give the --registry" in demo.run_without_registry("vex").err
    demo.run("apply")
    assert len(claims(demo.run_without_registry("vex"))) == 1


def test_usage_errors(demo):
    assert "nothing to check" in demo.run("vex", code=2).err
    with pytest.raises(patchctl.UsageError, match="one target"):
        patchctl.vex(python=[demo.python, demo.python])
    demo.patch("a", LIMIT, fixes="not an id")
    assert "an advisory's id" in demo.run("vex", code=2).err


SEEN = "a check was seen to fail without a and to pass with it"
RAISED = check("python", code="from demo.core import LIMIT; assert LIMIT >= 20")


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (RAISED, SEEN),
        (check("text", file="demo/core.py", has="LIMIT = 20"), SEEN),
        (check("python", code="import demo"), "also pass on an unpatched copy"),
        (check("python", code="import os; assert 'X' not in os.environ"), "on a patched copy too"),
    ],
)
def test_it_says_whether_a_check_fails_without_the_patch(demo, test, expected):
    demo.patch("a", LIMIT, test, fixes=GHSA)
    demo.run("apply")
    before = demo.snapshot(bytecode=True)
    for run in (demo.run, demo.run_without_registry):
        said = run("vex", env={"X": "1"})
        assert expected in said.err and expected in said.json["statements"][0]["status_notes"]
    quiet = demo.run("vex", "-q", "--format", "pip-audit", env={"X": "1"})
    assert ("warning: no check" in quiet.err) == (expected != SEEN)
    assert demo.snapshot(bytecode=True) == before


def test_only_the_one_patch_of_a_stack_is_undone(demo):
    demo.patch("a", replace("demo/core.py", "hello", "hi"), RAISED, fixes=GHSA)
    demo.patch("b", LIMIT, RAISED, fixes=GHSA)
    demo.run("apply")
    said = demo.run("vex").err
    assert "without a: its checks also pass" in said and "without b and to pass" in said
    demo.patch("c", replace("demo/core.py", "LIMIT = 20", "LIMIT = 30"))
    demo.run("apply")
    assert "without b: its checks could not run, as c does not fit" in demo.run("vex").err


def test_a_present_patch_is_undone_too(demo):
    (demo.site / "demo/core.py").write_text(demo.read("demo/core.py").replace("10", "20"))
    demo.patch("a", LIMIT, RAISED, fixes=GHSA)
    assert demo.run("apply", "--json").states == {"a": "present"}
    assert SEEN in demo.run("vex").err and SEEN in demo.run_without_registry("vex").err
