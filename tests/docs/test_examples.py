"""Each kind of step and check has an example in the manual, and it does what the page says."""

import re

import pytest
from support.archives import zip_of
from support.project import ROOT, step, table, write_files
from support.steps import unpacked
from support.wheels import make_wheel, sha256

import patchctl
from patchctl.registry.manifest import KINDS

STEPS, CHECKS = ((ROOT / f"docs/{name}.md").read_text() for name in ("steps", "checks"))


def blocks(text):
    return dict(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text)[::-1])


def section(page, kind):
    return blocks(page.split(f"\n## {kind}\n")[1].split("\n## ")[0])


def run(tmp_path, verb, *parts, files=None):
    site = unpacked(tmp_path, {"demo/__init__.py": "", "demo/client.py": blocks(STEPS)["python"]})
    manifest = "\n".join([table("", package="demo", versions="*"), *parts])
    write_files(tmp_path / "patches/a", {"patch.toml": manifest, **(files or {})})
    return verb(site=site, registry=tmp_path / "patches")


@pytest.mark.parametrize("kind", KINDS["steps"])
def test_a_step_gives_the_lines_that_are_shown(tmp_path, index, kind):
    example = section(STEPS, kind)
    download = make_wheel(index, "demo", "1.1", {"demo/retry.py": "x = 1\n"})
    if kind == "archive":
        download = tmp_path / "kernels.zip"
        download.write_bytes(zip_of({"kernels/gemm.bin": b"gemm\n"}))
    manifest = re.sub('https:[^"]*', download.as_uri(), example["toml"])
    manifest = manifest.replace("0" * 64, sha256(download))
    fix = f"--- demo/client.py\n+++ demo/client.py\n@@ -4 +4 @@\n{example['diff']}"
    report = run(tmp_path, patchctl.apply, manifest, files={"fix.diff": fix})
    assert [patch.state for patch in report.patches] == ["applied"]
    shown = patchctl.diff(site=tmp_path / "site", registry=tmp_path / "patches").diff.decode()
    assert set(example["diff"].splitlines()) <= set(shown.splitlines())


@pytest.mark.parametrize("kind", KINDS["checks"])
@pytest.mark.parametrize(("module", "state"), [("retry", "applied"), ("other", "failed")])
def test_a_check_holds_only_with_the_patch(tmp_path, kind, module, state):
    example = section(CHECKS, kind)
    files = {"new.py": blocks(CHECKS)["python"], "test_retry.py": example.get("python", "")}
    add = step("copy", source="new.py", to=f"demo/{module}.py")
    report = run(tmp_path, patchctl.apply, add, example["toml"], files=files)
    assert [patch.state for patch in report.patches] == [state]
