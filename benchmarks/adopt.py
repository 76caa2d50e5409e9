"""`record` and `scan` in an environment with CPU torch, beside `sha256sum` over the same files."""

import os
import shutil
import statistics
import tempfile

from harness import Job, race, show, tool, with_patchctl
from support.project import Project
from support.wheels import real_packages

ROUNDS = 3


def main(folder):
    runner = with_patchctl(folder / "patchctl")
    target = Project(folder / "torch")
    packages = real_packages("torch==2.13.0")
    shutil.copytree(packages, target.site, dirs_exist_ok=True)
    # `pip install --target` leaves scripts and data where a venv's RECORD would not look for them.
    for record in target.site.glob("*.dist-info/RECORD"):
        record.write_text(record.read_text().replace("../../", ""))
    files = [path for path in target.site.rglob("*") if path.is_file()]
    size = sum(path.stat().st_size for path in files)

    def forget():
        tool(runner, "revert", "--all", "--python", target.venv).run()
        shutil.rmtree(runner.registry)

    script = ["sh", "-c", f"echo 'PATCHED = True' >> {target.site}/torch/version.py"]
    record = ["record", "fix", "--python", target.venv, "--", *script]
    cache = tempfile.mkdtemp(dir=folder)

    def link():
        Job(["cp", "-al", target.site, cache], folder).run()

    def unlink():
        forget()
        shutil.rmtree(f"{cache}/{target.site.name}")

    hash_all = ["find", target.site, "-type", "f", "-exec", "sha256sum", "{}", "+"]
    jobs = {
        "sha256sum": Job(hash_all, folder),
        "scan": tool(runner, "scan", "--python", target.venv),
        "record, private files": tool(runner, *record, after=forget),
        "record, files linked to a cache": tool(runner, *record, before=link, after=unlink),
    }
    used = {name: count_processor_time(job) for name, job in jobs.items()}
    show(f"{len(files)} files, {size / 1e6:.0f} MB", race(jobs, ROUNDS), "sha256sum")
    medians = {name: statistics.median(each[1:]) * 1000 for name, each in used.items()}
    show("processor time, all threads", medians, "sha256sum")


def count_processor_time(job):
    """Returns a list that gets each run's seconds. A busy machine disturbs these less."""
    used, before, after = [], job.before, job.after

    def so_far():
        return os.times().children_user + os.times().children_system

    def start():
        before()
        used.append(-so_far())

    def stop():
        used[-1] += so_far()
        after()

    job.before, job.after = start, stop
    return used
