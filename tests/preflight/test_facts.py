"""Whatever a full check reads must be a fact, which the cached check then reads too."""

import json
import os
import subprocess
import sys

from support.project import check, replace, step

# Prints the files that a verb opens, the folders that it lists and the variables that it reads.
WATCHED = """
import json, os, sys
import patchctl

def on_event(event, arguments):
    is_read = event in ("open", "os.listdir", "os.scandir")
    if is_read and isinstance(arguments[0], (str, os.PathLike)) and os.path.exists(arguments[0]):
        read.add(os.path.realpath(arguments[0]))

class Variables(dict):
    def __getitem__(self, name):
        read.add("$" + name)
        return super().__getitem__(name)

    def get(self, name, default=None):
        read.add("$" + name)
        return super().get(name, default)

read, verb = set(), getattr(patchctl, sys.argv[1])
options = {"python": sys.argv[2], "registry": sys.argv[3]}
# The first run does the imports.
verb(**options)
sys.addaudithook(on_event)
os.environ = Variables(os.environ)
assert verb(**options).ok
print(json.dumps({"read": sorted(read), "is_full": "patchctl.engine.planning.plan" in sys.modules}))
"""


def watched(project, verb):
    command = [sys.executable, "-c", WATCHED, verb, project.python, project.registry]
    return json.loads(subprocess.check_output(command, cwd=project.folder))


def test_a_full_check_reads_nothing_that_is_no_fact(demo, monkeypatch):
    monkeypatch.setenv("GPU", "a")
    parts = [
        replace("demo/core.py", "10", "20"),
        step("copy", source="tree", to="demo/tree"),
        check("text", file="demo/data.txt", has="one"),
    ]
    demo.patch("a", *parts, marker="python_version > '3'", files={"tree/x": "x"})
    demo.patch("later", replace("later.py", "1", "2"), package="later", optional=True)
    demo.install("extra", "1.0", {"extra.py": "X = 1\n"})
    demo.patch("gpu", replace("extra.py", "1", "2"), package="extra")
    manifest = demo.registry / "gpu/patch.toml"
    manifest.write_text(f'when.env.GPU = "a"\n{manifest.read_text()}')
    (demo.folder / "more").mkdir()
    demo.add_to_path(demo.folder / "more")
    demo.run("apply")

    # A cached `apply` confirms every fact. A cached `check` leaves out the variables of `when`.
    cached = watched(demo, "apply")
    (demo.site / ".patchctl-receipt").unlink()
    full = watched(demo, "check")
    assert full["is_full"] and not cached["is_full"]
    assert os.path.realpath(demo.site / "demo/data.txt") in full["read"]
    assert set(full["read"]) - set(cached["read"]) <= {os.path.realpath(os.devnull)}
