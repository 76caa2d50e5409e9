"""`record` and `scan` in an environment with CPU torch, beside `sha256sum` over the same files."""

import shutil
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
    show(f"{len(files)} files, {size / 1e6:.0f} MB", race(jobs, ROUNDS), "sha256sum")
