"""Diffs made by real git and diff, and a site folder to apply them to in this process."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path
from typing import NamedTuple

import patchctl
from patchctl.system.filesystem import HAS_EXECUTE_BIT
from support.project import snapshot, step, table, write_files
from support.wheels import as_bytes, make_wheel

_TOOL_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "tests",
    "GIT_AUTHOR_EMAIL": "tests@example.invalid",
    "GIT_COMMITTER_NAME": "tests",
    "GIT_COMMITTER_EMAIL": "tests@example.invalid",
    "LC_ALL": "C",
    "TZ": "XXX+5",
}


class Link(NamedTuple):
    target: str


class Executable(NamedTuple):
    data: bytes


def numbered(count, word="line"):
    return "".join(f"{word}_{n} = {n}\n" for n in range(1, count + 1))


def tool(*command, cwd, stdin=None, codes=(0,)):
    variables = os.environ | _TOOL_VARIABLES | {"GIT_CEILING_DIRECTORIES": str(Path(cwd).parent)}
    result = subprocess.run(command, cwd=cwd, env=variables, input=stdin, capture_output=True)
    assert result.returncode in codes, result.stdout + result.stderr
    return result.stdout


def normal(files):
    """As `read_tree` would return them. None stands for no file."""
    return {path: as_bytes(content) for path, content in files.items() if content is not None}


def write_tree(folder, files):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, content in normal(files).items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.target)
        else:
            path.write_bytes(content.data if isinstance(content, Executable) else content)
            path.chmod(0o755 if isinstance(content, Executable) else 0o644)


def read_tree(folder):
    """Every file and link, but for those of a dist-info and of patchctl."""
    files = {}
    for path, found in snapshot(folder).items():
        top = path.partition("/")[0]
        if found is None or top.endswith(".dist-info") or top.startswith(".patchctl"):
            continue
        if isinstance(found, str):
            files[path] = Link(found)
        else:
            files[path] = Executable(found[0]) if found[1] & 0o100 else found[0]
    return files


class Differ:
    """Runs the real tools on trees, which are given as dictionaries."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def _fresh(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def commit(self, *trees, message="Change it"):
        """Makes a repository with one commit for each tree."""
        self._fresh()
        stream = []
        for tree in trees:
            stream.append(b"commit refs/heads/main\n")
            stream.append(b"committer tests <tests@example.invalid> 1700000000 +0000\n")
            stream.append(b"data %d\n%s\ndeleteall\n" % (len(message), message.encode()))
            for path, content in normal(tree).items():
                mode = {Link: b"120000", Executable: b"100755"}.get(type(content), b"100644")
                data = content if isinstance(content, bytes) else as_bytes(content[0])
                quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
                stream.append(b'M %s inline "%s"\ndata %d\n%s\n' % (mode, quoted, len(data), data))
        self.git("init", "--quiet", "--template=", "--initial-branch=main")
        tool("git", "fast-import", "--quiet", cwd=self.folder, stdin=b"".join(stream))

    def git(self, *arguments):
        return tool("git", *arguments, cwd=self.folder)

    def git_diff(self, old, new, *options):
        self.commit(old, new)
        return self.git("diff", "--binary", *options, "HEAD~", "HEAD")

    def series(self, *trees, options=(), **commit):
        self.commit(*trees, **commit)
        return self.git("format-patch", "--stdout", f"-{len(trees) - 1}", *options)

    def compare(self, old, new, command=("diff", "-ruN"), names=("old", "new")):
        """Compares two folders."""
        self._fresh()
        write_tree(self.folder / names[0], old)
        write_tree(self.folder / names[1], new)
        return tool(*command, *names, cwd=self.folder, codes=(1,))

    def pair(self, old, new, names):
        """`diff -u` on two files."""
        self._fresh()
        write_files(self.folder, dict(zip(names, (old, new), strict=True)))
        return tool("diff", "-u", *names, cwd=self.folder, codes=(1,))


class Bench:
    """A site folder, and a registry with one diff in it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.site = self.folder / "site"
        self.registry = self.folder / "patches"
        self.where = {"site": self.site, "registry": self.registry}
        self.package = ""

    def install(self, files, name="demo"):
        """The first distribution is the one to patch."""
        files = normal(files)
        listed = dict.fromkeys(files, b"") | {
            path: content if isinstance(content, bytes) else content.data
            for path, content in files.items()
            if not isinstance(content, Link)
        }
        with zipfile.ZipFile(make_wheel(self.folder, name, "1.0", listed)) as wheel:
            wheel.extractall(self.site, set(wheel.namelist()) - files.keys())
        write_tree(self.site, files)
        self.package = self.package or name
        return self

    def register(self, diff, **keys):
        manifest = table("", package=self.package, versions=">=0")
        manifest += step("diff", **({"source": "fix.diff"} | keys))
        write_files(self.registry / "fix", {"patch.toml": manifest, "fix.diff": diff})

    def apply(self, diff, **keys):
        """The patch's status. Unless it was applied, no file has changed."""
        self.register(diff, **keys)
        before = self.files
        report = patchctl.apply(**self.where)
        self.notes = "\n".join(report.notes)
        (status,) = report.patches
        assert status.state == "applied" or self.files == before
        return status

    def assert_gives(self, diff, wanted, **keys):
        """It applies, leaves exactly `wanted`, and reverts without a trace."""
        before = snapshot(self.site)
        status = self.apply(diff, **keys)
        assert status.state == "applied", status.detail
        if not HAS_EXECUTE_BIT:
            wanted = {path: getattr(each, "data", each) for path, each in wanted.items()}
        assert self.files == normal(wanted)
        assert patchctl.revert(all=True, site=self.site).ok
        assert snapshot(self.site) == before

    def conflict(self, diff, **keys):
        status = self.apply(diff, **keys)
        assert status.state == "conflict", status.state
        return status.detail

    def refusal(self, diff, **keys):
        """What is said of a diff that is not even tried."""
        self.register(diff, **keys)
        try:
            patchctl.apply(**self.where)
        except patchctl.RegistryError as error:
            (problem,) = error.problems
            return problem
        raise AssertionError("the diff was not refused")

    @property
    def files(self):
        return read_tree(self.site)
