"""A user's project: a real venv, a registry, and patchctl run as its own process."""

import csv
import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import textwrap
import venv
import zipfile
from functools import cache
from pathlib import Path

import pytest
import uv

from patchctl.system.layout import HOME_VARIABLE, OUTPUT_VARIABLES, likely_sites, pythons_in
from support import warm
from support.wheels import IS_WINE, as_bytes, make_wheel, pip, record_hash

ROOT = Path(__file__).parents[2]
PATCHCTL = [sys.executable, "-m", "patchctl"]


@cache
def pythons():
    """Every interpreter on PATH, in pyenv, or in $PATCHCTL_TEST_PYTHONS, by (major, minor)."""
    candidates = os.environ.get("PATCHCTL_TEST_PYTHONS", "").split(os.pathsep)
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates += map(str, sorted(pyenv.glob("versions/3.*/bin/python")))
    candidates += [shutil.which(f"python3.{minor}") for minor in range(8, 20)]
    found = {sys.version_info[:2]: sys.executable}
    # Wine sees the host's interpreters, but cannot run them as Windows programs.
    for python in () if IS_WINE else filter(None, candidates):
        code = "import sys; print(*sys.version_info[:2])"
        result = subprocess.run([python, "-c", code], capture_output=True, text=True)
        if result.returncode == 0:
            found.setdefault(tuple(map(int, result.stdout.split())), python)
    return found


def find_python(version=None):
    """That (major, minor), or the newest. Skips the test if this machine lacks it."""
    if version and version not in pythons():
        pytest.skip(f"no Python {version[0]}.{version[1]} here")
    return pythons()[version or max(pythons())]


def snapshot(folder, *, bytecode=False):
    """Each path's contents and mode, link target, or None for a folder."""
    found = {}
    for parent, folders, files in os.walk(folder):
        if not bytecode and "__pycache__" in folders:
            folders.remove("__pycache__")
        for path in (Path(parent, name) for name in folders + files):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_dir():
                found[name] = None
            else:
                found[name] = (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
    return found


def write_files(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))


def table(header, **keys):
    """A TOML table. An underscore in a key stands for a dash; one at its end is dropped."""
    lines = [header] if header else []
    for name, value in keys.items():
        if isinstance(value, dict):
            text = (
                "{"
                + ", ".join(f"{json.dumps(k)} = {json.dumps(v)}" for k, v in value.items())
                + "}"
            )
        else:
            text = json.dumps(value, ensure_ascii=False, default=str)
        lines.append(f"{name.rstrip('_').replace('_', '-')} = {text}")
    return "\n".join(lines) + "\n"


def step(kind, **keys):
    return table("[[steps]]", kind=kind, **keys)


def check(kind, **keys):
    return table("[[checks]]", kind=kind, **keys)


def replace(file, old, new, **keys):
    return step("text", file=file, find=old, replace=new, **keys)


class Result:
    def __init__(self, process):
        self.code = process.returncode
        self.out, self.err = process.stdout, process.stderr
        self.text = self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def states(self):
        return {patch["id"]: patch["state"] for patch in self.json["patches"]}


@cache
def _uv_cache():
    """It is removed when the tests end."""
    return tempfile.TemporaryDirectory(prefix="uv-cache-")


def _has_scripts(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return any(".data/" in name or "entry_points" in name for name in archive.namelist())


class Project:
    def __init__(self, folder, python=sys.executable, venv_options=()):
        self.folder = folder.resolve()
        self.venv = self.folder / "venv"
        self.registry = self.folder / "patches"
        self.wheels = self.folder / "wheels"
        self._base = python
        if python == sys.executable and not venv_options:
            venv.create(self.venv, symlinks=sys.platform != "win32")
        else:
            command = [python, "-m", "venv", "--without-pip", *venv_options, self.venv]
            subprocess.run(command, check=True)
        self.python = self.venv / pythons_in(self.venv.as_posix())[0]
        self.site = self.venv / likely_sites(self.venv.as_posix())[0]

    def install(self, name="demo", version="1.0", files=None, *, installer="uv", **wheel_options):
        wheel = make_wheel(self.wheels, name, version, files or {}, **wheel_options)
        self.install_wheel(wheel, installer=installer)
        return wheel

    def install_wheel(self, wheel, *options, installer="uv"):
        if installer == "pip":
            self.pip("install", "--no-index", "--no-deps", "--force-reinstall", *options, wheel)
        elif IS_WINE and not options:
            self._install_without_uv(wheel)
        elif options or self._has_package_of(wheel) or _has_scripts(wheel):
            options = options or ("--no-cache", "--link-mode=copy")
            self.uv("install", "--no-index", "--no-deps", "--reinstall", *options, wheel)
        else:
            # Most of uv's time goes into asking a new interpreter about itself. It remembers the
            # base's answers, and only a script would show which of the two it was given.
            options = ["--prefix", self.venv, "--cache-dir", _uv_cache().name, "--link-mode=copy"]
            self.uv("install", "--no-index", "--no-deps", *options, wheel, python=self._base)

    def _has_package_of(self, wheel):
        start = Path(wheel).name.partition("-")[0].lower() + "-"
        return any(each.name.lower().startswith(start) for each in self.site.iterdir())

    def _install_without_uv(self, wheel):
        """uv does not start under Wine, and pip takes seconds. pypa's installer stands in."""
        from installer import install
        from installer.destinations import SchemeDictionaryDestination
        from installer.sources import WheelFile

        name = Path(wheel).name.partition("-")[0]
        if any(self.site.glob(f"{name}-*.dist-info")):
            self.pip("uninstall", "-y", name)
        folders = {"purelib": self.site, "platlib": self.site, "scripts": self.python.parent}
        folders |= {"data": self.venv, "headers": self.venv / "Include" / name}
        scheme = {kind: str(folder) for kind, folder in folders.items()}
        destination = SchemeDictionaryDestination(scheme, str(self.python), "win-amd64")
        with WheelFile.open(wheel) as source:
            install(source, destination, {"INSTALLER": b"installer"})

    def pip(self, *arguments):
        return pip(*arguments, python=self.python)

    def uv(self, command, *arguments, python=None):
        if IS_WINE:
            pytest.skip("uv does not start under Wine")
        words = [uv.find_uv_bin(), "pip", command, "--no-config", "--python", python or self.python]
        result = subprocess.run([*words, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    def add_to_path(self, folder):
        (self.site / f"{Path(folder).name}.pth").write_text(f"{folder}\n")

    def patch(self, id, *parts, package="demo", versions=">=1,<2", files=None, **keys):
        """Writes a manifest from `step` and `check` tables, with `files` beside it."""
        head = table("", package=package, versions=versions, **keys)
        write_files(self.registry / id, {"patch.toml": "\n".join([head, *parts]), **(files or {})})

    def diff_patch(self, id, diff, *, package="demo", **keys):
        self.patch(
            id, step("diff", source="fix.diff", **keys), package=package, files={"fix.diff": diff}
        )

    def bundled(self, id):
        shutil.copytree(ROOT / "patches" / id, self.registry / id)

    def command(self, verb, *arguments):
        has_target = {"--python", "--site"}.intersection(arguments)
        target = [] if has_target else ["--python", self.python]
        return [*PATCHCTL, verb, *map(str, [*target, *arguments])]

    def run(self, verb, *arguments, code=0, env=None, cwd=None, **popen):
        """Asserts the exit code, unless `code` is None, and that there was no traceback of ours."""
        env = {
            HOME_VARIABLE if name == "HOME" else name: each for name, each in (env or {}).items()
        }
        variables = os.environ | OUTPUT_VARIABLES | env
        process = warm.run(self.command(verb, *arguments), cwd or self.folder, variables, **popen)
        result = Result(process)
        assert "\nTraceback (most recent call last)" not in "\n" + result.err, result.text
        if (
            code not in (None, result.code)
            and "needs git" in result.err
            and not shutil.which("git")
        ):
            pytest.skip("needs git")
        assert code in (None, result.code), f"exit {result.code}\n{result.text}"
        return result

    def run_without_registry(self, *arguments, **options):
        return self.run(*arguments, cwd=self.venv, **options)

    def states(self):
        return self.run("status", "--json").states

    def execute(self, code, *, env=None):
        """Runs code in the venv."""
        command = [self.python, "-c", textwrap.dedent(code)]
        variables = os.environ | (env or {})
        return subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True
        )

    def evaluate(self, code, **options):
        result = self.execute(code, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def read(self, path):
        return (self.site / path).read_bytes().decode()

    def snapshot(self, **options):
        return snapshot(self.site, **options)

    def assert_record_is_true(self):
        """Every listed file has its hash and size, and every package's file is listed."""
        listed = set()
        for record in self.site.glob("*.dist-info/RECORD"):
            for path, digest, size in csv.reader(record.read_text("utf-8").splitlines()):
                listed.add(path)
                if digest:
                    data = (self.site / path).read_bytes()
                    assert (digest, size) == (record_hash(data), str(len(data))), path
                elif not path.endswith(".pyc"):
                    assert os.path.lexists(self.site / path), path
        files = {name for name, content in self.snapshot().items() if content is not None}
        assert {name for name in files - listed if "/" in name} == set()
