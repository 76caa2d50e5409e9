"""The manual's examples run, and its references are complete."""

import inspect
import os
import re
import shlex
import subprocess
import sys

import pytest
import uv
from support.project import PATCHCTL, ROOT, write_files
from support.steps import run_step

import patchctl
from patchctl.cli.commands import COMMANDS, OUTPUT
from patchctl.registry.manifest import KEYS, KINDS, kind_class

PAGES = {path.name: path for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", PAGES[page].read_text())


def follow(project, page):
    """Saves the page's manifests and runs its commands, in order. Returns what they printed."""
    python = shlex.quote(str(project.python))
    script = [
        f"patchctl() {{ verb=$1; shift; {shlex.join(PATCHCTL)} $verb "
        '$([ $verb = schema ] || echo --python venv) "$@"; }',
        f'pip() {{ {shlex.quote(sys.executable)} -m pip --python {python} -q "$@"; }}',
    ]
    for language, text in blocks(page):
        if language == "sh":
            script.append(text)
        elif name := re.match(r"# (\S+\.toml)\n", text):
            script.append(
                f"mkdir -p {os.path.dirname(name[1])}; printf %s {shlex.quote(text)} > {name[1]}"
            )
    path = [project.venv / "bin", os.path.dirname(uv.find_uv_bin()), os.environ["PATH"]]
    env = os.environ | {"PATH": ":".join(map(str, path)), "VIRTUAL_ENV": str(project.venv)}
    command = ["sh", "-ec", "\n".join(script)]
    result = subprocess.run(command, cwd=project.folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_a_first_patch(project):
    said = follow(project, "first-patch.md")
    assert (
        "exit 1" in said
        and "+DEFAULT_POOLSIZE = 64" in (project.registry / "pool-size/fix.diff").read_text()
    )
    assert "DEFAULT_POOLSIZE = 10" in project.read("requests/adapters.py")


def test_retiring(project):
    said = follow(project, "retiring.md")
    assert re.search(r"2\.32\.1 +needed\n2\.32\.3 +upstream", said)
    assert 'wrote fixed-in = "2.32.2"' in said
    assert project.states() == {"own-retries": "applied"}


def test_recipes(project):
    follow(project, "recipes.md")
    (metadata,) = project.site.glob("requests-2.32.3.dist-info/METADATA")
    assert "Requires-Dist: urllib3>=" in metadata.read_text()


def test_adopting(project):
    said = follow(project, "adopting.md")
    assert "+DEFAULT_REDIRECT_LIMIT = 5" in said and "exit 1" in said
    assert project.states() == {"any-urllib3": "applied", "pool-size": "applied"}
    assert "Requires-Dist: urllib3>=" in project.read("requests-2.32.3.dist-info/METADATA")


def test_the_api_page(demo):
    ((_, code),) = blocks("api.md")
    demo.patch("a", '[[steps]]\nkind = "delete"\nfile = "demo/data.txt"')
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=demo.folder, text=True)
        == "a applied\n"
    )


@pytest.mark.parametrize("page", ["README.md", "manifest.md"])
def test_manifests_that_are_only_shown_are_valid(tmp_path, page):
    manifests = [text for language, text in blocks(page) if language == "toml"]
    for number, text in enumerate(manifests):
        write_files(tmp_path / str(number), {"patch.toml": text, "check.py": ""})
    assert manifests
    assert patchctl.lint(registry=tmp_path).ok


def test_the_table_of_rewrites():
    rows = re.findall(
        r"(?m)^\| `(.*\$.*)` \| `(.*)` \| `(.*)` \| `(.*)` \|$", PAGES["steps.md"].read_text()
    )
    assert len(rows) == 3
    for match, rewrite, before, after in rows:
        result = run_step({"m.py": before}, "ast", file="m.py", match=match, rewrite=rewrite)
        assert result.files["m.py"].decode() == after


def row_of(page, name):
    return "".join(re.findall(rf"(?m)^\| [^|]*`{name}[` ].*", PAGES[page].read_text()))


def test_every_key_option_and_parameter_is_documented():
    assert all(row_of("manifest.md", key.name) for key in KEYS)
    for family, kinds in KINDS.items():
        for kind in kinds:
            assert all(
                f"`{key.name}`" in row_of(f"{family}.md", kind)
                for key in kind_class(family, kind).keys
            )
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
        headings = [
            re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-")
            for line in re.findall("(?m)^#+ .*", text)
        ]
        assert not anchor or anchor in headings, (file, anchor)
    assert page == "README.md" or f"docs/{page}" in PAGES["README.md"].read_text()
