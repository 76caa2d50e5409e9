"""Outside `system`, the source uses no call that gives a backslash on Windows."""

import re

from support.project import ROOT

SOURCE = ROOT / "src/patchctl"
CALLS = "join|normpath|abspath|realpath|relpath|commonpath|expanduser|isabs|islink"
# These run where patchctl cannot be imported.
ON_THEIR_OWN = {
    *("registry/checks/imports.py", "registry/checks/pytest_runner.py"),
    *("guard/hook/__init__.py", "guard/hook/bundling.py", "guard/hook/stops.py"),
    *("pysource/lazy_proof.py", "target/finders.py", "target/probe.py"),
    "authoring/rebase/proof/recorder.py",
}


def test_paths_are_made_with_ospath():
    names = (path.relative_to(SOURCE).as_posix() for path in SOURCE.rglob("*.py"))
    assert not [
        f"{name}: {found[0]}"
        for name in names
        if name not in ON_THEIR_OWN and not name.startswith("system/")
        for found in re.finditer(
            rf"os\.(path\.({CALLS})|getcwd|readlink)\b", (SOURCE / name).read_text("utf-8")
        )
    ]
