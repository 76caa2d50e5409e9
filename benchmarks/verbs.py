"""The other verbs, through the command line and the API, on a small package and a large one."""

import os
import shutil
import statistics
import time
from unittest import mock

from harness import patchable, quietly, small_diff, tool, with_patchctl
from support.wheels import real_wheel
from wheels import TORCH, torch_patch

import patchctl

# The package, the release to survey, and how many of its files get a patch each.
INPUTS = {"small": ("idna==3.7", "idna==3.8", 1), "large": ("sympy==1.13.1", "sympy==1.13.2", 100)}
ROUNDS = 3


def main(folder):
    print("\n| verb | input | CLI, ms | API, ms | peak MB |\n|---|---|--:|--:|--:|")
    for size, (installed, other, count) in INPUTS.items():
        measure(with_patchctl(folder / size), size, installed, other, count)
    large_wheel(with_patchctl(folder / "torch"))


def measure(project, size, installed, other, count):
    wheel, name = real_wheel(installed), installed.partition("=")[0]
    project.install_wheel(wheel)
    _, paths = patchable(project, name)
    for number, path in enumerate(paths[:count]):
        part = '[[steps]]\nkind = "diff"\nsource = "d"'
        diff, _ = small_diff(project.site, path)
        project.patch(f"p{number}", part, package=name, versions="*", files={"d": diff})
    apply, revert = quietly(project, "apply"), quietly(project, "revert", "--all")

    def edit():
        (project.site / paths[-1]).write_text(small_diff(project.site, paths[-1])[1])

    def forget():
        quietly(project, "revert", "mine")()
        shutil.rmtree(project.registry / "mine")

    out = project.folder / "out"
    # The arguments for the command line and for the API, then what comes before and after.
    verbs = {
        "apply": ([], {}, {"after": revert}),
        "revert": (["--all"], {"all": True}, {"before": apply}),
        "status": ([], {}, {"before": apply}),
        "diff": ([], {}, {}),
        "new": (
            ["mine", "--package", name],
            {"id": "mine", "package": name},
            {"before": edit, "after": forget},
        ),
        "survey": ([other], {"requirements": other}, {}),
        "wheel": ([wheel, "-o", out], {"wheels": wheel, "output": out}, {}),
    }
    time_verbs(project, size, verbs, ROUNDS)


def large_wheel(project):
    """The patch is for an earlier release, and `refresh` widens its range."""
    wheel, version = real_wheel(TORCH), TORCH.partition("==")[2]

    def write_patch():
        torch_patch(project, wheel, versions="==2.12.0")

    write_patch()
    verbs = {
        "survey": ([TORCH], {"requirements": TORCH}, {}),
        "refresh": (["p", "--to", version], {"id": "p", "to": version}, {"after": write_patch}),
    }
    with mock.patch.dict(os.environ, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(wheel.parent)):
        time_verbs(project, "torch", verbs, 1)


def time_verbs(project, size, verbs, rounds):
    for verb, (words, keywords, around) in verbs.items():
        job = tool(project, verb, *words, **around)
        # This run also warms the caches.
        peak = job.peak_mb()
        times = []
        for _ in range(rounds):
            job.run()
            job.before()
            start = time.perf_counter()
            assert getattr(patchctl, verb)(
                **keywords, python=project.venv, registry=project.registry
            ).ok
            times.append((time.perf_counter() - start) * 1000)
            job.after()
        api = statistics.median(times)
        print(f"| {verb} | {size} | {job.ms:.0f} | {api:.0f} | {peak:.0f} |", flush=True)
