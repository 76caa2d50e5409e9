"""Every verb, through the command line and the API, cold and warm, on a small and a large input."""

import json
import os
import shutil
import statistics
import zipfile
from typing import NamedTuple
from unittest import mock

from harness import (
    Job,
    built_patchctl,
    empty_cache,
    nothing,
    patchable,
    quietly,
    race,
    small_diff,
    tool,
    with_patchctl,
)
from support.project import step
from support.wheels import make_wheel, real_wheel

import patchctl
from patchctl.storage.names import CHECK_CACHE


class Input(NamedTuple):
    patches: dict
    """How many files of each release get a patch. Verbs that name a package name the first."""
    later: str
    """A later release of that package."""
    files: int
    """Generated packages bring the environment up to this many files."""
    rounds: int


TEN_EACH = """
    mpmath==1.3.0 requests==2.32.3 urllib3==2.2.3 jinja2==3.1.4 click==8.1.7 werkzeug==3.0.4
    httpcore==1.0.6 anyio==4.6.0 redis==5.1.1 kombu==5.4.2
""".split()  # noqa: SIM905
INPUTS = {
    "small": Input({"urllib3==2.2.2": 1}, "urllib3==2.2.3", 0, 3),
    "large": Input(
        {"sympy==1.13.1": 100, **dict.fromkeys(TEN_EACH, 10)}, "sympy==1.13.2", 60_000, 1
    ),
}
FILLER_FILES, SURVEYED_PATCHES = 200, 4
# The clock starts once the verb's module is imported, as in a program that calls it often.
CALL = """\
import json, sys, time, patchctl
verb, keywords = getattr(patchctl, sys.argv[1]), json.loads(sys.argv[2])
start = time.perf_counter()
assert verb(**keywords).ok
with open("elapsed", "w") as file:
    print(time.perf_counter() - start, file=file)
"""


class Call(NamedTuple):
    words: tuple = ()
    keywords: dict = {}
    before: object = nothing
    after: object = nothing
    """Between two calls every patch is applied, and the registry is as it was written."""


def main(folder):
    for size, input in INPUTS.items():
        project = with_patchctl(folder / size)
        with mock.patch.dict(os.environ, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(project.wheels)):
            fill(project, input)
            measure(project, input)
    start = race({"python": Job([project.python, "-c", "pass"], project.folder)}, 21)["python"].ms
    print(f"\n`python -c pass` takes {start:.1f} ms.")


def count_files(project):
    return sum(len(names) for _, _, names in os.walk(project.site))


def fill(project, input):
    """Installs as uv does by default, with hard links. `project.wheels` stands in for the index."""
    wheels = list(map(real_wheel, input.patches))
    linked = ["--no-index", "--no-deps", "--cache-dir", project.folder / "uv-cache"]
    project.uv("install", *linked, *wheels)
    for number in range(0, input.files - count_files(project), FILLER_FILES):
        name = f"filler{number}"
        files = {f"{name}/p{n // 20}/m{n}.py": f"X = {n}\n" * 500 for n in range(FILLER_FILES)}
        make_wheel(project.folder / "fillers", name, "1.0", files)
    if fillers := list(project.folder.glob("fillers/*.whl")):
        project.uv("install", *linked, *fillers)

    changed = {}
    for release, count in input.patches.items():
        name = release.partition("=")[0]
        version, paths = patchable(project, name)
        assert len(paths) >= count, name
        for number, path in enumerate(paths[:count]):
            diff, changed[path] = small_diff(project.site, path)
            keys = {"package": name, "versions": f"=={version}", "files": {"d": diff}}
            project.patch(f"{name}-{number}", step("diff", source="d"), **keys)
    shutil.copytree(project.registry, project.folder / "as-written")

    # `retire` needs a release that has the first patch's change.
    with zipfile.ZipFile(wheels[0]) as archive:
        files = {path: archive.read(path) for path in archive.namelist() if "-info/" not in path}
    path, text = next(iter(changed.items()))
    make_wheel(project.wheels, wheels[0].name.partition("-")[0], "99", files | {path: text})
    for wheel in (*wheels, real_wheel(input.later)):
        shutil.copy(wheel, project.wheels)
    quietly(project, "apply")()


def calls(project, input):
    name, _, later = input.later.partition("==")
    first, count = f"{name}-0", next(iter(input.patches.values()))
    surveyed = [f"{name}-{number}" for number in range(min(count, SURVEYED_PATCHES))]
    unpatched = patchable(project, name)[1][-1]
    script = ["sh", "-c", f"echo 'PATCHED = True' >> {project.site / unpatched}"]
    links, out, own = project.folder / "links", project.folder / "out", str(built_patchctl())

    def restore_registry():
        shutil.rmtree(project.registry)
        shutil.copytree(project.folder / "as-written", project.registry)
        (project.folder / "requirements.txt").write_text("")

    def edit():
        quietly(project, "edit", name, unpatched)()
        (project.site / unpatched).write_text(small_diff(project.site, unpatched)[1])

    def forget():
        quietly(project, "revert", "mine")()
        restore_registry()

    def link():
        Job(["cp", "-al", project.site / name, links], project.folder).run()

    reading = ("check", "status", "diff", "env", "vex", "lint", "fetch", "scan")
    return {
        "apply": Call(before=quietly(project, "revert", "--all")),
        "revert": Call(["--all"], {"all": True}, after=quietly(project, "apply")),
        **dict.fromkeys(reading, Call()),
        "add": Call(
            ["transformers-symlink"], {"ids": "transformers-symlink"}, after=restore_registry
        ),
        "init": Call(["--patchctl", own], {"patchctl": own}, restore_registry, restore_registry),
        "edit": Call([name], {"package": name}, link, lambda: shutil.rmtree(links)),
        "new": Call(["mine", "--package", name], {"id": "mine", "package": name}, edit, forget),
        "record": Call(["mine", "--", *script], {"id": "mine", "script": script}, after=forget),
        "survey": Call(
            [input.later, *(f"--patch={id}" for id in surveyed)],
            {"requirements": input.later, "ids": surveyed},
        ),
        "refresh": Call([first, "--to", later], {"id": first, "to": later}, after=restore_registry),
        "retire": Call([first], {"id": first}, after=restore_registry),
        "wheel": Call(["-o", out], {"output": str(out)}, after=lambda: shutil.rmtree(out)),
    }


def measure(project, input):
    verbs = calls(project, input)
    assert set(verbs) == set(filter(str.islower, patchctl.__all__)) - {"__version__"}
    size = f"files: {count_files(project)}, patches: {sum(input.patches.values())}"
    columns = [f"{way}, {state}, ms" for way in ("CLI", "API") for state in ("cold", "warm")]
    print(f"\n| {size} | {' | '.join(columns)} | CLI, cold against warm | peak MB |")
    print("|---" + "|--:" * 6 + "|")
    for verb, call in verbs.items():
        rounds = [one_round(project, verb, call) for _ in range(input.rounds)]
        *times, peak = map(statistics.median, zip(*rounds, strict=True))
        cells = " | ".join(f"{ms:.0f}" for ms in times)
        print(f"| {verb} | {cells} | {times[0] / times[1]:.2f}x | {peak:.0f} |", flush=True)
    for words in (["schema"], ["completion", "bash"]):
        ms = race({"CLI": tool(project, *words)}, input.rounds)["CLI"].ms
        print(f"| {words[0]} | | {ms:.0f} | | | | |")


def one_round(project, verb, call):
    """Returns the four times in the table's order, and the peak memory of a cold call."""

    def go_cold():
        call.before()
        empty_cache()
        for cache in project.site.glob(f"{CHECK_CACHE}*"):
            cache.unlink()

    def go_warm():
        # The cold calls have filled the download cache. Only `apply` leaves the check cache.
        quietly(project, "apply")()
        call.before()

    def through_cli(before):
        job = tool(project, verb, *call.words, before=before, after=call.after)
        job.run()
        return job.ms

    def through_api(before):
        command = [project.python, "-c", CALL, verb, json.dumps(call.keywords)]
        peak = Job(command, project.folder, before, call.after).peak_mb()
        return float((project.folder / "elapsed").read_text()) * 1000, peak

    cli_cold, (api_cold, peak) = through_cli(go_cold), through_api(go_cold)
    cli_warm, (api_warm, _) = through_cli(go_warm), through_api(go_warm)
    return cli_cold, cli_warm, api_cold, api_warm, peak
