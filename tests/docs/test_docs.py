"""The manual's examples run, and its references are complete."""

import inspect
import json
import re
import subprocess
import sys

import pytest
from support.manual import PAGES, blocks, follow, headings, read, section, shell
from support.project import replace, write_files
from support.steps import run_step

import patchctl
from patchctl.cli.commands import COMMANDS, OUTPUT
from patchctl.registry.manifest import KEYS, KINDS, kind_class


def test_the_readme_shows_what_is_printed(project):
    (diff,), (shown,) = (blocks(read("README.md"), each) for each in ("diff", "console"))
    write_files(project.registry, {"requests+2.32.3.patch": diff})
    lines = shown.splitlines()
    commands = [f"{line[2:]} 2>&1 || echo failed" for line in lines if line.startswith("$ ")]
    said = shell(project, "pip install requests==2.32.3", *commands)
    assert [
        line for line in lines if line not in said and not line.startswith(("$", "target"))
    ] == []
    assert said.count("failed") == 1 and said.endswith("failed\n")


def test_the_tutorial(project):
    said = follow(project, read("tutorial.md"))
    assert (
        "exit 1" in said
        and "+DEFAULT_POOLSIZE = 64" in (project.registry / "pool-size/fix.diff").read_text()
    )
    assert "DEFAULT_POOLSIZE = 10" in project.read("requests/adapters.py")


def test_upkeep(project):
    said = follow(project, read("upkeep.md"))
    assert re.search(r"2\.32\.1 +needed\n2\.32\.3 +upstream", said)
    assert 'wrote fixed-in = "2.32.2"' in said
    assert project.states() == {"own-retries": "applied"}


def test_offline_runners(demo):
    demo.patch("a", replace("demo/core.py", "10", "20"))
    follow(demo, read("ci.md", "Offline runners"))
    assert demo.states() == {"a": "applied"}


def test_the_schema_for_editors(demo):
    demo.patch("a", replace("demo/core.py", "10", "20"))
    follow(demo, read("manifest.md", "Keys"))
    assert "package" in json.loads((demo.folder / "patch.schema.json").read_text())["properties"]


def test_a_folder_for_lambda(demo):
    demo.patch("a", replace("demo/core.py", "10", "20"))
    write_files(demo.folder, {"requirements.txt": str(demo.wheel)})
    follow(demo, read("shipping.md", "Lambda and zipapps"))
    assert "20" in (demo.folder / "build/demo/core.py").read_text()
    assert "20" not in demo.read("demo/core.py")


def test_sending_a_patch_upstream(demo):
    demo.patch("pool-size", replace("demo/core.py", "10", "20"))
    demo.run("apply")
    clone = demo.folder.parent / "requests"
    write_files(clone / "src", demo.files)
    shell(demo, "cd ../requests", "git init -q", "git add .")
    follow(demo, read("backporting.md", "Send a patch upstream"))
    assert (clone / "src/demo/core.py").read_text() == demo.read("demo/core.py")


def test_adopting(project):
    said = follow(project, read("adopting.md"))
    assert "+DEFAULT_REDIRECT_LIMIT = 5" in said and "exit 1" in said
    assert project.states() == {"any-urllib3": "applied", "pool-size": "applied"}
    assert "DEFAULT_POOLSIZE = 128" in project.read("requests/adapters.py")
    assert "Requires-Dist: urllib3>=" in project.read("requests-2.32.3.dist-info/METADATA")


def test_the_api_page(demo):
    (code,) = blocks(read("api.md"), "python")
    demo.patch("a", '[[steps]]\nkind = "delete"\nfile = "demo/data.txt"')
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=demo.folder, text=True)
        == "a applied\n"
    )


def test_the_manifest_that_is_only_shown_is_valid(tmp_path):
    (manifest,) = blocks(read("manifest.md", "Keys"), "toml")
    write_files(tmp_path / "a", {"patch.toml": manifest})
    assert patchctl.lint(registry=tmp_path).ok


def test_the_table_of_rewrites():
    rows = re.findall(
        r"(?m)^\| `(.*\$.*)` \| `(.*)` \| `(.*)` \| `(.*)` \|$", read("manifest.md", "ast")
    )
    assert len(rows) == 3
    for match, rewrite, before, after in rows:
        result = run_step({"m.py": before}, "ast", file="m.py", match=match, rewrite=rewrite)
        assert result.files["m.py"].decode() == after


def row_of(page, name, *titles):
    return "".join(re.findall(rf"(?m)^\| [^|]*`{name}[` ].*", read(page, *titles)))


def test_every_key_option_and_parameter_is_documented():
    assert all(row_of("manifest.md", key.name, "Keys") for key in KEYS)
    for kind in KINDS["steps"]:
        text = read("diffs.md") if kind == "diff" else section(read("manifest.md", "Steps"), kind)
        for key in kind_class("steps", kind).keys:
            assert f"`{key.name}`" in text or f"\n{key.name} = " in text, (kind, key.name)
    for kind in KINDS["checks"]:
        for key in kind_class("checks", kind).keys:
            # `timeout` is the same for every kind that has it.
            text = row_of("manifest.md", kind, "Checks")
            if key.name == "timeout":
                text = read("manifest.md", "Checks")
            assert f"`{key.name}`" in text, (kind, key.name)
    for name, command in COMMANDS.items():
        for flag in (
            each for names, _ in [*command.options, *OUTPUT] for each in names if each[0] == "-"
        ):
            assert flag in row_of("commands.md", name) + row_of("commands.md", flag), flag
        if name in patchctl.__all__:
            own = set(inspect.signature(getattr(patchctl, name)).parameters) - {"keywords"}
            assert all(f"`{parameter}`" in row_of("api.md", name) for parameter in own)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        text = (PAGES[page].parent / file if file else PAGES[page]).read_text()
        anchors = [
            re.sub(r"[^\w -]", "", each[2]).lower().replace(" ", "-") for each in headings(text)
        ]
        assert not anchor or anchor in anchors, (file, anchor)
    assert page == "README.md" or f"docs/{page}" in PAGES["README.md"].read_text()
