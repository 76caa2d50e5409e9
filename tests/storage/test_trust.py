"""Data cannot write outside its place, and text stays text. Diffs have their own such tests."""

import hashlib
import json
import os
import subprocess

import pytest
from support.archives import tar_of, zip_of
from support.project import check, replace, snapshot, step, write_files
from support.server import serving
from support.terminal import on_terminal
from support.wheels import make_wheel, sha256

from patchctl.storage.checksummed import checksummed

LIMIT = replace("demo/core.py", "LIMIT = 10", "LIMIT = 20")


@pytest.fixture
def victim(tmp_path):
    write_files(tmp_path / "victim", {"file": "precious"})
    yield tmp_path / "victim"
    assert {name: each[0] for name, each in snapshot(tmp_path / "victim").items()} == {
        "file": b"precious"
    }


def archive_step(tmp_path, data, to, **keys):
    (tmp_path / "archive").write_bytes(data)
    return step(
        "archive",
        url=(tmp_path / "archive").as_uri(),
        sha256=hashlib.sha256(data).hexdigest(),
        to=to,
        **keys,
    )


ESCAPES = {
    "..": lambda victim: {"../victim/file": b"x"},
    "absolute": lambda victim: {f"{victim}/file": b"x"},
    "through a link": lambda victim: {"door": f"->{victim}", "door/file": b"x"},
    "a link out": lambda victim: {"door": "->../victim"},
    "links that climb": lambda victim: {"a/up": "->..", "a/out": "->up/../victim"},
}


@pytest.mark.parametrize("pack", [zip_of, tar_of])
@pytest.mark.parametrize("escape", ESCAPES)
def test_an_archive_cannot_leave_its_destination(demo, tmp_path, victim, pack, escape):
    demo.patch(
        "a", archive_step(tmp_path, pack({"ok": b""} | ESCAPES[escape](victim)), tmp_path / "pool")
    )
    assert demo.run("apply", "--json", code=1).states == {"a": "conflict"}
    assert not (tmp_path / "pool").exists()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (tar_of({"copy": "=>../victim/file"}), "a hard link out of it"),
        (tar_of({"pipe": None}), "is a device, a pipe"),
        (tar_of({"a": os.urandom(9999)})[:5000], "is not a sound zip or tar"),
        (b"<html>Not found</html>", "is not a sound zip or tar"),
    ],
    ids=["hard link", "pipe", "cut short", "no archive"],
)
def test_other_unsound_archives(demo, tmp_path, victim, data, said):
    demo.patch("a", archive_step(tmp_path, data, tmp_path / "pool"))
    assert said in demo.run("apply", code=1).err


def test_a_link_that_stands_in_the_destination_is_replaced_and_not_followed(demo, tmp_path, victim):
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool/sub").symlink_to(victim)
    demo.patch("a", archive_step(tmp_path, zip_of({"sub/file": b"new"}), tmp_path / "pool"))
    demo.run("apply")
    assert (victim / "file").read_text() == "precious"
    demo.run("revert", "--all")
    assert (tmp_path / "pool/sub").readlink() == victim


@pytest.mark.parametrize(
    "to",
    [
        "/",
        "/opt",
        "/usr/lib",
        "~",
        "~/.cache",
        "{project}",
        "{project}/venv/bin",
        "{project}/patches",
        "/opt/x/../..",
    ],
)
def test_an_archive_cannot_replace_what_everything_depends_on(demo, tmp_path, to):
    demo.patch("a", archive_step(tmp_path, zip_of({"a": b""}), to.format(project=demo.folder)))
    result = demo.run("apply", "--dry-run", code=None, env={"HOME": str(tmp_path / "home")})
    assert result.code in (1, 2) and ("cannot be replaced" in result.err or "'..'" in result.err)


@pytest.mark.parametrize("name", ["../../../../../victim/file", "{victim}/file"])
def test_a_wheel_cannot_leave_its_folder(demo, index, victim, name):
    wheel = make_wheel(index, "demo", "2.0", demo.files | {name.format(victim=victim): "x"})
    demo.patch("a", step("backport", release="2.0", sha256=sha256(wheel), files="**"))
    assert "would lie outside" in demo.run("apply", code=1).err
    assert "would lie outside" in demo.run("wheel", wheel, "-o", "out", code=2).err
    demo.patch("a", LIMIT)
    assert demo.run("survey", "demo==2.0", "--json").json["patches"][0]["verdict"] == "unverified"


def test_record_cannot_lend_a_distribution_files_outside_it(demo, victim):
    (demo.site / "demo/door").symlink_to(victim)
    with (demo.site / "demo-1.0.dist-info/RECORD").open("a") as record:
        record.write(
            f"{os.path.relpath(victim, demo.site)}/file,,\n{victim}/file,,\ndemo/door/file,,\n"
        )
    for part in (
        step("delete", file="**/file"),
        replace("demo/door/file", "precious", "x"),
        step("copy", from_="demo/core.py", to="demo/door/file"),
    ):
        demo.patch("a", part)
        assert demo.run("apply", "--json", code=1).states == {"a": "conflict"}


@pytest.mark.parametrize("path", ["../../../../../victim/file", "{victim}/file", "demo/door/file"])
def test_a_ledger_cannot_name_files_outside_the_distribution(demo, victim, path):
    demo.patch("a", LIMIT)
    demo.run("apply")
    (demo.site / "demo/door").symlink_to(victim)
    ledger = demo.site / "demo-1.0.dist-info/patchctl.json"
    content = json.loads(ledger.read_text())["content"]
    content["files"][path.format(victim=victim)] = [None, 0, sha256(victim / "file"), 0o644]
    ledger.write_bytes(checksummed(content))
    result = demo.run("revert", "--all", "--force", code=None)
    assert "door" in path or "outside the distribution" in result.err


def test_a_folder_that_became_a_link_is_not_written_through(demo, tmp_path):
    demo.patch("a", LIMIT)
    demo.run("apply")
    (demo.site / "demo").rename(tmp_path / "elsewhere")
    (demo.site / "demo").symlink_to(tmp_path / "elsewhere")
    before = snapshot(tmp_path / "elsewhere")
    assert "is a link" in demo.run("revert", "--all", code=1).err
    assert snapshot(tmp_path / "elsewhere") == before


@pytest.mark.parametrize(
    "pattern",
    [
        *("~", "~/*", "~/.cache", "~/.cache/", "~/.cache/*", "~/.c*", "~/.cache/../work", "~/work"),
        *(
            "~/.cache/link/*",
            "/",
            "/var/cache",
            "cache/relative",
            "{project}/*",
            "{site}/demo/__pycache__",
        ),
        "{home}/.cache/*x*",
    ],
)
def test_purge_takes_nothing_but_a_cache(demo, tmp_path, victim, pattern):
    home = tmp_path / "home"
    write_files(home, {"work/thesis": "x", ".cache/pip/x": "x", ".cache/x-venv/pyvenv.cfg": ""})
    (home / ".cache/link").symlink_to(victim)
    demo.evaluate("import demo")
    demo.patch("a", LIMIT, purge=[pattern.format(project=demo.folder, site=demo.site, home=home)])
    registry = demo.registry.rename(home / ".cache/x-registry")
    before = snapshot(home)
    result = demo.run(
        "apply", "--dry-run", "--registry", registry, code=None, env={"HOME": str(home)}
    )
    assert result.code in (1, 2) and "purge" in result.err
    assert snapshot(home) == before


def test_purge_removes_a_link_and_not_what_it_points_to(demo, tmp_path, victim):
    (tmp_path / "cache/jit").mkdir(parents=True)
    (tmp_path / "cache/jit/inner").symlink_to(victim)
    (tmp_path / "cache/jit-link").symlink_to(victim)
    demo.patch("a", LIMIT, purge=[f"{tmp_path}/cache/jit*"])
    demo.run("apply")
    assert os.listdir(tmp_path / "cache") == []


def test_credentials_are_sent_but_never_printed_stored_or_redirected(demo, server, tmp_path):
    server.files["pool"] = data = zip_of({"a": b""})
    url = server.url("pool", "me:s3cr%40t@") + "?token=s3cret"
    demo.patch(
        "a", step("archive", url=url, sha256=hashlib.sha256(data).hexdigest(), to="demo/pool")
    )
    server.faults = [403]
    said = demo.run("apply", "--json", "-v", code=3).text
    with serving() as other:
        other.files, server.faults = server.files, [other.url("moved/pool")]
        for command in ("fetch", "apply", "status", "diff"):
            said += demo.run(command, "-v").text
    assert [headers.get("Authorization") for _, headers in server.requests + other.requests] == [
        "Basic bWU6czNjckB0"
    ] * 2 + [None]
    assert "s3cr" not in said + str(demo.snapshot()) + str(snapshot(tmp_path / "downloads"))

    for bad in (
        "ftp://me:s3cret@127.0.0.1/x",
        "http://me:s3cret/x@127.0.0.1:1/x",
        "http://me:s3cret?x@127.0.0.1:1/",
    ):
        demo.patch("a", step("archive", url=bad, sha256="0" * 64, to="demo/pool"))
        assert "s3cret" not in demo.run("lint", code=2).text


NASTY = "\x1b[31m\x1b]0;title\x07[bold]x[/bold]\r\n::error::boo ##[error] \u202e|<b>`@all`"


def test_text_from_patches_and_packages_stays_text(project, tmp_path):
    name = "demo/" + NASTY.replace("/", "").replace("\r\n", "")
    project.install(files={"demo/__init__.py": "", "demo/data.txt": f"one\n{NASTY}\n"})
    shout = check("python", code=f"print({NASTY!r}); raise SystemExit(1)")
    project.patch("a", step("copy", from_="demo/data.txt", to=name), summary=NASTY)
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    logged = project.run("apply", "-v", env=github).text
    project.assert_record_is_true()
    project.patch("b", shout)
    logged += project.run("apply", code=1, env=github).text + project.run("status", "--json").text

    assert not {"\x1b", "\x07", "\r", "\u202e"} & set(logged) and "##[" not in logged
    commands = [line for line in logged.splitlines() if line.lstrip().startswith("::")]
    assert len(commands) == 1 and commands[0].startswith("::error file=")
    summary = (tmp_path / "summary").read_text()
    assert "<b>" not in summary and "@all" not in summary and r"\|\<b\>" in summary
    for command in ("status", "diff", "apply"):
        shown = on_terminal(project.command(command), project.folder, columns=300)
        assert "[bold]x[/bold]" in shown and "\x1b]0;" not in shown


@pytest.mark.parametrize(
    "value", ["$(touch pwned) `touch pwned`; '\" \\ *", "a\nOTHER=b\nPATCHCTL_END\nc"]
)
def test_a_variables_value_reaches_the_shell_as_it_is(demo, value):
    demo.patch("a", LIMIT, env={"X": value})
    demo.run("apply")
    script = 'eval "$1"; printf %s "$X$OTHER"'
    shell = subprocess.check_output(
        ["sh", "-c", script, "sh", demo.run("env").out], cwd=demo.folder, text=True
    )
    assert shell == value and not (demo.folder / "pwned").exists()
    expected = f"X<<PATCHCTL_END_\n{value}\nPATCHCTL_END_\n" if "\n" in value else f"X={value}\n"
    assert demo.run("env", "--format", "dotenv").out == expected


def test_a_url_in_the_wrong_place_is_not_printed(demo):
    url = "http://me:s3cret@127.0.0.1:1/x"
    said = demo.run("new", "a", "--package", "demo", "--diff", url, code=2).text
    for part in (
        step("copy", source=url, to="x"),
        step("diff", source=url.replace("@", " x@"), sha256="0" * 64),
    ):
        demo.patch("a", part)
        said += demo.run("apply", code=2).text
    assert "s3cret" not in said
