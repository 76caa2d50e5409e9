"""The command line's manners, and the API beside it."""

import inspect
import json
import os
import re
import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.archives import zip_of
from support.project import PATCHCTL, Project, replace, step, write_files
from support.terminal import on_terminal

import patchctl
from patchctl.cli.commands import COMMANDS
from patchctl.cli.parser import parse
from patchctl.engine.preflight.arguments import parse_common

LIMIT = replace("demo/core.py", "LIMIT = 10", "LIMIT = 20")
COLOUR = r"\x1b\[[0-9;]*3[0-7]m"


def bare(*arguments):
    return subprocess.run([*PATCHCTL, *arguments], capture_output=True, text=True)


def test_version():
    assert bare("--version").stdout == f"patchctl {patchctl.__version__}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_examples_that_parse_and_reach_the_api(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit):
        parse([name, "--help"])
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 80
    examples = re.findall(r"(?m)^  patchctl ([^|>\n]*)", shown)
    assert examples
    for example in examples:
        arguments = parse(shlex.split(example))
        assert arguments.pop("command") == name
        if name in patchctl.__all__:
            inspect.signature(getattr(patchctl, name)).bind(**arguments)


@given(
    st.lists(
        st.sampled_from(
            ["--json", "-q", "--offline", "--python", "--site", "--registry", "x", "-"]
        ),
        max_size=4,
    ),
    st.sampled_from(["apply", "check"]),
)
def test_the_shortcut_reads_what_the_parser_does(words, command):
    if (quick := parse_common([command, *words])) is not None:
        assert quick == parse([command, *words])


@pytest.mark.parametrize(
    "arguments", [[], ["aply"], ["--json", "check"], ["apply", "--nope"], ["revert"]]
)
def test_bad_usage_exits_2_and_answers_in_json_too(arguments):
    result = bare(*arguments, "--json")
    assert (result.returncode, result.stderr[:7]) == (2, "error: ")
    assert (
        json.loads(result.stdout).items()
        >= {"schema": 1, "ok": False, "changed": False, "patches": []}.items()
    )


def test_json_has_the_documented_fields(demo):
    demo.patch("a", LIMIT, summary="Raise it")
    answer = demo.run("apply", "--json").json
    assert answer.items() >= {"schema": 1, "ok": True, "changed": True}.items()
    expected = {
        "id": "a",
        "package": "demo",
        "version": "1.0",
        "state": "applied",
        "detail": "Raise it",
    }
    assert answer["patches"][0].items() >= expected.items()
    write_files(demo.registry, {"b/patch.toml": "package = 1"})
    assert {"file": "patches/b/patch.toml", "key": "package", "line": 1}.items() <= demo.run(
        "lint", "--json", code=2
    ).json["problems"][0].items()


def test_the_digest_tells_whether_two_nodes_run_the_same_patches(demo, tmp_path):
    def digest(project):
        return project.run_without_registry("check", "--json").json["digest"]

    other = Project(tmp_path / "other")
    other.install_wheel(demo.wheel, installer="pip")
    for project in (demo, other):
        project.patch("a", LIMIT, summary=str(project.folder))
        project.run("apply")
    assert digest(demo) == digest(other)
    other.patch("a", LIMIT.replace("20", "21"))
    other.run("apply")
    assert digest(demo) != digest(other)


def test_a_log_gets_plain_text_that_names_the_target(demo):
    demo.patch("a", LIMIT, summary="Raise it")
    lines = demo.run("apply").text.splitlines()
    assert lines[0].startswith(f"target: {demo.python} (Python 3.")
    assert lines[1:] == ["applied  a  demo 1.0  Raise it", "Changed 1 file."]
    assert demo.run("check", "-q").text == ""
    assert str(demo.site / "demo/core.py") in demo.run("revert", "a", "-v").out
    assert demo.run("check", "-q", code=1).text.startswith("error: a is not in place on demo 1.0")


def test_a_terminal_gets_colour_within_its_width_unless_no_color_is_set(demo):
    demo.patch(
        "a-patch-with-a-rather-long-name", LIMIT, summary="A summary that goes on and on. " * 4
    )
    demo.run("apply")
    shown = on_terminal(demo.command("status"), demo.folder)
    assert re.search(COLOUR + "applied", shown)
    assert max(len(line) for line in re.sub(r"\x1b\[[0-9;]*m", "", shown).splitlines()[1:]) <= 80
    assert not re.search(COLOUR, on_terminal(demo.command("status"), demo.folder, NO_COLOR="1"))
    assert re.search(COLOUR + r"\+LIMIT = 20", on_terminal(demo.command("diff"), demo.folder))


def test_a_download_shows_progress_on_a_terminal(demo, server):
    import hashlib

    server.files["pool"] = data = zip_of({"a": os.urandom(2_000_000)})
    server.faults = ["cut"]
    demo.patch(
        "a",
        step(
            "archive",
            url=server.url("pool"),
            sha256=hashlib.sha256(data).hexdigest(),
            to="demo/pool",
        ),
    )
    assert re.search(r"Downloading http.*\d+%", on_terminal(demo.command("apply"), demo.folder))


def test_a_terminal_still_works_when_rich_is_broken(demo, tmp_path):
    write_files(tmp_path / "broken", {"rich/__init__.py": "raise RuntimeError"})
    demo.patch("a", LIMIT)
    assert "applied  a" in on_terminal(
        demo.command("apply"), demo.folder, PYTHONPATH=str(tmp_path / "broken")
    )


@pytest.mark.parametrize(
    ("command", "code"), [("apply", 0), ("diff", 0), ("check", 1), ("--help", 0)]
)
def test_a_closed_pipe_changes_neither_the_work_nor_the_exit_code(demo, command, code):
    demo.patch("a", LIMIT)
    reader, writer = os.pipe()
    os.close(reader)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    result = subprocess.run(
        demo.command(command), cwd=demo.folder, env=env, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert result.returncode == code and b"Pipe" not in result.stderr


def test_an_ascii_locale(demo):
    demo.patch("a", replace("demo/data.txt", "one", "ün"), summary="Größe")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "Gr\\xf6\\xdfe" in demo.run("apply", env=ascii_only).out
    assert "+ün" in demo.run("diff", env=ascii_only).out
    assert "applied" in on_terminal(demo.command("status"), demo.folder, **ascii_only)


def test_bash_completes_commands_and_options():
    script = bare("completion", "bash").stdout
    function = re.search(r"complete .*-F (\w+) patchctl", script)[1]
    for words, expected in (("patchctl ret", "retire"), ("patchctl apply --dry", "--dry-run")):
        ask = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; {function}; echo $COMPREPLY"
        assert (
            subprocess.check_output(["bash", "-c", f"{script}\n{ask}"], text=True).strip()
            == expected
        )


def test_github_actions_gets_annotations_and_a_summary(demo, tmp_path):
    github = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        "GITHUB_WORKSPACE": str(tmp_path),
    }
    demo.patch("a", LIMIT, replace("demo/core.py", "100%", "x"))
    result = demo.run("apply", "--json", code=1, env=github)
    assert result.json["ok"] is False
    assert result.err.startswith(
        "::error file=project/patches/a/patch.toml,line=10,title=a does not fit demo 1.0::"
    )
    assert "'100%25'" in result.err
    assert "| conflict | a | demo 1.0 |" in (tmp_path / "summary").read_text()
    demo.patch("a", LIMIT, optinal=True)
    assert (
        "patch.toml,line=3,title=optinal::unknown key" in demo.run("lint", code=2, env=github).err
    )


def test_the_api_offers_the_same_verbs_and_prints_nothing(demo, capfd):
    demo.patch("a", LIMIT)
    where = {"registry": demo.registry, "python": demo.venv}
    assert [patch.state for patch in patchctl.status(**where).patches] == ["pending"]
    assert not patchctl.check(**where).ok
    assert b"+LIMIT = 20" in patchctl.diff("a", **where).diff
    assert patchctl.apply(**where).changed and patchctl.check(**where).ok
    assert patchctl.revert(["a"], **where).files == [str(demo.site / "demo/core.py")]
    with pytest.raises(patchctl.UsageError):
        patchctl.apply("typo", **where)
    assert capfd.readouterr() == ("", "")
    assert all(getattr(patchctl, name) for name in patchctl.__all__)


def test_help_lists_each_command_once_with_the_everyday_ones_first(capsys):
    with pytest.raises(SystemExit):
        parse(["--help"])
    listed = re.findall(r"(?m)^ +([a-z]+)  ", capsys.readouterr().out)
    assert listed[:3] == ["apply", "check", "new"] and sorted(listed) == sorted(COMMANDS)
