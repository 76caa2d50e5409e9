"""Each way to install or bundle a fresh clone ends patched or stopped, and spares uv's cache."""

import os
import shutil
import subprocess
import sys

import pytest
import uv
from support.guarded import PATCHED, PLAIN, SHOW, GuardedProject, build, fresh_clone
from support.project import PATCHCTL, replace, snapshot, table
from support.wheels import made_once, make_wheel, pip, real_wheel

from patchctl.target.distribution import LEDGER

heavy = pytest.mark.heavy
UNCOVERED = "mark does not cover idna 3.8"
IN_THE_CACHE = "is in uv's cache, which is never patched"
SYNC = "uv sync --locked --no-dev"
# A bundle is run by a Python that has no packages of its own.
BARE = "../bare/bin/python"


class Clone:
    def __init__(self, tmp_path, wheel, *dependencies, files=None):
        self.cache = tmp_path / "uv-cache"
        self.temporary = tmp_path / "tmp"
        self.temporary.mkdir()
        folders = [os.path.dirname(uv.find_uv_bin()), os.environ["PATH"]]
        self.variables = os.environ | {
            "PATH": os.pathsep.join([str(tmp_path / "bin"), *folders]),
            "TMPDIR": str(self.temporary),
            "UV_CACHE_DIR": str(self.cache),
            "UV_PYTHON": sys.executable,
            "UV_NO_DEV": "1",
            # A write in place would go through the link, into the cache.
            "UV_LINK_MODE": "hardlink",
            "UV_TOOL_DIR": str(tmp_path / "tools"),
            "UV_TOOL_BIN_DIR": str(tmp_path / "bin"),
            "PEX_ROOT": str(tmp_path / "pex"),
            "SHIV_ROOT": str(tmp_path / "shiv"),
            "PYINSTALLER_CONFIG_DIR": str(tmp_path / "pyinstaller"),
            "IPYTHONDIR": str(tmp_path / "ipython"),
            "JUPYTER_RUNTIME_DIR": str(tmp_path / "jupyter"),
        }
        self.folder = fresh_clone(tmp_path, wheel, dependencies, files or {}, self.variables)
        self._cached = self._packages_in_cache()
        self.run("uv venv -q ../bare")

    def _packages_in_cache(self):
        (archives,) = self.cache.glob("archive-v*")
        # Only a wheel that `patchctl wheel` made, with its local version, may have patches there.
        assert all("+" in each.parent.name for each in archives.rglob(LEDGER))
        assert not list(archives.rglob(".patchctl-*"))
        return {name: hash(content) for name, content in snapshot(archives).items()}

    def execute(self, command):
        options = {"cwd": self.folder, "env": self.variables, "stdin": subprocess.DEVNULL}
        result = subprocess.run(
            command, shell=True, capture_output=True, text=True, timeout=400, **options
        )
        before, self._cached = self._cached, self._packages_in_cache()
        assert [name for name in before if self._cached.get(name) != before[name]] == []
        return result

    def run(self, command):
        result = self.execute(command)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def stopped(self, command, cause):
        result = self.execute(command)
        said = result.stdout + result.stderr
        assert result.returncode and "patchctl stopped" in said and cause in said, said
        assert "idna is 3" not in said

    def patchctl(self, arguments):
        return self.run(f"{' '.join(PATCHCTL)} {arguments}")

    def bump(self):
        """Moves the project to a release that the patch does not cover."""
        self.run("uv add --no-sync idna==3.8")

    def wheels(self):
        """The registry's wheel, as `../wheels/*`, for a tool that takes requirements."""
        self.run("uv build -q --wheel -o ../wheels patches")
        return "../wheels/*.whl"

    def tree(self, name, version="3.7"):
        """What pip makes of the project's requirements in a folder."""
        install = f"{sys.executable} -m pip install -q --target ../{name}"
        self.run(f"{install} idna=={version} ./patches && cp show.py ../{name}/__main__.py")
        return f"../{name}"


@pytest.fixture
def clone(tmp_path, tool_wheel):
    return lambda *dependencies, **keys: Clone(tmp_path, tool_wheel, *dependencies, **keys)


def test_uv_run_with(clone):
    test = "def test():\n    from idna.package_data import __version__ as v\n"
    app = clone(files={"test_it.py": f"{test}    assert v == 'patched'\n"})
    same = "uv run --with idna==3.7 --with pytest"
    assert app.run(f"{same} python show.py") == PATCHED
    assert list(app.cache.glob("archive-v*/*/lib/*/site-packages/idna"))
    assert "1 passed" in app.run(f"{same} pytest -q")
    app.stopped("uv run --with idna==3.8 python show.py", "uv has put idna-3.8 ahead")
    elsewhere = "cd .. && uv run --no-project --with idna==3.7 --with pytest python clone/show.py"
    assert app.run(elsewhere) == PLAIN


@heavy
def test_pytest_with_a_patched_plugin_and_a_fake_file_system(clone):
    patch = table("", package="anyio", versions="==4.6.2")
    patch += replace("anyio/pytest_plugin.py", "def anyio_backend_name(", "def patched_name(")
    tests = """\
import pytest

def test_fake(fs):
    import idna
    assert idna.__version__ == "patched"

@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_plugin(patched_name):
    assert patched_name == "asyncio"
"""
    files = {"patches/plugin/patch.toml": patch, "test_it.py": tests}
    app = clone("anyio==4.6.2", "pytest", "pyfakefs", files=files)
    assert "2 passed" in app.run("uv run pytest -q")
    app.bump()
    app.stopped("uv run pytest -q -k fake", UNCOVERED)
    app.run("uv add --no-sync idna==3.7 anyio==4.7.0")
    app.stopped("uv run pytest -q", "plugin does not cover anyio 4.7.0")


NOTEBOOK = """\
import sys
from jupyter_client.manager import KernelManager

manager = KernelManager(transport="ipc", ip="../kernel")
manager.start_kernel()
client = manager.client()
try:
    client.wait_for_ready(60)
    for cell in sys.argv[1:]:
        if client.execute_interactive(cell, timeout=120)["content"]["status"] != "ok":
            sys.exit(1)
finally:
    manager.shutdown_kernel(now=True)
"""


@heavy
def test_jupyter(clone):
    app = clone("ipykernel", "pip", files={"notebook.py": NOTEBOOK})
    cells, install = "uv run python notebook.py", "%pip install -q --force-reinstall"
    assert app.run(f"{cells} 'import show'") == PATCHED
    assert app.run(f"{cells} '{install} idna==3.7' 'import show'").endswith(PATCHED)
    app.stopped(f"{cells} '{install} idna==3.8' 'import show'", UNCOVERED)


SERVE = """\
import socket, subprocess, sys, time

options = "--master --processes 2 --need-app --die-on-term --http-socket ../socket --module web"
server = subprocess.Popen([*sys.argv[1:], *options.split()], stdout=sys.stderr)
try:
    with socket.socket(socket.AF_UNIX) as client:
        while server.poll() is None and client.connect_ex("../socket"):
            time.sleep(0.1)
        client.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
        print(client.makefile().read().splitlines()[-1])
finally:
    server.terminate()
    server.wait()
"""
WEB = """\
import show

def application(request, start):
    start("200 OK", [])
    return [show.LINE.encode()]
"""


@heavy
def test_uwsgi(clone):
    # uWSGI has no wheels, and takes a minute to compile against this very interpreter.
    with made_once(f"uwsgi-{sys.base_prefix.replace(os.sep, '-')}") as (folder, scratch):
        if scratch:
            pip("install", "--prefix", scratch, "uwsgi")
    app = clone(files={"serve.py": SERVE, "web.py": WEB})
    serve = f"{SYNC} && {BARE} serve.py {folder}/bin/uwsgi --virtualenv .venv"
    assert app.run(serve) == PATCHED
    app.bump()
    app.stopped(serve, UNCOVERED)


TOOL = """
[project.scripts]
app = "show:main"

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[tool.hatch.build.targets.wheel]
include = ["show.py"]
"""
AS_A_TOOL = {"pyproject.toml": TOOL, "show.py": f"{SHOW}def main(): pass\n"}


@heavy
def test_uv_tool_install(clone):
    app = clone(files=AS_A_TOOL)
    assert app.run("uv tool install . && cd / && app") == PATCHED
    app.bump()
    app.stopped("uv tool install --reinstall . && cd / && app", UNCOVERED)


@heavy
def test_uvx(clone):
    app = clone(files=AS_A_TOOL)
    app.stopped("uvx --from . app", IN_THE_CACHE)
    app.patchctl(f"wheel idna==3.7 -o ../patched --python {BARE}")
    assert app.run("uvx --from . --with ../patched/*.whl app") == PATCHED


@heavy
def test_a_script_with_inline_metadata(clone):
    app = clone()
    app.run("uv add --script show.py idna==3.7 ./patches")
    app.stopped("uv run show.py", IN_THE_CACHE)
    app.patchctl(f"wheel idna==3.7 -o ../patched --python {BARE}")
    assert app.run("uv add --script show.py ../patched/*.whl && uv run show.py") == PATCHED


@heavy
def test_a_lambda_style_tree(clone):
    mount = """unshare -rm sh -c 'mount --bind -o ro "$0" "$0" && exec "$@"'"""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    host = "import site, sys; sys.path.insert(0, sys.argv[1]); site.addsitedir(sys.argv[1])\n"
    host += "import show; print('child' if 'subprocess' in sys.modules else 'no child')\n"
    app = clone(files={"host.py": host})
    # Lambda's path is absolute. A relative one asks more of the guard.
    start = f"{BARE} host.py"
    app.run(f"cp -r {app.tree('writable')} ../built")
    assert app.run(f"{start} ../writable") == f"{PATCHED}\nchild"
    app.stopped(f"{mount} ../built {start} ../built", "is read-only")
    app.patchctl(f"apply --site ../built --python {BARE}")
    app.run("cp -r ../built ../task && rm -r ../built patches")
    assert app.run(f"{mount} ../task {start} ../task") == f"{PATCHED}\nno child"
    app.run("git checkout patches")
    app.stopped(f"{start} {app.tree('bumped', '3.8')}", UNCOVERED)


@heavy
@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        # Each wheel has a folder of its own, which every pex on the machine shares.
        ("", "Install a wheel that `patchctl wheel` has patched"),
        ("--venv", "nothing is written through a link"),
        ("--venv --venv-site-packages-copies", ""),
    ],
    ids=["default", "venv", "venv of copies"],
)
def test_pex(clone, mode, cause):
    app = clone()
    app.run("uv tool install pex")
    # From Python 3.12, pex fetches a pip for itself once.
    app.run("pex --use-pip-config idna -o ../first.pex")
    bundle = f"pex {mode} --no-index --exe show.py -o ../app.pex >&2 {app.wheels()}"
    start = f"{BARE} ../app.pex"
    plain = f"{bundle} {real_wheel('idna==3.7')} && {start}"
    if cause:
        app.stopped(plain, cause)
    else:
        assert app.run(plain) == PATCHED
    shared = list((app.folder.parent / "pex").glob("installed_wheels/**/idna/package_data.py"))
    assert shared and not any("patched" in each.read_text() for each in shared)
    app.patchctl(f"wheel idna==3.7 -o ../patched --python {BARE}")
    assert app.run(f"{bundle} ../patched/*.whl && {start}") == PATCHED
    app.stopped(f"{bundle} {real_wheel('idna==3.8')} && {start}", UNCOVERED)


def test_a_bundle_of_many_folders_is_judged_apart_from_its_host(tmp_path, tool_wheel):
    """As in pex, on a Python that has a release of its own, which needs no patch."""
    host = GuardedProject(tmp_path / "host", tool_wheel)
    files = {"demo/__init__.py": "LIMIT = 10\n"}
    host.install("demo", "2.0", files)
    host.patch("limit", replace("demo/__init__.py", "10", "20"), fixed_in="2.0")
    host.init()
    plain = make_wheel(host.wheels, "demo", "1.0", files)
    (patched,) = host.run("wheel", plain, "-o", "out", "--json").json["files"]
    for name, wheel in {"hook": build(host.registry), "plain": plain, "patched": patched}.items():
        shutil.unpack_archive(host.folder / wheel, host.folder / name, "zip")
    start = "import site, sys; site.addsitedir('hook'); sys.path.insert(0, {!r}); import demo"
    assert "the guard leaves that" in host.stopped(start.format("plain"))
    assert host.evaluate(f"{start.format('patched')}; print(demo.LIMIT)") == "20"


@heavy
def test_shiv(clone):
    app = clone()
    app.run("uv tool install shiv")
    bundle = f"shiv -q -o ../app.pyz {app.wheels()}"
    start = f"{BARE} ../app.pyz show.py"
    app.run(f"{bundle} idna==3.7")
    assert app.run(start) == app.run(start) == PATCHED
    app.stopped(f"{bundle} idna==3.8 && {start}", UNCOVERED)


@heavy
def test_pyinstaller(clone):
    app = clone("pyinstaller")
    bundle = "uv run pyinstaller -y --log-level WARN show.py"
    app.run(f"{bundle} && mv dist/show ../bundle && rm -r .venv")
    assert app.run("../bundle/show") == PATCHED
    assert app.run("IDNA_MODE=mine ../bundle/show") == PATCHED.replace("fast", "mine")
    # uv makes a second environment only if the project lacks something that `--with` names.
    overlaid = "uv run --with idna==3.7 --with six python -m PyInstaller -y show.py"
    app.stopped(overlaid, "PyInstaller would take idna from uv's cache")
    app.bump()
    # The first build's work folder is still there, as on a developer's machine.
    app.stopped(bundle, UNCOVERED)
    assert not (app.folder / "dist/show").exists()


@heavy
def test_a_folder_on_pythonpath_and_a_zipapp_need_apply(clone):
    app = clone()
    tree = app.tree("tree")
    starts = [
        f"PYTHONPATH={tree} {BARE} show.py",
        f"{BARE} -m zipapp {tree} -o ../app.pyz && {BARE} ../app.pyz",
    ]
    # Python runs no hook from either, so nothing patches them, and nothing sets the variable.
    assert [app.run(each) for each in starts] == [PLAIN] * 2
    app.patchctl(f"apply --site {tree} --python {BARE}")
    assert [app.run(each) for each in starts] == [PLAIN.replace("3.7", "patched")] * 2
    bumped = f"{' '.join(PATCHCTL)} apply --site {app.tree('bumped', '3.8')} --python {BARE}"
    result = app.execute(bumped)
    assert result.returncode == 1 and UNCOVERED in result.stdout + result.stderr
