"""Made-up settings, read by patchctl and by the real installer, against indexes on loopback.

patchctl may ask no server and send no login that the installer did not. It takes the same wheel, or
none. Set PATCHCTL_ORACLE_EXAMPLES for a longer run with a fresh seed.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
import tomlkit
import uv
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.indexes import public, release  # noqa: F401
from support.project import write_files
from support.server import basic, serving

from patchctl.errors import MachineError, UsageError
from patchctl.sources import http
from patchctl.sources.index import Index
from patchctl.system.layout import HOME_VARIABLE

# ruff: noqa: F811

EXAMPLES = int(os.environ.get("PATCHCTL_ORACLE_EXAMPLES", "0"))
SERVERS = "abc"
PROJECT = {"name": "app", "version": "1", "requires-python": ">=3.10", "dependencies": ["demo"]}
QUIET = {
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_RETRIES": "0",
    "PIP_NO_INPUT": "1",
    "UV_HTTP_RETRIES": "0",
    "UV_PYTHON": sys.executable,
    "PDM_PYTHON": sys.executable,
    "PDM_CHECK_UPDATE": "0",
    "POETRY_KEYRING_ENABLED": "false",
    "POETRY_VIRTUALENVS_CREATE": "false",
}

# In a setting, <a> stands for server a's URL, and <me@a> for that with a login.
urls = st.sampled_from([f"<{login}{name}>" for login in ("", "", "me@") for name in SERVERS])
names = st.sampled_from(["one", "two", "three"])
cutoffs = st.sampled_from(["2021-01-01", "2021-01-01T00:00:00Z", "30 days", "P2W"])


def table(required=None, /, **optional):
    optional = {key.replace("_", "-"): value for key, value in optional.items()}
    return st.fixed_dictionaries(required or {}, optional=optional)


def some(required=None, /, **optional):
    """Files and variables. Each of the optional ones is more often absent than not."""
    rare = {
        key: st.one_of(st.none(), st.none().map(lambda _: None), each)
        for key, each in optional.items()
    }
    chosen = st.fixed_dictionaries((required or {}) | rare)
    return chosen.map(lambda found: {key: each for key, each in found.items() if each is not None})


def named(entries, least=0):
    return st.lists(entries, min_size=least, max_size=3, unique_by=lambda each: each["name"])


def logins(prefix):
    return st.sets(names).map(
        lambda chosen: {
            f"{prefix}_{name.upper()}_{key}": value
            for name in chosen
            for key, value in (("USERNAME", "me"), ("PASSWORD", "pw"))
        }
    )


def ini(sections):
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in values.items())
        for name, values in sections.items()
    )


def lines(*more):
    option = st.tuples(st.sampled_from(["-i ", "--index-url=", "--extra-index-url "]), urls)
    line = st.one_of(option.map("".join), option.map("".join), st.sampled_from(["", *more]))
    return st.lists(line, max_size=3).map(lambda chosen: "".join(f"{each}\n" for each in chosen))


NETRC = {
    "~/.netrc": st.sampled_from(["machine 127.0.0.1", "default"]).map(
        lambda host: f"{host} login me password pw\n"
    )
}
pip_section = table(index_url=urls | st.just(""), extra_index_url=urls | st.just(""))
pip_file = table(**{"global": pip_section}, install=pip_section, download=pip_section).map(ini)


@st.composite
def for_pip(draw):
    files = {
        "~/.pip/pip.conf": urls.map(lambda url: ini({"global": {"index-url": url}})),
        "requirements.txt": lines("-r base.txt", "-f <links>", "--no-index").map("{}demo\n".format),
        "base.txt": lines(),
        "c.txt": lines(),
    }
    return draw(
        some(
            files,
            **{"~/.config/pip/pip.conf": pip_file, **NETRC},
            PIP_INDEX_URL=urls,
            PIP_EXTRA_INDEX_URL=urls,
            PIP_FIND_LINKS=st.just("<links>"),
            PIP_NO_INDEX=st.sampled_from(["0", "no", "1"]),
            PIP_CONSTRAINT=st.just("c.txt"),
        )
    )


uv_index = table(
    {"name": names, "url": urls},
    default=st.booleans(),
    explicit=st.sampled_from([False, False, True]),
    authenticate=st.sampled_from(["auto", "auto", "never"]),
)
uv_indexes = named(uv_index).filter(lambda all: sum(each.get("default", 0) for each in all) < 2)
uv_table = some(
    index=uv_indexes,
    **{
        "index-url": urls,
        "extra-index-url": st.lists(urls, max_size=2),
        "index-strategy": st.sampled_from(["first-index", "unsafe-best-match"]),
        "exclude-newer": cutoffs,
        "exclude-newer-package": table(demo=cutoffs | st.just(False)),
        "pip": table(index_url=urls, extra_index_url=st.lists(urls, max_size=1)),
    },
)


@st.composite
def for_uv(draw):
    own = draw(uv_table)
    if own.get("index") and draw(st.booleans()):
        own["sources"] = {"demo": {"index": draw(st.sampled_from(own["index"]))["name"]}}
    files = {
        "pyproject.toml": st.just({"project": PROJECT, "tool": {"uv": own}}),
        "~/.config/uv/uv.toml": st.builds(
            lambda url, rest: {"index-url": url} | rest, urls, uv_table
        ),
        "requirements.txt": st.sampled_from(["", "", "--extra-index-url <b>\n", "-i <c>\n"]).map(
            "{}demo\n".format
        ),
    }
    return draw(logins("UV_INDEX")) | draw(
        some(
            files,
            **{"uv.toml": uv_table, **NETRC},
            UV_INDEX=urls | st.tuples(names, urls).map("=".join),
            UV_DEFAULT_INDEX=urls,
            UV_INDEX_URL=urls,
            UV_EXTRA_INDEX_URL=urls,
            UV_EXCLUDE_NEWER=cutoffs,
            UV_FIND_LINKS=st.just("<links>"),
            PIP_INDEX_URL=urls,
        )
    )


@st.composite
def for_poetry(draw):
    priorities = st.sampled_from(["primary", "supplemental", "explicit"])
    sources = draw(named(table({"name": names, "url": urls}, priority=priorities)))
    # Without a primary source, Poetry spends seconds on retrying the public index.
    sources.insert(draw(st.integers(0, len(sources))), {"name": "main", "url": draw(urls)})
    own = {"package-mode": False, "source": sources}
    if draw(st.booleans()):
        own["dependencies"] = {"demo": {"source": draw(st.sampled_from(sources))["name"]}}
    stored = st.dictionaries(names, st.just({"username": "me", "password": "pw"}))
    return draw(logins("POETRY_HTTP_BASIC")) | draw(
        some(
            {"pyproject.toml": st.just({"project": PROJECT, "tool": {"poetry": own}})},
            **{"~/.config/pypoetry/auth.toml": table(http_basic=stored), **NETRC},
            POETRY_REPOSITORIES_ONE_URL=st.sampled_from(["<a>", "<b>"]),
            PIP_INDEX_URL=urls,
        )
    )


@st.composite
def for_pdm(draw):
    patterns = st.lists(st.sampled_from(["dem*", "other", "Demo"]), max_size=1)
    source = st.fixed_dictionaries(
        {"name": names | st.just("pypi"), "url": urls},
        optional={"include_packages": patterns, "exclude_packages": patterns},
    )
    own = {"distribution": False, "source": draw(named(source, 1))}
    own["resolution"] = draw(
        table(respect_source_order=st.booleans(), exclude_newer=st.just("2021-01-01"))
    )
    login = st.just({"username": "me", "password": "pw"})
    stored = st.dictionaries(names, login | table({"url": urls}), max_size=2)
    home = st.builds(lambda url, rest: {"pypi": {"url": url} | rest}, urls, stored)
    return draw(
        some(
            {
                "pyproject.toml": st.just({"project": PROJECT, "tool": {"pdm": own}}),
                "~/.config/pdm/config.toml": home,
            },
            **{"pdm.toml": table(pypi=stored), **NETRC},
            PDM_PYPI_URL=urls,
            PDM_IGNORE_STORED_INDEX=st.sampled_from(["1", "0"]),
            PIP_INDEX_URL=urls,
        )
    )


INSTALL = ["install", "--no-deps", "--target", "got", "-r", "requirements.txt"]
TOOLS = {
    "pip": (for_pip(), [sys.executable, "-m", "pip", *INSTALL, "--no-cache-dir"], 8),
    "uv pip": (
        for_uv(),
        [uv.find_uv_bin(), "pip", *INSTALL, "-r", "pyproject.toml", "--no-cache"],
        20,
    ),
    "uv": (for_uv(), [uv.find_uv_bin(), "lock", "--no-cache"], 20),
    "poetry": (for_poetry(), ["poetry", "lock", "--no-cache"], 8),
    "pdm": (for_pdm(), ["pdm", "--no-cache", "lock"], 8),
}
# Each server has releases of its own, so the version that is taken tells where it came from.
# One may lack the package, and one may ask for a login.
worlds = st.tuples(
    st.permutations([1, 2, 3]),
    st.sampled_from(["", "", "a", "b", "c"]),
    st.sampled_from(["", "", "", "a", "b"]),
)


class Bench:
    def __init__(self, folder, servers, outside):
        self.folder, self.servers, self.outside = folder, servers, outside
        self.wheels = {
            f"{major}.{minor}": release(folder, f"{major}.{minor}")
            for major in (1, 2, 3)
            for minor in (0, 1, 2)
        }
        (folder / "links").mkdir()
        release(folder / "links", "4.0")
        for name, options in (("pip", ""), ("uv pip", "uv = 1\n")):
            venv = folder / name
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
            with (venv / "pyvenv.cfg").open("a") as file:
                file.write(options)

    def publish(self, majors, empty, guarded):
        for (name, server), major in zip(self.servers.items(), majors, strict=True):
            server.packages.clear()
            server.speaks_json = True
            server.login = basic("me:pw") if name == guarded else None
            if name != empty:
                server.publish(self.wheels[f"{major}.0"], upload_time="2020-01-01T00:00:00.500000Z")
                server.publish(self.wheels[f"{major}.1"], upload_time="2022-01-01T00:00:00Z")
                server.publish(self.wheels[f"{major}.2"])

    def declare(self, chosen, patch):
        root = Path(tempfile.mkdtemp(dir=self.folder))
        write_files(root / "app", {".git": ""})
        patch.chdir(root / "app")
        patch.setenv(HOME_VARIABLE, str(root / "home"))
        patch.setenv("PATCHCTL_CACHE_DIR", str(root / "cache"))
        for name, value in (QUIET | chosen).items():
            text = value if isinstance(value, str) else tomlkit.dumps(value)
            text = text.replace("<links>", (self.folder / "links").as_posix())
            text = re.sub(
                r"<(me@)?(\w)>",
                lambda found: self.servers[found[2]].url("simple", "me:pw@" if found[1] else ""),
                text,
            )
            if name.isupper():
                patch.setenv(name, text)
            else:
                write_files(root / "app", {os.path.expanduser(name): text})
                # PDM reads no netrc that others can read.
                os.chmod(os.path.expanduser(name), 0o600)

    def traffic(self):
        """The servers that were asked since the last call, and the logins that each got."""
        seen = set()
        for name, server in (self.servers | {"outside": self.outside}).items():
            for _, headers in server.requests:
                sent = {key.lower(): value for key, value in headers.items()}
                seen |= {(name, None), (name, sent.get("authorization"))}
            server.requests.clear()
        return seen

    def by_installer(self, command):
        ran = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        found = [each.name for each in Path().glob("got/*.dist-info")]
        found += [each.read_text() for each in Path().glob("*.lock")]
        taken = re.search(r'demo(?:-|"\nversion = ")(\d\.\d)', "".join(found))
        return taken and taken[1], self.traffic(), ran.stderr

    def by_patchctl(self, tool):
        venv = self.folder / ("uv pip" if tool.startswith("uv") else "pip")
        try:
            index = Index(str(venv / "bin/python"))
            taken = index.releases("demo", lambda *_: None)[-1]
            index.find("demo", taken, lambda *_: None)
        except (UsageError, MachineError) as error:
            taken = error
        return taken, self.traffic()


@pytest.fixture
def bench(public, tmp_path, monkeypatch):
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setattr(http, "PAUSES_SECONDS", ())
    with ExitStack() as stack:
        servers = {name: stack.enter_context(serving()) for name in SERVERS}
        yield Bench(tmp_path, servers, public.outside)


def marks(tool):
    """Poetry and PDM run by default only where they are installed."""
    is_at_hand = tool not in ("poetry", "pdm") or shutil.which(tool)
    return () if is_at_hand else pytest.mark.heavy


@pytest.mark.parametrize("tool", [pytest.param(each, marks=marks(each)) for each in TOOLS])
def test_patchctl_stays_within_what_the_installer_does(bench, tool):
    strategy, command, examples = TOOLS[tool]
    counts = Counter()

    # Each try runs an installer, which makes shrinking too slow.
    @settings(max_examples=EXAMPLES or examples, derandomize=not EXAMPLES, phases=[Phase.generate])
    @given(worlds, strategy)
    def compare(world, chosen):
        with pytest.MonkeyPatch.context() as patch:
            bench.publish(*world)
            bench.declare(chosen, patch)
            # With no lock, patchctl answers as `uv pip` does, and not as `uv lock`.
            runs = [] if tool == "uv" else [bench.by_patchctl(tool)]
            theirs, allowed, said = bench.by_installer(command)
            if list(Path().glob("*.lock")):
                runs.append(bench.by_patchctl(tool))
        for ours, traffic in runs:
            assert traffic <= allowed, said
            if isinstance(ours, Exception):
                counts["refused" if theirs else "neither took a wheel"] += 1
            else:
                assert ours == theirs, said
                counts["same wheel"] += 1

    compare()
    print(tool, dict(counts))
    assert counts["same wheel"] > counts["refused"]
