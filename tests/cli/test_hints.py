"""Every command that a hint offers is pasted into a shell, and has to cure the situation."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess

import pytest
from support.project import PATCHCTL, replace, step, write_files
from support.wheels import make_wheel

from patchctl.cli import markdown, text
from patchctl.cli.offers import Offers
from patchctl.storage import names

CORE = "demo/core.py"
DIFF = "--- a/demo/core.py\n+++ b/demo/core.py\n@@ -1,2 +1,2 @@\n-LIMIT = 10\n+LIMIT = 20\n \n"


class User:
    """Names the target and the registry on every run, as neither would be found."""

    def __init__(self, project, index):
        self.project, self.index = project, index
        project.registry = project.folder / "our fixes, mostly"
        project.diff_patch("a", DIFF)
        shutil.copy(project.wheel, index)

    def run(self, verb, *words, code=None):
        return self.project.run(verb, "--registry", self.project.registry, *words, code=code).text

    def edit(self, old, new):
        write_files(self.project.site, {CORE: self.project.read(CORE).replace(old, new)})

    def release(self, version, old="hello", new="hi"):
        files = self.project.files | {CORE: self.project.files[CORE].replace(old, new)}
        return make_wheel(self.index, "demo", version, files)

    def paste(self, said, start):
        offer = re.search(
            rf"(?m)`(patchctl {start}[^`]*)`|: (patchctl {start}.*?)(, (?:or|then) .*)?$", said
        )
        assert offer, said
        command = (offer[1] or offer[2]).replace(" ID ", " b ")
        script = f'patchctl() {{ {shlex.join(PATCHCTL)} "$@"; }}; {command}'
        done = subprocess.run(
            ["bash", "-c", script], cwd=self.project.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout


def pending(user):
    return user.run("check", code=1)


def drifted(user):
    user.run("apply", code=0)
    user.edit("hello", "hi")
    return user.run("check", code=1)


def orphaned(user):
    user.run("apply", code=0)
    shutil.rmtree(user.project.registry / "a")
    return user.run("check", code=1)


def uncovered(user):
    user.project.install_wheel(user.release("2.0"))
    return user.run("check", code=1)


def fixed_upstream(user):
    user.project.install_wheel(user.release("2.0", "= 10", "= 20"))
    return user.run("refresh", "a", code=1)


def editing(user):
    user.run("apply", code=0)
    said = user.run("edit", "demo", code=0)
    write_files(user.project.site, {"demo/data.txt": "three\n"})
    return said


def made(user):
    shutil.rmtree(user.project.registry / "a")
    write_files(user.project.folder, {"pr.diff": DIFF})
    return user.run("new", "b", "--package", "demo", "--diff", "pr.diff", code=0)


def undone(user):
    user.run("apply", code=0)
    user.edit("= 20", "= 10")
    said = user.run("new", "a", "--update", code=1)
    user.edit("= 10", "= 20")
    shutil.rmtree(user.project.registry / "a")
    return said


def no_script(user):
    user.run("apply", code=0)
    data = shlex.quote(str(user.project.site / "demo/data.txt"))
    write_files(user.project.folder, {"fix.sh": f"echo three >> {data}\n"})
    return user.run("record", "b", code=2)


def damaged_journal(user):
    write_files(user.project.site, {names.JOURNAL: "nonsense"})
    return user.run("apply")


def damaged_last_apply(user):
    user.run("apply", code=0)
    write_files(user.project.site, {names.LAST_APPLY: "nonsense"})
    said = user.project.run("check", code=None).text
    # Only a run with no registry reads that file, and the hint asks for the registry.
    shutil.copytree(user.project.registry, user.project.folder / "patches")
    return said


def retired(user):
    fixed_upstream(user)
    return user.run("retire", "a", code=0)


def in_conflict(user):
    user.project.install_wheel(user.release("1.1", "10\n\n", "10\n\n# Numbers.\n"))
    lower = " \n \n def double(value):\n"
    user.project.diff_patch("a", DIFF.replace(",2", ",4").removesuffix(" \n") + lower)
    return user.run("check", code=1)


def from_another_release(user):
    lower = " \n \n def double(value):\n     return 2 * value\n"
    diff = DIFF.replace(",2", ",5").removesuffix(" \n") + lower
    write_files(user.project.registry, {"demo+1.0.patch": diff})
    shutil.rmtree(user.project.registry / "a")
    return user.run("apply", code=1)


def has_the_change(user):
    user.project.install_wheel(user.release("1.1", "= 10", "= 20"))
    return user.run("apply", code=1)


def taken_id(user):
    editing(user)
    return user.run("new", "a", "--package", "demo", code=2)


def unedited(user):
    user.run("apply", code=0)
    return user.run("new", "b", "--package", "demo", code=1)


def stale_wheel(user):
    user.run("wheel", "demo==1.0", "-o", "built", code=0)
    user.project.install_wheel(*(user.project.folder / "built").glob("*.whl"))
    user.project.diff_patch("a", DIFF.replace("20", "30"))
    return user.run("check", code=1)


# The situation, how the offered command starts, and the verb that has to pass afterwards.
SITUATIONS = [
    (pending, "apply", "check"),
    (drifted, "new a --update", "check"),
    (drifted, "apply --force", "check"),
    (orphaned, "apply --orphans revert", "check"),
    (uncovered, "refresh", "apply"),
    (fixed_upstream, "retire", "check"),
    (retired, "retire a --remove", "check"),
    (in_conflict, "refresh", "apply"),
    (from_another_release, "new demo", "apply"),
    (has_the_change, "retire", "check"),
    (taken_id, "new a --update", "check"),
    (unedited, "edit", "check"),
    (editing, "new ID", "check"),
    (made, "apply", "check"),
    (undone, "apply --orphans revert", "check"),
    (no_script, "record", "check"),
    (damaged_journal, "apply --force", "check"),
    (damaged_journal, "revert --all --force", "apply"),
    (damaged_last_apply, "apply", "check"),
]


@pytest.fixture
def user(demo, index):
    return User(demo, index)


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
@pytest.mark.parametrize(("situation", "start", "proof"), SITUATIONS)
def test_an_offered_command_cures(user, situation, start, proof):
    user.paste(situation(user), start)
    user.run(proof, code=0)


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_offered_reinstall_reaches_the_target(user, installer):
    user.project.install_wheel(user.project.wheel, installer=installer)
    user.edit("= 10", "= 11")
    command = re.search("To drop the edit: (.*)", user.run("apply", code=1))[1]
    path = os.pathsep.join([os.path.dirname(PATCHCTL[0]), os.environ["PATH"]])
    variables = {"PATH": path, "UV_FIND_LINKS": str(user.index), "UV_OFFLINE": "1"}
    subprocess.run(["bash", "-c", command], env=os.environ | variables, check=True)
    user.run("apply", code=0)


def test_the_offered_registries_end_the_orphan(user):
    user.run("apply", code=0)
    user.project.registry = user.project.folder / "others"
    user.project.patch("b", replace(CORE, "hello", "hi"))
    options = re.search("Name them all: (.*)", user.run("apply", code=1))[1]
    user.project.run("apply", *shlex.split(options))


def test_the_offered_survey_tries_the_release(user):
    assert re.search(r"2\.0 +needed", user.paste(uncovered(user), "survey"))


def test_the_offered_wheel_is_up_to_date(user):
    user.paste(stale_wheel(user), "wheel")
    user.project.install_wheel(*(user.project.folder / "DIR").glob("*.whl"))
    user.run("check", code=0)


def test_the_offered_fetch_fills_the_cache(user, server):
    server.files["fix.diff"] = DIFF.encode()
    digest = hashlib.sha256(DIFF.encode()).hexdigest()
    user.project.patch("a", step("diff", source=server.url("fix.diff"), sha256=digest))
    user.paste(user.run("apply", "--offline", code=3), "fetch")
    user.run("apply", "--offline", code=0)


def test_an_offer_is_for_the_one_site_that_has_the_problem(user, tmp_path):
    sites = [shutil.copytree(user.project.site, tmp_path / name) for name in "xy"]
    both = ("--site", sites[0], "--site", sites[1])
    user.run("apply", *both, code=0)
    write_files(sites[1], {CORE: (sites[1] / CORE).read_text() + "MORE = 1\n"})
    user.paste(user.run("check", *both, code=1), "new")
    user.run("check", "--site", sites[1], code=0)


@pytest.mark.parametrize(
    "message",
    [
        "| # Try: patchctl apply",
        "begin with `patchctl edit`",
        "Try: patchctl apply --python other",
        "warning: patchctl is old",
    ],
)
def test_other_text_is_left_alone(message):
    assert Offers({"python": ["venv"]}).completed(message) == message


def test_a_failure_keeps_its_lines_and_its_offer(user):
    user.project.patch("a", replace(CORE, "= 11", "= 21"))
    user.project.install_wheel(user.release("2.0", "= 10", "= 20"))
    user.project.diff_patch("b", DIFF)
    env = {"GITHUB_ACTIONS": "true"}
    words = ("--all", "--registry", user.project.registry)
    said = user.project.run("refresh", *words, code=1, env=env).text
    assert "\\n" not in said and "patchctl retire b --remove --python" in said


def test_only_line_breaks_go_unescaped():
    assert text.block("a\n::b\x1b\r", []) == ["error: a", "  : :b\\x1b\\r"]
    assert markdown.item("a\n# b\x1b") == "- a\\\n  \\# b\\\\x1b\n"


@pytest.mark.parametrize(
    "files",
    [
        {"demo+1.0.patch": DIFF},
        {
            "demo+1.0+001+5$.patch": DIFF,
            "demo+1.0+002.patch": DIFF.replace("20", "30").replace("10", "20"),
        },
        {"demo+1.0/a.diff": DIFF},
        {"demo+1.0/a.diff": DIFF, "demo+1.0/series": "a.diff -p1\n"},
    ],
)
def test_a_bare_diff_can_be_made_optional_as_its_hint_says(project, files):
    write_files(project.registry, files)
    said = project.run("apply", code=1).err
    manifest = project.folder / re.search(r"save this as (.*):\n", said)[1]
    if moved := re.search(r"move (.*) into a new folder (.*), and", said):
        (project.folder / moved[2]).mkdir()
        for path in moved[1].split(", "):
            shutil.move(project.folder / path, project.folder / moved[2])
    if deleted := re.search(r"delete (.*), and", said):
        (project.folder / deleted[1]).unlink()
    manifest.write_text("\n".join(re.findall(r"(?m)^    .*", said)))
    assert project.run("apply", "--json").states == {"demo+1.0": "not-needed"}
    project.install("demo", "1.0", {CORE: "LIMIT = 10\n\n"})
    assert project.run("apply", "--json").states == {"demo+1.0": "applied"}
