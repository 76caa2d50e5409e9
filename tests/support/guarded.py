"""Projects whose registry is a package."""

import hashlib
import os
import subprocess
import sys
import sysconfig

import uv

import patchctl
from patchctl.projects.settings import read_toml
from support.project import PATCHCTL, ROOT, Project, replace, table, write_files
from support.wheels import IS_WINE, made_once, make_wheel, pip

SCRIPT = "[console_scripts]\npatchctl = patchctl.cli.main:run\n"
SHOW = """\
import os, idna
LINE = f"idna is {idna.__version__}, mode {os.environ.get('IDNA_MODE')}"
print(LINE)
"""
PATCHED, PLAIN = "idna is patched, mode fast", "idna is 3.7, mode None"


def dependencies():
    return read_toml(str(ROOT / "pyproject.toml"))["project"]["dependencies"]


def dependency_wheels():
    """A folder with the wheels that patchctl needs."""
    names = hashlib.sha256(repr(dependencies()).encode()).hexdigest()[:12]
    with made_once(f"dependencies-{sys.implementation.cache_tag}-{names}") as (folder, scratch):
        if scratch:
            pip("download", "--only-binary", ":all:", "-d", scratch, *dependencies())
    return folder


def patchctl_wheel(folder):
    """The checkout as a wheel, made without a build tool to save time."""
    source = ROOT / "src"
    files = {
        path.relative_to(source).as_posix(): path.read_bytes() for path in source.rglob("*.py")
    }
    files[f"patchctl-{patchctl.__version__}.dist-info/entry_points.txt"] = SCRIPT
    return make_wheel(folder, "patchctl", patchctl.__version__, files, requires=dependencies())


def build(registry, hook="build_wheel"):
    """Calls the build backend as an installer does. Returns the file that it made."""
    output = registry.parent / "built"
    output.mkdir(exist_ok=True)
    code = f"import sys, patchctl.backend as backend; print(backend.{hook}(sys.argv[1]))"
    name = subprocess.check_output([sys.executable, "-c", code, output], cwd=registry, text=True)
    return output / name.strip()


def fresh_clone(folder, wheel, dependencies, files, variables=None):
    """A clone of a uv project that patches idna, and in which `init` was run and committed."""
    origin = folder / "origin"
    patch = table("", package="idna", versions="==3.7", env={"IDNA_MODE": "fast"})
    patch += replace("idna/package_data.py", "3.7", "patched")
    needs = {"requires_python": ">=3.10", "dependencies": ["idna==3.7", *dependencies]}
    project = table("[project]", name="app", version="1", **needs) + files.get("pyproject.toml", "")
    vendored = f"vendor/{wheel.name}"
    write_files(origin, {"show.py": SHOW, "patches/mark/patch.toml": patch} | files)
    write_files(origin, {"pyproject.toml": project, vendored: wheel.read_bytes()})
    lock = [uv.find_uv_bin(), "lock", "-q"]
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    steps = ["init -q", "add -A", "commit -qm work", "clone -q . ../clone"]
    init = [*PATCHCTL, "init", "-q", "--patchctl", vendored]
    for command in (lock, init, lock, *([*git, *each.split()] for each in steps)):
        subprocess.run(command, cwd=origin, env=variables, check=True)
    # Nothing may lead back to the first checkout.
    origin.rename(folder / "gone")
    return folder / "clone"


class GuardedProject(Project):
    def __init__(self, folder, wheel, python=sys.executable):
        super().__init__(folder, python)
        self.patchctl_wheel = wheel
        (self.folder / "requirements.txt").touch()

    def install_patchctl(self):
        """As a development dependency. The guard does without it."""
        if IS_WINE:
            # With no uv and no index there, the dependencies are those of the tests.
            self.install_wheel(self.patchctl_wheel)
            self.add_to_path(sysconfig.get_path("purelib"))
        else:
            sources = ["--no-index", "--find-links", dependency_wheels()]
            self.uv("install", *sources, self.patchctl_wheel)

    def init(self, *arguments, folder=None):
        command = [sys.executable, "-m", "patchctl", "init", "--patchctl", self.patchctl_wheel]
        subprocess.run([*command, "-q", *arguments], cwd=folder or self.folder, check=True)

    def install_registry(self):
        self.init()
        self.install_wheel(build(self.registry, "build_editable"))

    def shared(self, name, version="1.0"):
        """Moves the registry to a repository of its own, and installs it from there as a wheel."""
        repository = self.folder.parent / version / name
        repository.mkdir(parents=True)
        os.rename(self.registry, repository / "patches")
        self.init(folder=repository)
        file = repository / "patches/pyproject.toml"
        file.write_text(file.read_text().replace("0+local", version))
        self.install_wheel(build(file.parent))

    def stopped(self, code, **options):
        """What standard error says of an import that fails."""
        result = self.execute(code, **options)
        assert result.returncode == 1 and "ImportError: patchctl stopped" in result.stderr, result
        assert not result.stdout
        return result.stderr
