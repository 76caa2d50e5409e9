"""Any sequence of a user's actions, against a model that is a few dicts."""

import itertools
import os
import shutil
from pathlib import Path
from signal import SIGKILL

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.faults import CHANGES, Fault, run_forked
from support.images import Image
from support.project import Project, replace, step
from support.wheels import make_wheel

import patchctl

# Two patches share a file. Each also adds one of its own, named for its revision.
FILE_OF = {"a": "demo/one.py", "b": "demo/one.py", "c": "demo/two.py"}
IDS = st.sampled_from(sorted(FILE_OF))
VERSIONS = ("1.0", "1.1", "2.0")


def files(version, applied):
    found = {"demo/one.py": f"V = {version}\n", "demo/two.py": f"V = {version}\n"}
    for id, path in FILE_OF.items():
        found[path] += f"{id} = {applied.get(id, 0)}\n"
        if id in applied:
            found[f"demo/added/{id}{applied[id]}.py"] = f"{id} = None\n"
    return found


class Environment(RuleBasedStateMachine):
    def __init__(self, project, wheels, start, seen):
        super().__init__()
        self.project, self.wheels, self.seen = project, wheels, seen
        self.options = {"site": project.site, "registry": project.registry}
        self.rescued = Path(os.environ["XDG_STATE_HOME"])
        start.restore()
        shutil.rmtree(self.rescued, ignore_errors=True)
        self.version = "1.0"
        self.registry, self.applied, self.edits = {}, {}, {}
        self.saved = set()
        self.lost = set()
        """Patches that the last `apply` left in place, and that a reinstall removed."""
        self.serial = itertools.count()

    @initialize(ids=st.sets(IDS, min_size=1))
    def start_with_patches(self, ids):
        for id in sorted(ids):
            self.write_patch(id, 1)
        self.apply(force=False, orphans="fail")

    @rule(id=IDS, revision=st.integers(1, 2))
    def write_patch(self, id, revision):
        edit = replace(FILE_OF[id], f"{id} = 0", f"{id} = {revision}")
        add = step("copy", source="new.py", to=f"demo/added/{id}{revision}.py")
        self.project.patch(id, edit, add, files={"new.py": f"{id} = None\n"})
        self.registry[id] = revision

    @precondition(lambda self: len(self.registry) > 1)
    @rule(data=st.data())
    def remove_patch(self, data):
        id = data.draw(st.sampled_from(sorted(self.registry)))
        shutil.rmtree(self.project.registry / id)
        del self.registry[id]

    @rule(version=st.sampled_from(VERSIONS))
    def reinstall_or_upgrade(self, version):
        self.project.install_wheel(self.wheels[version])
        self.lost |= self.applied.keys()
        self.version, self.applied, self.edits = version, {}, {}

    @precondition(lambda self: self.applied)
    @rule(data=st.data())
    def edit_by_hand(self, data):
        path = FILE_OF[data.draw(st.sampled_from(sorted(self.applied)))]
        self.edits[path] = self.project.read(path) + f"mine = {next(self.serial)}\n"
        (self.project.site / path).write_text(self.edits[path])

    @rule(force=st.booleans(), orphans=st.sampled_from(["fail", "revert", "keep"]))
    def apply(self, force, orphans):
        orphaned = {id: self.applied[id] for id in self.applied.keys() - self.registry.keys()}
        works = self.version != "2.0" and not (orphaned and orphans == "fail")
        works = works and (orphans == "revert" or self.lost <= self.registry.keys())
        wanted = self.registry | (orphaned if orphans == "keep" else {})
        report = patchctl.apply(force=force, orphans=orphans, **self.options)
        self._expect(report, works and (force or not self.edits), wanted)
        if report.ok:
            self.lost = set()

    @precondition(lambda self: self.applied)
    @rule(data=st.data(), force=st.booleans(), everything=st.booleans())
    def revert(self, data, force, everything):
        ids = [] if everything else [data.draw(st.sampled_from(sorted(self.applied)))]
        wanted = {id: revision for id, revision in self.applied.items() if ids and id not in ids}
        report = patchctl.revert(ids, all=everything, force=force, site=self.project.site)
        self._expect(report, force or not self.edits, wanted)
        if report.ok and everything:
            self.lost = set()
            assert not [path for path in self.project.snapshot() if "patchctl" in path]

    @precondition(lambda self: self.applied and not self.edits)
    @rule(point=st.integers(0, 20))
    def crash_early_in_a_revert(self, point):
        site = self.project.site
        fault = Fault(point, CHANGES, SIGKILL)
        assert run_forked(["revert", "--all", "--site", site], [site], fault).code == -SIGKILL
        assert run_forked(["revert", "no-such-patch", "--site", site]).code == 2

    def _expect(self, report, works, wanted):
        assert report.ok == works
        if works:
            self.saved.update(self.edits.values())
            self.applied, self.edits = wanted, {}

    def _state(self, id):
        if id in self.applied and FILE_OF[id] in self.edits:
            return "drifted"
        if id not in self.registry:
            return "orphaned"
        if self.version == "2.0":
            return "uncovered"
        if id not in self.applied:
            return "pending"
        return "applied" if self.applied[id] == self.registry[id] else "outdated"

    @invariant()
    def files_are_as_modelled(self):
        found = self.project.snapshot()
        package = {p: it[0].decode() for p, it in found.items() if it and p.startswith("demo/")}
        assert package == files(self.version, self.applied) | self.edits
        assert ("demo/added" in found) == bool(self.applied)
        assert {path.read_text() for path in self.rescued.rglob("*.py")} == self.saved
        if not self.edits:
            self.project.assert_record_is_true()

    @invariant()
    def states_are_as_modelled(self):
        report = patchctl.check(**self.options)
        states = {id: self._state(id) for id in {*self.registry, *self.applied, *self.lost}}
        assert {patch.id: patch.state for patch in report.patches} == states
        assert report.ok == (set(states.values()) == {"applied"})
        self.seen.update(states.values())


def test_the_environment_follows_the_model(workshop, effort):
    project = Project(workshop / "project")
    wheels = {v: make_wheel(project.wheels, "demo", v, files(v, {})) for v in VERSIONS}
    project.install_wheel(wheels["1.0"])
    project.registry.mkdir()
    start, seen = Image.of([project.site, project.registry]), set()
    limits = settings(
        max_examples=80 if effort.is_whole else 5, stateful_step_count=20, derandomize=True
    )
    run_state_machine_as_test(lambda: Environment(project, wheels, start, seen), settings=limits)
    assert len(seen) >= (6 if effort.is_whole else 3)
