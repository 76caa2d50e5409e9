"""Makes a commit's regression test a check, if it fails without the patch and passes with it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from patchctl.authoring.rebase.bases import Bases, with_section
from patchctl.authoring.surveys.releases import Releases
from patchctl.authoring.surveys.trials import Trial, Trials
from patchctl.diffs.hunks import split_lines
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, PatchctlError
from patchctl.model import Alert, Note
from patchctl.registry.authoring import editing
from patchctl.registry.load import Registry
from patchctl.registry.manifest_text import ManifestText
from patchctl.registry.patch import Patch

_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_FUNCTION = re.compile(rb"( {4})?(?:async )?def (\w+)")
LINES_TO_SHOW = 8


class Test(NamedTuple):
    path: str
    data: bytes | None
    """None if the diff holds only part of the file."""
    names: list[str]
    """The test functions that the commit adds or changes."""


def tests_in(sections: Iterable[Section], bases: Bases) -> list[Test]:
    found: dict[str, Test] = {}
    for section in sections:
        path = section.new_path or ""
        if not _TEST_FILE.fullmatch(path) or not section.hunks:
            continue
        earlier = found.get(path, Test(path, None, []))
        before = earlier.data
        if base := bases.in_repository(section):
            before = base.data
        elif not section.old_path or section.may_create:
            before = b""
        data = None
        if before is not None:
            with suppress(Conflict):
                data = with_section(section, before)
        names = [*earlier.names, *_changed_tests(section, data or b"")]
        found[path] = Test(path, data, list(dict.fromkeys(names)))
    return [test for test in found.values() if test.names or test.data is None]


def _changed_tests(section: Section, data: bytes) -> Iterator[str]:
    added = set()
    for hunk in section.hunks:
        marks = enumerate(hunk.marks.replace("-", ""), hunk.new_index)
        added |= {at for at, mark in marks if mark == "+"}
    name, is_changed, is_decorated = "", False, False
    for at, line in enumerate(split_lines(data)):
        function = _FUNCTION.match(line)
        if function and (not function[1] or function[2].startswith(b"test")):
            # A decorator belongs to the function below it.
            name, is_changed = function[2].decode(), is_changed and is_decorated
            is_decorated = False
        elif re.match(rb"( {4})?@pytest|@|class ", line) and not is_decorated:
            name, is_changed, is_decorated = "", False, not line.startswith(b"class")
        is_changed |= at in added and bool(line.strip())
        if is_changed and name.startswith("test"):
            yield name


def add_test(releases: Releases, id: str, version: str, test: Test) -> tuple[list[str], Note]:
    """Adds the test as a `pytest` check, if it fails without the patch and passes with it.

    Returns the files written, and a note that tells the user what happened.
    """
    if test.data is None:
        return [], (
            f"the diff has only part of {test.path}, so that test is not a check\n"
            "With --repo, `new` has all of it. Or put it beside the manifest, as a `pytest` check."
        )
    with editing(releases.options.registries) as edit:
        manifest = ManifestText(edit.read().patches[id], edit)
        stem = os.path.basename(test.path).removesuffix(".py")
        name = manifest.unused_name(stem, ".py")
        edit.write(manifest.beside(name), test.data)
        others = manifest.patch.behaviour.get("checks", [])
        check = {"kind": "pytest", "source": name, "select": " or ".join(test.names)}
        # Try the new check alone, so that another check's failure is not mistaken for its own.
        manifest.set_checks([check])
        manifest.save()
        try:
            registry = edit.read()
            trial = trial_of(releases, registry, registry.patches[id], version)
            fault = _fault(trial)
        except PatchctlError as error:
            fault = f"it could not be run\n{error.message}"
        if fault:
            edit.undo()
            return [], Alert(f"{test.path} is not made a check: {fault}")
        manifest.set_checks([*others, check])
        manifest.save()
    return [manifest.beside(name)], (
        f"{test.path} fails without the patch and passes with it, so it is now a `pytest` check\n"
        "To do without it, delete that check from the manifest."
    )


def _fault(trial: Trial) -> str:
    if trial.proves:
        return ""
    if trial.untouched.result == "held":
        return "it also passes unpatched, so it proves nothing"
    lines = (trial.patched.detail or trial.untouched.detail).splitlines()[-LINES_TO_SHOW:]
    return "\n  ".join(["it does not pass with the patch; it may need upstream's fixtures", *lines])


def trial_of(releases: Releases, registry: Registry, patch: Patch, version: str) -> Trial:
    trials = Trials(releases, registry)
    trials.make([(patch, version)])
    return trials.results[patch.id, version]


def proves_nothing(patch: Patch, version: str, trial: Trial) -> list[Note]:
    """Returns a warning if the patch's checks also pass on the unpatched release."""
    if not patch.steps or trial.untouched.result != "held":
        return []
    return [
        Alert(
            f"warning: the checks of {patch.id} also pass on {patch.package} {version} unpatched, "
            "so they prove nothing\nAdd a check that fails without the patch."
        )
    ]
