"""Times whole processes in turn, so that a slow moment of the machine falls on all of them."""

import difflib
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from support.project import ROOT, Project
from support.wheels import pip

# The child's peak memory starts at its parent's, so a small parent has to do the measuring.
_MEASURE = (
    "import os, sys; _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:],"
    " os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)]), 0); print(usage.ru_maxrss / 1024);"
    " sys.exit(os.waitstatus_to_exitcode(status))"
)
# Images often set these, and both would measure something else.
for _name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH"):
    os.environ.pop(_name, None)


def _processor_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def nothing():
    pass


@dataclass
class Job:
    command: list
    cwd: object
    before: object = nothing
    after: object = nothing
    """Neither is timed. `after` proves that the work was done, and undoes it."""
    codes: tuple = (0,)
    times: list = field(default_factory=list)
    processor_times: list = field(default_factory=list)
    """With those of all threads and child processes. A busy machine disturbs these less."""

    def run(self, *wrapper):
        self.before()
        command = [*wrapper, shutil.which(self.command[0]), *self.command[1:]]
        start, used = time.perf_counter(), _processor_time()
        result = subprocess.run(
            command, cwd=self.cwd, stdin=subprocess.DEVNULL, capture_output=True
        )
        self.times.append(time.perf_counter() - start)
        self.processor_times.append(_processor_time() - used)
        assert result.returncode in self.codes, (self.command, result.stdout, result.stderr)
        self.after()
        return result.stdout

    @property
    def ms(self):
        return statistics.median(self.times) * 1000

    def peak_mb(self):
        peak = float(self.run(sys.executable, "-IS", "-c", _MEASURE))
        del self.times[-1], self.processor_times[-1]
        return peak


def race(jobs, rounds):
    """One round to warm the bytecode and the page cache, and then those that count."""
    os.sync()
    for round in range(rounds + 1):
        for job in jobs.values():
            job.run()
            if round == 0:
                job.times, job.processor_times = [], []
    return jobs


def once(jobs):
    """For jobs that take so long that one run tells enough."""
    os.sync()
    for job in jobs.values():
        job.run()
    return jobs


def ratio(ms, base):
    if ms < base:
        return f"{base / ms:.2f}x faster"
    return f"{ms / base:.2f}x"


def show(title, jobs, base):
    """A ratio that does not say "faster" is the job's time divided by that of `base`."""
    print(f"\n| {title} | ms | against {base} | in processor time |\n|---|--:|--:|--:|")
    used = {name: statistics.median(job.processor_times) for name, job in jobs.items()}
    for name, job in jobs.items():
        ratios = f"{ratio(job.ms, jobs[base].ms)} | {ratio(used[name], used[base])}"
        print(f"| {name} | {job.ms:.1f} | {ratios} |", flush=True)


def empty_cache():
    shutil.rmtree(os.environ["PATCHCTL_CACHE_DIR"], ignore_errors=True)


@cache
def built_patchctl():
    folder = Path(os.environ["PATCHCTL_CACHE_DIR"]).with_name("built")
    pip("wheel", "--no-deps", "-w", folder, ROOT)
    return next(folder.glob("*.whl"))


def with_patchctl(folder, *requirements):
    """A venv that has patchctl as users have it: from a wheel, with bytecode."""
    project = Project(folder)
    project.pip("install", built_patchctl(), *requirements)
    project.patchctl = project.venv / "bin/patchctl"
    return project


def tool(project, *arguments, **options):
    return Job([project.patchctl, *arguments], project.folder, **options)


def quietly(project, *arguments):
    return tool(project, *arguments).run


def small_diff(site, path, prefixes=("a/", "b/")):
    """Adds one comment in the middle of a real file. Returns the diff and the new text."""
    old = (site / path).read_text().splitlines(keepends=True)
    middle = len(old) // 2
    at = min(
        (
            n
            for n, line in enumerate(old)
            if line.startswith(("def ", "class ", "import ", "from ")) and n > 3
        ),
        key=lambda n: abs(n - middle),
    )
    new = [*old[:at], "# patched\n", *old[at:]]
    return "".join(difflib.unified_diff(old, new, *(side + path for side in prefixes))), "".join(
        new
    )


def patchable(project, name):
    """A distribution's version, and those of its Python files that `small_diff` suits."""
    (info,) = project.site.glob(f"{name}-*.dist-info")
    listed = (line.partition(",")[0] for line in (info / "RECORD").read_text().splitlines())
    paths = [path for path in sorted(listed) if path.endswith(".py") and ".." not in path]
    suits = [
        path
        for path in paths
        if b"\r" not in (data := (project.site / path).read_bytes())
        and any(line.startswith((b"def ", b"class ")) for line in data.split(b"\n")[4:])
    ]
    return info.name.removesuffix(".dist-info").partition("-")[2], suits
