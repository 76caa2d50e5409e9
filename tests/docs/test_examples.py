"""Each kind of step and check has an example in the manual, and it does what the page says."""

import re

import pytest
from support.archives import zip_of
from support.manual import blocks, read, section
from support.project import step, table, write_files
from support.steps import unpacked
from support.wheels import make_wheel, sha256

import patchctl
from patchctl.registry.manifest import KINDS

STEPS, CHECKS = read("manifest.md", "Steps"), read("manifest.md", "Checks")
(CLIENT,), (RETRY,) = blocks(STEPS, "python"), blocks(CHECKS, "python")
TEST = "from demo.retry import retry\n\ndef test_attempts():\n    assert retry(int, 2) == [0, 0]\n"


def run(tmp_path, verb, *parts, files=None):
    site = unpacked(tmp_path, {"demo/__init__.py": "", "demo/client.py": CLIENT})
    manifest = "\n".join([table("", package="demo", versions="*"), *parts])
    write_files(tmp_path / "patches/a", {"patch.toml": manifest, **(files or {})})
    return verb(site=site, registry=tmp_path / "patches")


@pytest.mark.parametrize("kind", KINDS["steps"])
def test_a_step_gives_the_lines_that_are_shown(tmp_path, index, kind):
    (example,), (lines,) = (blocks(section(STEPS, kind), each) for each in ("toml", "diff"))
    download = make_wheel(index, "demo", "1.1", {"demo/retry.py": "x = 1\n"})
    if kind == "archive":
        download = tmp_path / "kernels.zip"
        download.write_bytes(zip_of({"kernels/gemm.bin": b"gemm\n"}))
    manifest = re.sub('https:[^"]*', download.as_uri(), example)
    manifest = manifest.replace("0" * 64, sha256(download))
    fix = f"--- demo/client.py\n+++ demo/client.py\n@@ -4 +4 @@\n{lines}"
    report = run(tmp_path, patchctl.apply, manifest, files={"fix.diff": fix})
    assert [patch.state for patch in report.patches] == ["applied"]
    shown = patchctl.diff(site=tmp_path / "site", registry=tmp_path / "patches").diff.decode()
    assert set(lines.splitlines()) <= set(shown.splitlines())


@pytest.mark.parametrize("kind", KINDS["checks"])
@pytest.mark.parametrize(("module", "state"), [("retry", "applied"), ("other", "failed")])
def test_a_check_holds_only_with_the_patch(tmp_path, kind, module, state):
    (examples,) = blocks(CHECKS, "toml")
    (example,) = (each for each in examples.split("\n\n") if f'kind = "{kind}"' in each)
    files = {"new.py": RETRY, "test_retry.py": TEST}
    add = step("copy", source="new.py", to=f"demo/{module}.py")
    report = run(tmp_path, patchctl.apply, add, example, files=files)
    assert [patch.state for patch in report.patches] == [state]
