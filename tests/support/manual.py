"""Reads the manual's examples, and runs them as they are written."""

import os
import re
import shlex
import subprocess
import sys

import uv

from support.project import PATCHCTL, ROOT

PAGES = {path.name: path for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")


def headings(text):
    # A comment in an example looks like a heading. Blanking it keeps every position.
    prose = FENCE.sub(lambda block: " " * len(block[0]), text)
    return re.finditer(r"(?m)^(#+) (.*)", prose)


def read(page, *titles):
    """The page, or the named sections with their subsections."""
    text = PAGES[page].read_text()
    return "".join(section(text, title) for title in titles) or text


def section(text, title):
    (start,) = (each for each in headings(text) if each[2] == title)
    later = (each for each in headings(text) if each.start() > start.start())
    ends = (each.start() for each in later if len(each[1]) <= len(start[1]))
    return text[start.start() : next(ends, None)]


def blocks(text, language):
    return [code for each, code in FENCE.findall(text) if each == language]


def follow(project, text):
    """Saves the text's manifests and runs its `sh` blocks, in order. Returns what they printed."""
    script = []
    for language, code in FENCE.findall(text):
        if language == "sh":
            script.append(code)
        elif name := re.match(r"# (\S+\.toml)\n", code):
            script.append(
                f"mkdir -p {os.path.dirname(name[1])}; printf %s {shlex.quote(code)} > {name[1]}"
            )
    return shell(project, *script)


def shell(project, *lines):
    python = shlex.quote(str(project.python))
    functions = [
        f"patchctl() {{ verb=$1; shift; {shlex.join(PATCHCTL)} $verb "
        '$([ $verb = schema ] || echo --python venv) "$@"; }',
        f'pip() {{ {shlex.quote(sys.executable)} -m pip --python {python} -q "$@"; }}',
    ]
    path = [project.venv / "bin", os.path.dirname(uv.find_uv_bin()), os.environ["PATH"]]
    env = os.environ | {"PATH": ":".join(map(str, path)), "VIRTUAL_ENV": str(project.venv)}
    command = ["sh", "-ec", "\n".join([*functions, *lines])]
    result = subprocess.run(command, cwd=project.folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
