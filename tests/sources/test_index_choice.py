"""Which index serves a package. `private` has demo 1.0 and 1.1, and `public` a stranger's 9.0."""

import os
import re
import subprocess
import sys
import time

import distlib.index
import pip
import pytest
from support.indexes import private, public, release  # noqa: F401
from support.project import write_files
from support.server import basic, serving
from support.wheels import sha256

from patchctl.errors import MachineError, UsageError
from patchctl.sources.download import Download
from patchctl.sources.index import Index
from patchctl.sources.locations import NoWheel, location, public_index

# ruff: noqa: F811

OURS, THEIRS, BOTH = ["1.0", "1.1"], ["9.0"], ["1.0", "1.1", "9.0"]
PROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.10"\n'
PROJECT += 'dependencies = ["demo"]\n'
UV_INDEX = '[[tool.uv.index]]\nname = "our-index"\nurl = "URL"\n'
UV_PINNED = UV_INDEX + 'explicit = true\n[tool.uv.sources]\nDemo = { index = "our-index" }\n'
POETRY = '[[tool.poetry.source]]\nname = "our-index"\nurl = "URL"\n'
POETRY_PINNED = POETRY + 'priority = "explicit"\n[tool.poetry.dependencies]\n'
POETRY_PINNED += 'demo = { source = "our-index" }\n'
PDM = '[[tool.pdm.source]]\nname = "ours"\nurl = "URL"\n'
PDM_PINNED = PDM + 'include_packages = ["dem*"]\n'
LOCKED = '[[package]]\nname = "demo"\nversion = "1.0"\n'
UV_LOCK = LOCKED + 'source = { registry = "URL" }'
POETRY_LOCK = LOCKED + '[package.source]\ntype = "legacy"\nurl = "URL"\nreference = "our-index"'
PYLOCK = '[[packages]]\nname = "demo"\nwheels = [{ url = "URL/d.whl", hashes = { sha256 = "0" } }]'


@pytest.fixture
def app(tmp_path, monkeypatch, private, public):
    """Writes the project's files and sets its variables. The tests run in a subfolder."""
    # `public` stands in for the index that installers use when none is configured.
    monkeypatch.setattr(distlib.index, "DEFAULT_INDEX", public.index)
    monkeypatch.delenv("PIP_INDEX_URL")
    folder = tmp_path / "app"
    write_files(folder, {".git": "", "src/deep/file": ""})
    monkeypatch.chdir(folder / "src/deep")

    def declare(settings):
        for name, text in settings.items():
            filled = text.replace("URL", private.index).replace("HOME", str(tmp_path / "home"))
            filled = filled.replace("HOST", private.index.removeprefix("http://"))
            filled = filled.replace("PUBLIC", public.index)
            if name.isupper():
                monkeypatch.setenv(name, filled)
            else:
                write_files(folder, {os.path.expanduser(name): filled})
        return folder

    return declare


def listed(python=sys.executable, folders=()):
    return Index(str(python), folders).releases("demo", lambda *_: None)


OWN = {
    "uv source": {"pyproject.toml": UV_PINNED},
    "uv workspace": {"pyproject.toml": UV_PINNED, "src/pyproject.toml": PROJECT},
    "uv default": {"pyproject.toml": UV_INDEX + "default = true"},
    "uv.toml": {"uv.toml": 'index-url = "URL"'},
    "uv.toml for uv pip": {"uv.toml": '[pip]\nindex-url = "URL"'},
    "uv variable": {"UV_DEFAULT_INDEX": "URL"},
    "uv.lock": {"uv.lock": LOCKED + 'source = { registry = "URL" }'},
    "pylock": {"pylock.toml": '[[packages]]\nname = "demo"\nindex = "URL"'},
    "Poetry source": {"pyproject.toml": POETRY_PINNED},
    "Poetry primary": {"pyproject.toml": POETRY},
    "poetry.lock": {"poetry.lock": POETRY_LOCK, "pyproject.toml": POETRY + 'priority = "explicit"'},
    "pylock with no index": {"pylock.toml": PYLOCK, "PIP_EXTRA_INDEX_URL": "URL"},
    "PDM without its stored indexes": {"pyproject.toml": PDM, "PDM_IGNORE_STORED_INDEX": "1"},
    "the last -i": {"requirements.txt": "-i PUBLIC\n--extra-index-url PUBLIC\n-i URL"},
    "constraints": {"PIP_CONSTRAINT": "HOME/c.txt", "~/c.txt": "-i URL"},
    "locks that agree": {"uv.lock": UV_LOCK, "poetry.lock": POETRY_LOCK, "pyproject.toml": POETRY},
    "a build backend's table": {"pyproject.toml": "[tool.poetry]\n[tool.pdm.build]\n[tool.uv]"}
    | {"PIP_INDEX_URL": "URL"},
    "PDM include": {"pyproject.toml": PDM_PINNED},
    "PDM default": {"pyproject.toml": PDM.replace("ours", "pypi")},
    "requirements": {"requirements.txt": "\ufeff# ours\r\n--index-url=URL  # here\r\ndemo\r\n"},
    "included": {"requirements.txt": "-r a/b.in", "a/b.in": "-i \\\n ${AT}", "AT": "URL"},
}


@pytest.mark.parametrize("name", OWN)
def test_a_packages_own_index_is_the_only_one_asked(app, private, public, name):
    app(OWN[name])
    assert listed() == OURS
    private.packages.clear()
    with pytest.raises(NoWheel, match=r"no release of demo is on http://127\.0\.0\.1"):
        listed()
    assert public.requests == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, THEIRS),
        ({"pyproject.toml": UV_INDEX}, OURS),
        ({"pyproject.toml": UV_INDEX + "explicit = true"}, THEIRS),
        ({"pyproject.toml": UV_INDEX, "UV_INDEX_STRATEGY": "unsafe-best-match"}, BOTH),
        ({"pyproject.toml": UV_INDEX.replace("URL", "URL/empty")}, THEIRS),
        ({"UV_INDEX": "ours=URL"}, OURS),
        ({"~/.config/uv/uv.toml": 'index-url = "URL"'}, OURS),
        ({"~/.config/uv/uv.toml": 'index-url = "URL"', "PIP_INDEX_URL": "PUBLIC"}, THEIRS),
        ({"uv.lock": "", "PIP_INDEX_URL": "URL"}, THEIRS),
        ({"poetry.lock": "", "PIP_INDEX_URL": "URL"}, THEIRS),
        ({"pdm.lock": "", "PIP_INDEX_URL": "URL"}, THEIRS),
        ({"~/.config/uv/uv.toml": 'index-url = "URL"', "uv.lock": ""}, OURS),
        ({"pyproject.toml": POETRY + 'priority = "supplemental"'}, THEIRS),
        ({"pyproject.toml": PDM}, BOTH),
        ({"pyproject.toml": PDM + 'exclude_packages = ["demo"]'}, THEIRS),
        ({"requirements.txt": "--extra-index-url URL"}, BOTH),
        ({"requirements.txt": "--no-index\n-f URL/demo/"}, OURS),
        ({"requirements.txt": "demo", "requirements-gpu.txt": "-i URL\nother"}, THEIRS),
        ({"requirements.txt": "other", "requirements-gpu.txt": "-i URL\nDemo>=1"}, OURS),
        ({"../requirements.txt": "-i URL"}, THEIRS),
        ({"uv.lock": UV_LOCK.replace("URL", "PUBLIC"), "UV_DEFAULT_INDEX": "URL"}, OURS),
        ({"requirements.txt": "demo @ file:///w/demo-1.0%2Bpatchctl.h1-py3-none-any.whl"}, THEIRS),
    ],
)
def test_other_packages_follow_the_installers_order(app, settings, expected):
    app(settings)
    assert listed() == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"pyproject.toml": '[tool.uv.sources]\ndemo = { git = "https://me:s3cret@127.0.0.1/d" }'},
        {"pyproject.toml": "[tool.uv.sources]\ndemo = { workspace = true }"},
        {"pyproject.toml": '[tool.poetry.group.dev.dependencies]\ndemo = { path = "../demo" }'},
        {"requirements.txt": "demo[x] @ git+https://me:s3cret@127.0.0.1/d"},
        {"requirements.txt": "-e git+https://127.0.0.1/d#egg=demo"},
        {"pyproject.toml": '[dependency-groups]\ndev = [{ a = "b" }, "demo @ git+file:///d"]'},
        {"pylock.toml": '[[packages]]\nname = "demo"\nvcs = { url = "file:///d" }'},
        {"uv.lock": LOCKED + 'source = { editable = "libs/demo" }'},
    ],
)
def test_a_package_from_no_index_is_not_looked_up(app, public, settings):
    app(settings)
    with pytest.raises(NoWheel, match="takes demo from no index") as caught:
        listed()
    assert public.requests == [] and "s3cret" not in str(caught.value)


def test_the_project_is_found_from_the_registry_too(app, tmp_path, monkeypatch):
    folder = app({"pyproject.toml": UV_PINNED, "patches/file": ""})
    monkeypatch.chdir(tmp_path)
    assert listed(folders=[str(folder / "patches")]) == OURS


@pytest.mark.parametrize(
    "settings",
    [
        {"pyproject.toml": UV_PINNED, "UV_INDEX_OUR_INDEX_USERNAME": "me"}
        | {"UV_INDEX_OUR_INDEX_PASSWORD": "s3/cr@t"},
        {"uv.lock": LOCKED + 'source = { registry = "URL" }'}
        | {"UV_INDEX": "http://me:s3%2Fcr%40t@HOST"},
        {"pyproject.toml": POETRY, "POETRY_HTTP_BASIC_OUR_INDEX_PASSWORD": "s3/cr@t"}
        | {"~/auth.toml": '[http-basic.our-index]\nusername = "me"', "POETRY_CONFIG_DIR": "HOME"},
        {"pyproject.toml": PDM_PINNED}
        | {"pdm.toml": '[pypi.ours]\nusername = "me"\npassword = "s3/cr@t"'},
        {"PIP_INDEX_URL": "URL", "~/.netrc": "machine 127.0.0.1 login me password s3/cr@t"},
    ],
)
def test_each_installers_login_is_used_for_the_page_and_the_wheel(app, private, settings):
    app(settings)
    private.login = basic("me:s3/cr@t")
    wheel = Index(sys.executable).find("demo", "1.1", lambda *_: None)
    assert (wheel.name, private.logins) == ("demo-1.1-py3-none-any.whl", [private.login] * 2)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"pyproject.toml": "[tool"}, "pyproject.toml is not valid TOML"),
        ({"uv.toml": "index = 3"}, "uv.toml: index must be a table"),
        ({"uv.toml": '[[index]]\nname = "a"'}, "uv.toml: an index has no URL"),
        ({"pyproject.toml": UV_INDEX + '[tool.uv.sources]\ndemo.index = "a"'}, "has the name 'a'"),
        ({"PIP_INDEX_URL": "me:s3cret@127.0.0.1/simple"}, "must begin with https://"),
        ({"UV_INDEX": "htps://me:s3cret@127.0.0.1/simple"}, "must be an http, https or file"),
        ({"UV_EXCLUDE_NEWER": "P1M"}, "UV_EXCLUDE_NEWER: exclude-newer must be"),
        ({"PIP_INDEX_URL": "http://me:s3cret/x@127.0.0.1/"}, "PIP_INDEX_URL: the index's URL"),
        ({"PIP_INDEX_URL": "http://127.0.0.2:1/"}, "does not use https"),
        ({"~/pip.conf": "password s3cret", "PIP_CONFIG_FILE": "HOME/pip.conf"}, "pip.conf is not"),
    ],
)
def test_bad_settings_are_named_and_no_other_index_is_tried(app, public, settings, said):
    app(settings)
    with pytest.raises(UsageError, match=re.escape(said)) as caught:
        listed()
    assert public.requests == [] and "s3cret" not in str(caught.value)


def test_a_login_form_does_not_lead_on_to_the_next_index(app, private, public):
    app({"pyproject.toml": UV_INDEX})
    private.files["login"] = b'<form></form><a href="#top">Help</a>'
    private.faults = ["/login"]
    with pytest.raises(NoWheel):
        listed()
    assert public.requests == []


def test_a_bucket_that_says_403_for_what_it_lacks_is_passed_over_only_if_it_is_open(app, private):
    app({"PIP_EXTRA_INDEX_URL": "URL"})
    denied = (403, {"Content-Type": "application/xml"})
    private.faults = [denied, 200]
    assert listed() == THEIRS
    private.faults = [denied, denied]
    with pytest.raises(MachineError, match="HTTP 403"):
        listed()


def test_pips_configuration_is_read_as_pip_reads_it(app, project, public, tmp_path, monkeypatch):
    monkeypatch.delenv("PIP_CONFIG_FILE")
    (tmp_path / "links").mkdir()
    release(tmp_path / "links", "3.0")
    local = release(tmp_path, "4.0")
    write_files(tmp_path, {"local/demo/index.html": f'<a href="../../{local.name}">x</a>'})
    extra = f"{(tmp_path / 'absent').as_uri()}\n  {(tmp_path / 'local').as_uri()}"
    user = f"[global]\nindex-url = {public.index}\nextra_index_url = {extra}\n"
    for settings, expected in [
        ({"~/.config/pip/pip.conf": user}, ["4.0", "9.0"]),
        ({str(project.venv / "pip.conf"): "[global]\nindex-url = URL"}, [*OURS, "4.0"]),
        ({"PIP_INDEX_URL": public.index, "PIP_EXTRA_INDEX_URL": "URL"}, BOTH),
        ({"PIP_NO_INDEX": "yes", "PIP_FIND_LINKS": str(tmp_path / "links")}, ["3.0"]),
    ]:
        app(settings)
        command = [project.python, pip.__path__[0], "--disable-pip-version-check"]
        said = subprocess.check_output([*command, "index", "versions", "demo"])
        by_pip = re.search(r"Available versions: (.*)", said.decode())[1].split(", ")[::-1]
        assert listed(project.python) == by_pip == expected


def test_the_default_index_is_pips():
    from pip._internal.models.index import PyPI

    assert public_index().address == PyPI.simple_url.rstrip("/")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"uv.lock": UV_LOCK, "pdm.lock": LOCKED}, "files of uv and pdm, which disagree"),
        ({"pyproject.toml": UV_PINNED + PDM}, "files of uv and pdm, which disagree"),
        ({"poetry.lock": POETRY_LOCK}, "poetry.lock takes demo from a server that is no index"),
        ({"pylock.toml": PYLOCK}, "pylock.toml takes demo from a server that is no index"),
        ({"requirements.txt": "--extra-index URL"}, "extra-index in .*requirements.txt"),
        ({"requirements.txt": "-r http://me:s3cret@HOST"}, "requirement in .*requirements.txt"),
        ({"requirements/a.txt": "-i URL", "requirements/b.txt": "-i PUBLIC"}, "a.txt and .*b.txt"),
        ({"PIP_UPLOADED_PRIOR_TO": "2020-01-01"}, "uploaded-prior-to in PIP_UPLOADED_PRIOR_TO"),
        ({"uv.toml": "no-sources = true", "uv.lock": ""}, "no-sources in .*uv.toml"),
        ({"pyproject.toml": UV_INDEX + "exclude-newer = '1d'"}, "exclude-newer in .*pyproject"),
        ({"pyproject.toml": UV_PINNED.replace(" }", ', extra = "a" }')}, "extra in .*pyproject"),
        ({"pyproject.toml": POETRY + 'priority = "secondary"'}, "the priority secondary"),
        ({"poetry.lock": "", "poetry.toml": "solver.min-release-age = 7"}, "min-release-age"),
    ],
)
def test_what_is_not_modelled_is_refused_with_a_way_out(app, private, public, settings, said):
    app(settings)
    with pytest.raises(UsageError, match=said) as caught:
        listed()
    assert "--index-url" in caught.value.hint and "s3cret" not in str(caught.value)
    assert private.requests == public.requests == []
    named = Index(sys.executable, named=location(private.index, "--index-url"))
    assert named.releases("demo", lambda *_: None) == OURS


@pytest.mark.parametrize(
    "settings",
    [
        {"pyproject.toml": UV_INDEX + "default = true"},
        {"pyproject.toml": '[tool.uv]\nexclude-newer = "1 week"', "PIP_INDEX_URL": "URL"},
        {"pyproject.toml": '[tool.uv.sources]\ndemo.git = "x"', "PIP_INDEX_URL": "URL"},
        {"requirements.txt": "-r absent.txt", "PIP_INDEX_URL": "URL"},
    ],
)
def test_a_pinned_wheel_is_fetched_in_an_image_with_no_lock(app, public, tmp_path, settings):
    app(settings)
    digest = sha256(tmp_path / "demo-1.1-py3-none-any.whl")
    Index(sys.executable).fetch(Download(digest, "demo==1.1", 1 << 20), lambda *_: None)
    assert (tmp_path / "downloads/sha256" / digest).exists() and public.requests == []


@pytest.mark.parametrize("speaks_json", [False, True])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"UV_EXCLUDE_NEWER": "2021-01-01"}, ["2.0"]),
        ({"uv.toml": 'exclude-newer = "1 week, 2 days"'}, ["2.0", "2.1"]),
        ({"uv.toml": 'exclude-newer = "PT1H"'}, ["2.0", "2.1", "2.2"]),
        ({"uv.lock": '[options]\nexclude-newer = "2021-01-01T00:00:00Z"'}, ["2.0"]),
        (
            {"uv.lock": '[options]\nexclude-newer = "0001-01-01"\nexclude-newer-span = "P7D"'},
            ["2.0", "2.1"],
        ),
        (
            {"uv.toml": 'exclude-newer = "P7D"\nexclude-newer-package.Demo = false'},
            [*OURS, "2.0", "2.1", "2.2"],
        ),
    ],
)
def test_exclude_newer_hides_late_and_undated_files(
    app, private, tmp_path, settings, expected, speaks_json
):
    yesterday = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 86400))
    times = {"2.0": "2020-01-01T00:00:00.1Z", "2.1": "2022-01-01T00:00:00Z", "2.2": yesterday}
    for version, when in times.items():
        private.publish(release(tmp_path, version), upload_time=when)
    private.speaks_json = speaks_json
    page = private.page("demo")
    for version, when in times.items():
        page = page.replace(f">demo-{version}-", f' data-upload-time="{when}">demo-{version}-')
    private.page = lambda _: page
    app(settings | {"UV_DEFAULT_INDEX": "URL"})
    assert listed() == expected


def test_a_cutoff_that_hides_every_file_is_named_and_leads_to_no_other_index(app, public):
    app({"UV_INDEX": "URL", "UV_EXCLUDE_NEWER": "1 day"})
    with pytest.raises(NoWheel, match="exclude-newer in UV_EXCLUDE_NEWER"):
        listed()
    assert public.requests == []


@pytest.mark.parametrize(
    "settings",
    [
        {"uv.lock": UV_LOCK, "pyproject.toml": UV_INDEX.replace("URL", "PUBLIC")}
        | {"~/.config/uv/uv.toml": UV_INDEX.replace("tool.uv.", "")}
        | {"UV_INDEX_OUR_INDEX_USERNAME": "me", "UV_INDEX_OUR_INDEX_PASSWORD": "s3cret"},
        {"pyproject.toml": UV_INDEX + 'authenticate = "never"'}
        | {"~/.netrc": "default login me password s3cret"},
        {"pyproject.toml": POETRY, "poetry.toml": 'repositories.our-index.url = "PUBLIC"'}
        | {"POETRY_HTTP_BASIC_OUR_INDEX_USERNAME": "me"}
        | {"POETRY_HTTP_BASIC_OUR_INDEX_PASSWORD": "s3cret"},
    ],
)
def test_a_login_for_another_server_is_not_sent_and_the_error_lists_the_ways(
    app, private, settings
):
    app(settings)
    private.login = basic("me:s3cret")
    with pytest.raises(MachineError, match="HTTP 401") as caught:
        listed()
    assert private.logins == [None]
    assert all(way in caught.value.hint for way in ("netrc", "keyring", "UV_INDEX_", "POETRY_"))


def test_a_named_index_does_not_depend_on_pips(app, private):
    app({"PIP_INDEX_URL": "me:s3cret@127.0.0.1/simple"})
    named = Index(sys.executable, named=location(private.index, "--index-url"))
    assert named.releases("demo", lambda *_: None) == OURS


def test_no_proxy_may_name_a_range(app, public):
    app({"PIP_INDEX_URL": "URL", "NO_PROXY": ""})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "example.com, 127.0.0.0/8")
        assert listed() == OURS and public.outside.requests == []


def test_the_cache_keeps_indexes_apart(app, private, tmp_path, monkeypatch):
    def path(index, offline):
        monkeypatch.setenv("PIP_INDEX_URL", index)
        return Index(sys.executable, offline=offline).find("demo", "1.1", lambda *_: None).path

    with serving() as other:
        other.publish(release(tmp_path, "1.1", "OTHER = 1\n"))
        ours = path(private.index, False)
        with pytest.raises(MachineError, match="not in the cache"):
            path(other.index, True)
        theirs = path(other.index, False)
    assert path(private.url("simple", "me:new@"), True) == ours != theirs == path(other.index, True)
