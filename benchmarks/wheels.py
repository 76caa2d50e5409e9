"""`wheel` and a cold `survey`, beside the commands that one would use without patchctl."""

import difflib
import json
import os
import shutil
import zipfile
from unittest import mock

import uv
from harness import Job, empty_cache, once, race, show, tool, with_patchctl
from support.project import check, replace, step
from support.ranges import allow_ranges
from support.server import serving
from support.wheels import real_wheel

TORCH = "torch==2.13.0"
LINEAR = "torch/nn/modules/linear.py"
CLICK = """
    5.0 5.1 6.0 6.1 6.2 6.3 6.4 6.6 6.7 7.0 7.1 7.1.1 7.1.2 8.0.0 8.0.1 8.0.2 8.0.3 8.0.4
    8.1.0 8.1.1 8.1.2 8.1.3 8.1.7 8.1.8
""".split()  # noqa: SIM905
INSTALL = '"$0" pip install -q --no-cache --no-deps --python "$1" --target target/$pin $pin\n'
# What `survey` does to a release: it makes the edit, looks for undefined names, and imports.
TRY = """\
file=target/$pin/click/core.py
sed -i 's/^class Context/# patched\\n&/' $file
grep -q '^# patched' $file
if "$1" -m pyflakes $file | grep 'undefined name'; then exit 1; fi
PYTHONPATH=target/$pin "$1" -Bc 'import click.core'
"""


def main(folder):
    project = with_patchctl(folder / "wheels", "wheel")
    for measure in (cold_survey, survey_by_range, patched_wheel):
        shutil.rmtree(project.registry, ignore_errors=True)
        measure(project)


def torch_patch(project, wheel, *checks):
    with zipfile.ZipFile(wheel) as archive:
        old = archive.read(LINEAR).decode()
    new = old.replace("\nclass Linear(", "\n# patched\nclass Linear(")
    lines = (text.splitlines(keepends=True) for text in (old, new))
    diff = "".join(difflib.unified_diff(*lines, f"a/{LINEAR}", f"b/{LINEAR}"))
    part = step("diff", source="d")
    project.patch("p", part, *checks, package="torch", versions="*", files={"d": diff})


def require_needed(survey, releases):
    findings = json.loads(survey.run())["patches"]
    assert [each["verdict"] for each in findings] == ["needed"] * releases, findings


def cold_survey(project):
    """Both tools use the index that the user has set up."""
    part = replace("click/core.py", "class Context", "# patched\nclass Context")
    project.patch("p", part, package="click", versions="*")
    pins, target = [f"click=={version}" for version in CLICK], project.folder / "target"

    def loop(body):
        words = ["sh", "-ec", f"for pin in {' '.join(pins)}; do\n{body}done"]
        words += [uv.find_uv_bin(), project.python]
        return Job(words, project.folder, after=lambda: shutil.rmtree(target))

    survey = tool(project, "survey", "--json", *pins, before=empty_cache)
    require_needed(survey, len(pins))
    jobs = {
        "patchctl survey": survey,
        "a loop of uv, sed, pyflakes and an import": loop(INSTALL + TRY),
        "that loop's uv alone": loop(INSTALL),
    }
    title = f"{len(pins)} releases of click, nothing cached"
    show(title, race(jobs, 3), "a loop of uv, sed, pyflakes and an import")


def survey_by_range(project):
    wheel = real_wheel(TORCH)
    # A patch to a module would be tried by importing it, which takes the whole wheel.
    project.patch(
        "p", check("text", file=LINEAR, has="class Linear("), package="torch", versions="*"
    )
    jobs = {name: tool(project, "survey", "--json", TORCH) for name in ("whole", "by range")}
    with serving() as server:
        server.publish(wheel)
        alone = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": "", "no_proxy": "127.0.0.1"}
        with mock.patch.dict(os.environ, alone, PIP_INDEX_URL=server.index):
            empty_cache()
            require_needed(jobs["whole"], 1)
            sent = allow_ranges(server)
            empty_cache()
            require_needed(jobs["by range"], 1)
    show("survey of torch on loopback, nothing cached", jobs, "whole")
    size = wheel.stat().st_size
    print(f"\nBy range: {len(sent)} requests, {sum(sent) / 1e6:.1f} MB of {size / 1e6:.0f} MB.")


def patched_wheel(project):
    wheel, out = real_wheel(TORCH), project.folder / "out"

    def require_patched():
        (made,) = out.glob("*.whl")
        with zipfile.ZipFile(made) as archive:
            assert b"# patched" in archive.read(LINEAR)
        shutil.rmtree(out)

    def ours(*checks):
        def write():
            torch_patch(project, wheel, *checks)

        return tool(project, "wheel", wheel, "-o", out, before=write, after=require_patched)

    by_hand = (
        f'"$0" -m wheel unpack -d out "$1"; echo "# patched" >> "$(echo out/*/{LINEAR})"; '
        '"$0" -m wheel pack -d out out/*/'
    )
    jobs = {
        "patchctl wheel": ours(),
        "patchctl wheel, with a script as a check": ours(check("python", code="pass")),
        "wheel unpack and wheel pack": Job(
            ["sh", "-ec", by_hand, project.python, wheel], project.folder, after=require_patched
        ),
    }
    peak = jobs["patchctl wheel"].peak_mb()
    show("one patched file in torch", once(jobs), "wheel unpack and wheel pack")
    print(f"\npatchctl wheel's peak memory: {peak:.0f} MB.")
