"""What the guard adds to a process, against the same environment without the registry."""

import zipfile

from harness import Job, quietly, race, show, with_patchctl
from support.project import replace, step
from support.wheels import sha256

ROUNDS = 200
ARCHIVE_FILES, FILE_BYTES = 2000, 100_000


def main(folder):
    plain, guarded = (with_patchctl(folder / name, "idna==3.7") for name in ("plain", "guarded"))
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
    quietly(guarded, "init")()
    guarded.pip("install", "-e", guarded.registry)
    assert guarded.evaluate("import idna; print(idna.__version__)") == "patched"
    for code in ("pass", "import idna", "import unidiff"):
        jobs = {
            name: Job([project.python, "-c", code], project.folder)
            for name, project in (("no guard", plain), ("guard", guarded))
        }
        show(f'python -c "{code}"', race(jobs, ROUNDS), "no guard")
