"""Running out of memory, and links that lead nowhere, end in a message and an exit code."""

import itertools
import json
import resource
import shutil

import pytest
from support.project import check, replace, step, write_files

from patchctl.cli.main import main

INFO = "{site}/demo-1.0.dist-info"
PLACES = [
    *("patches", "patches/a", "patches/a/patch.toml", "patches/a/tree", "patches/a/tree/x.py"),
    *("patches/demo+1.0.patch", "patches/demo+1.0", "patches/mine", "out", "new.diff", "{wheel}"),
    *(INFO, *(f"{INFO}/{name}" for name in ("RECORD", "METADATA", "INSTALLER"))),
    *(f"{INFO}/patchctl.json", f"{INFO}/patchctl.undo", "{site}/.patchctl-expected.json"),
    *(f"{{site}}/{name}" for name in ("demo", "demo/core.py", "demo/data.txt", "demo/new.py")),
    *("{site}/x.pth", "{site}/other-1.dist-info", "{site}/demo/__pycache__"),
    *("{cache}", "{cache}/sha256", "{cache}/baselines"),
]
VERBS = [
    *("lint", "status", "check", "check --deep", "diff", "env", "fetch", "apply --dry-run"),
    *("edit demo", "edit demo data.txt", "wheel {wheel} -o out", "survey demo==1.0 --offline"),
    *("refresh a --to 1.1 --offline", "new w --package demo --watch demo.core:double"),
    *("new d --package demo --diff new.diff", "new mine --package demo --offline"),
    *("new a --update --offline", "apply", "apply --force", "add transformers-symlink"),
    *("revert a", "revert --all --force", "retire a", "retire a --remove"),
]
QUICK = [("patches", False), (f"{INFO}/RECORD", True), ("{site}/demo/core.py", True)]
CASES = [
    pytest.param(*case, marks=() if case in QUICK else pytest.mark.heavy)
    for case in itertools.product(PLACES, (False, True))
]


@pytest.mark.parametrize(("place", "applied"), CASES)
def test_a_dangling_link_with_every_verb(demo, tmp_path, monkeypatch, capfd, index, place, applied):
    names = {"site": demo.site, "wheel": demo.wheel, "cache": tmp_path / "downloads"}
    parts = [replace("demo/core.py", "10", "20"), step("copy", source="tree", to="demo/tree")]
    parts.append(check("text", file="demo/data.txt", has="two"))
    demo.patch("a", *parts, files={"tree/x.py": "", "tree/y.py": ""}, fixed_in="1.9")
    diff = "--- a/demo/data.txt\n+++ b/demo/data.txt\n@@ -1,2 +1,2 @@\n-one\n+1\n two\n"
    write_files(demo.folder, {"new.diff": diff})
    monkeypatch.chdir(demo.folder)
    if applied:
        demo.run("apply")
    link = demo.folder / place.format(**names)
    for verb in VERBS:
        if link.is_dir() and not link.is_symlink():
            shutil.rmtree(link)
        link.unlink(missing_ok=True)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(tmp_path / "nowhere/at all")
        code = main([*verb.format(**names).split(), "--python", str(demo.python), "--json"])
        assert json.loads(capfd.readouterr().out)["ok"] == (code == 0), verb


def test_a_dangling_link_in_a_copied_tree_is_not_passed_over(demo):
    demo.patch("a", step("copy", source="tree", to="demo/tree"), files={"tree/x.py": ""})
    (demo.registry / "a/tree/y.py").symlink_to("nowhere")
    assert "tree/y.py is a link that leads nowhere" in demo.run("apply", code=2).err


def test_running_out_of_memory_is_the_machines_fault(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (150 << 20, 150 << 20))

    project.install(files={"demo/big.txt": "old\n"})
    with (project.site / "demo/big.txt").open("ab") as file:
        file.truncate(200 << 20)
    project.patch("a", replace("demo/big.txt", "old", "new"))
    assert "out of memory" in project.run("apply", code=3, preexec_fn=limit).err
    answer = project.run("apply", "--json", code=3, preexec_fn=limit).json
    assert (answer["ok"], answer["error"]) == (False, "out of memory")
