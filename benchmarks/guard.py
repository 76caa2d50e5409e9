"""What the guard adds to a process, against the same environment without the registry."""

import zipfile

from harness import Job, race, show
from support.guarded import GuardedProject, build, patchctl_wheel
from support.project import PATCHCTL, pythons, replace, step
from support.wheels import real_wheel, sha256

ROUNDS = 60
ARCHIVE_FILES, FILE_BYTES = 2000, 100_000


def main(folder):
    wheel = patchctl_wheel(folder)
    for version, python in sorted(pythons().items()):
        if version >= (3, 10):
            measure(folder / f"3.{version[1]}", wheel, python)


def measure(folder, wheel, python):
    plain, guarded = (GuardedProject(folder / name, wheel, python) for name in ("plain", "guard"))
    for project in (plain, guarded):
        for requirement in ("idna==3.7", "six==1.16.0"):
            project.install_wheel(real_wheel(requirement))
    archive = folder / "data.zip"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for number in range(ARCHIVE_FILES):
            file.writestr(f"{number}.bin", number.to_bytes(4, "big") * (FILE_BYTES // 4))
    guarded.patch(
        "mark",
        replace("idna/package_data.py", "3.7", "patched"),
        step("archive", url=archive.as_uri(), sha256=sha256(archive), to="idna/data"),
        package="idna",
        versions="==3.7",
    )
    # `install_registry` would let the warnings of `init` into the tables.
    Job([*PATCHCTL, "init", "--patchctl", wheel], guarded.folder).run()
    guarded.install_wheel(build(guarded.registry, "build_editable"))
    assert guarded.evaluate("import idna; print(idna.__version__)") == "patched"
    for code in ("pass", "import idna", "import six"):
        jobs = {
            name: Job([project.python, "-c", code], project.folder)
            for name, project in (("no guard", plain), ("guard", guarded))
        }
        show(f'python{folder.name} -c "{code}"', race(jobs, ROUNDS), "no guard")
