"""One command on one environment, to be run again and again, and the judge of what it leaves."""

import importlib.util
import io
import os
import py_compile
import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest

import patchctl
from patchctl.storage import names
from patchctl.system.paths import is_bytecode, is_within
from support.faults import CHANGES, run_forked
from support.images import Image
from support.project import Project, check, replace, step, write_files
from support.wheels import make_wheel, sha256

CORE = "demo/core.py"
DEMO = {
    "demo/__init__.py": "",
    CORE: "import json\n\nLIMIT = 10\n\n\ndef dump(value):\n    return json.dumps(value * 2)\n",
    "demo/kernel.py": "SPEED = 1\n",
    "demo/old/gone.py": "GONE = False\n",
    "demo/run.sh": "echo one\n",
}
OTHER = {"other.py": "X = 1\n"}
DIFF = """\
diff --git a/demo/run.sh b/demo/run.sh
old mode 100644
new mode 100755
diff --git a/demo/core.py b/demo/core.py
--- a/demo/core.py
+++ b/demo/core.py
@@ -2,3 +2,3 @@
\x20
-LIMIT = 10
+LIMIT = 20
\x20
"""
# Between them, these turn a file into a folder and back, and leave one folder empty.
POOL = {"same": "<same>", "changed": "<old>", "was-file": "<1>", "was-folder/inner": "<2>"}
ARCHIVE = {"same": "<same>", "changed": "<new>", "was-file/inner": "<3>", "was-folder": "<4>"}


def write_archive(path, files):
    with tarfile.open(path, "w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
        member = tarfile.TarInfo("empty")
        member.type = tarfile.DIRTYPE
        archive.addfile(member)
    return {"url": path.as_uri(), "sha256": sha256(path)}


class Trial:
    """`kind` is apply, swap, revert, failing (a check fails), forced (over a hand edit) or fleet
    (two venvs). With "limited" before it, the file system is as `run_forked` describes."""

    def __init__(self, folder, index, kind):
        self.limited = kind.startswith("limited ")
        self.kind = kind = kind.removeprefix("limited ")
        self.umask = 0o022
        self.project = project = Project(folder / "project")
        self.projects = [project, Project(folder / "twin")] if kind == "fleet" else [project]
        self.pool, self.cache = project.folder / "opt/pool", project.folder / "cache"
        self.state = Path(os.environ["XDG_STATE_HOME"]).resolve()
        shutil.rmtree(self.state, ignore_errors=True)
        self.scratch = project.folder / "scratch"
        self.roots = [*(each.site for each in self.projects), self.pool.parent, self.cache]
        self.roots.append(self.state)
        for path in (self.pool.parent, self.cache, self.state, self.scratch):
            path.mkdir(exist_ok=True)
        for each in self.projects:
            self.wheel = each.install("demo", "1.0", DEMO)
        # `--site` spares each of thousands of runs the start of an interpreter.
        self.options = {"site": [project.site]}
        if kind == "fleet":
            self.options = {"python": [each.python for each in self.projects]}
            project.patch("a", replace(CORE, "10", "20"), step("delete", file="demo/old"))
        else:
            self._prepare(index)
        self.arguments = {"revert": ["revert", "--all"], "forced": ["apply", "--force"]}.get(
            kind, ["apply"]
        )

        self.compile()
        self.start = Image.of(self.roots)
        self.old = self.look()
        self.clean = self.run()
        assert self.clean.code == (kind == "failing"), self.clean.text
        self.new = self.look()
        assert (self.new == self.old) == (kind == "failing")

    def _prepare(self, index):
        project, kind = self.project, self.kind
        project.install("other", "1.0", OTHER)
        write_files(self.pool, POOL)
        newer = make_wheel(index, "demo", "1.1", DEMO | {"demo/kernel.py": "SPEED = 2\n"})
        self.steps = [
            step("diff", source="fix.diff"),
            step("ast", file=CORE, match="value * 2", rewrite="value * 3"),
            step("lazy-import", file=CORE, module="json"),
            step("add-import", file=CORE, statement="import os"),
            step("copy", from_="demo/kernel.py", to="demo/new/copy.py"),
            step("link", target="kernel.py", to="demo/alias.py"),
            step("delete", file="demo/old"),
            step("backport", release="1.1", sha256=sha256(newer), files=["demo/kernel.py"]),
            replace("other.py", "1", "2"),
            step("archive", to=self.pool, **write_archive(project.folder / "1.tar", ARCHIVE)),
        ]
        self._write_patches(self.steps[:-2], self.steps[-2:], 0 if kind == "failing" else 20)
        patchctl.fetch(registry=project.registry, **self.options)
        if kind in ("swap", "revert", "forced"):
            patchctl.apply(registry=project.registry, **self.options)
        if kind == "swap":
            shutil.rmtree(project.registry / "a")
            second = write_archive(project.folder / "2.tar", POOL | {"changed": "newer"})
            steps = [replace(CORE, "10", "30"), step("copy", from_=CORE, to="demo/newer/copy.py")]
            self._write_patches(steps, [step("archive", to=self.pool, **second)], 30)
            patchctl.fetch(registry=project.registry, **self.options)
        if kind == "forced":
            (project.site / "other.py").write_text("MINE = True\n")
        write_files(self.cache, {"jit/a.so": "stale", "jit/deep/b.so": "stale", "kept": "kept"})

    def _write_patches(self, for_demo, for_other, limit):
        holds = check("python", code=f"from demo.core import LIMIT; assert LIMIT == {limit}")
        files = {"fix.diff": DIFF} if "fix.diff" in for_demo[0] else {}
        self.project.patch("a", *for_demo, holds, files=files, purge=[f"{self.cache}/jit*"])
        self.project.patch("b", *for_other, package="other")

    def run(self, fault=None, arguments=None):
        """From the start; or, given `arguments`, from the files as they are."""
        if arguments is None:
            self.start.restore()
        words = [f"--{name}={path}" for name, paths in self.options.items() for path in paths]

        def prepare():
            os.chdir(self.project.folder)
            os.umask(self.umask)
            tempfile.tempdir = str(self.scratch)

        return run_forked(
            [*(arguments or self.arguments), *words],
            [*self.roots, self.scratch],
            fault,
            limited=self.limited,
            prepare=prepare,
        )

    def point_of(self, name, ending):
        """The number of the first such change."""
        changes = [each for each in self.clean.operations if each.name in CHANGES]
        return [each.name == name and each.path.endswith(ending) for each in changes].index(True)

    def commit_point(self):
        return self.point_of("rename", names.JOURNAL_COMMITTED)

    def run_recovery(self, fault=None):
        """A writing command that recovers, and then finds nothing that it could do."""
        return self.run(fault, ["revert", "no-such-patch"])

    def recover(self):
        with pytest.raises(patchctl.UsageError, match="no-such-patch"):
            patchctl.revert("no-such-patch", **self.options)

    def compile(self):
        """Bytecode that Python runs without a look at the source."""
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        for path in (path for each in self.projects for path in each.site.rglob("*.py")):
            if not path.is_symlink():
                py_compile.compile(path, invalidation_mode=unchecked, doraise=True)

    def look(self):
        """Everything but bytecode, the receipt, mtimes and rescued files."""
        return {
            path: inode[:3]
            for path, inode in Image.of(set(self.roots) - {self.state}).contents().items()
            if not is_bytecode(path) and not path.endswith(names.CHECK_CACHE)
        }

    def has_journal(self):
        return any((each.site / names.JOURNAL).exists() for each in self.projects)

    def passes_check(self, **options):
        try:
            return patchctl.check(**options, **self.options).ok
        except patchctl.PatchctlError:
            return False

    def judge(self):
        """Asserts the guarantees, recovers, and says whether that ended "old" or "new"."""
        passes = [self.passes_check(registry=self.project.registry), self.passes_check()]
        if any(passes):
            seen = {path: it for path, it in self.look().items() if not _is_temporary(path)}
            # With no registry, `check` vouches for the last `apply`: before a swap, the old one.
            wanted = {"revert": [self.old], "swap": [self.new, self.old][: 2 - passes[0]]}
            assert self.kind != "failing" and not self.has_journal()
            assert seen in wanted.get(self.kind, [self.new]), self._differences(seen)
            self.assert_bytecode_is_fresh()

        self.recover()
        self.assert_bytecode_is_fresh()
        seen = self.look()
        if self.kind == "fleet" and seen not in (self.old, self.new):
            for site in (str(each.site) for each in self.projects):
                assert part(seen, site) in (part(self.old, site), part(self.new, site))
            return "each whole"
        assert seen in (self.old, self.new), self._differences(seen)
        if seen == self.old:
            return "old"
        if self.kind == "revert":
            assert not (self.project.site / names.CHECK_CACHE).exists()
        if self.kind == "forced":
            assert [path.read_text() for path in self.state.rglob("other.py")] == ["MINE = True\n"]
        return "new"

    def assert_bytecode_is_fresh(self, *, may_lack_source=False):
        for path in (path for each in self.projects for path in each.site.rglob("*.pyc")):
            source = Path(importlib.util.source_from_cache(path))
            if may_lack_source and not source.exists():
                continue  # Python never runs such a file.
            assert source.exists(), f"{path} has outlived its source"
            digest = importlib.util.source_hash(source.read_bytes())
            assert path.read_bytes()[8:16] == digest, f"{path} is stale"

    def _differences(self, seen):
        return "\n".join(
            f"not as {name}: {sorted({path for path, _ in seen.items() ^ state.items()})}"
            for name, state in (("old", self.old), ("new", self.new))
        ).replace(str(self.project.folder), "")


def part(state, *folders):
    return {path: it for path, it in state.items() if any(is_within(path, f) for f in folders)}


def _is_temporary(path):
    return "/.patchctl-spare-" in path or "/.patchctl-journal." in path
