"""Selects the patches that a request is about in one target, and each distribution's stack."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from patchctl.fields import read_table
from patchctl.model import IN_PLACE
from patchctl.planning.companions import replaced_wheels
from patchctl.planning.context import PlanContext
from patchctl.planning.drift import compare
from patchctl.planning.outcome import Outcome
from patchctl.planning.plan import Plan, plan
from patchctl.planning.request import Request
from patchctl.registry import coverage
from patchctl.registry.load import Registry
from patchctl.registry.patch import Part, Patch, active
from patchctl.storage.checksummed import Damaged
from patchctl.storage.last_apply import Expectation, read_last_apply
from patchctl.storage.ledger import Entry, Ledger
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target


class Subject(NamedTuple):
    """A patch that a command has something to say about."""

    id: str
    package: str
    distribution: Distribution | None
    revision: str
    summary: str = ""
    patch: Patch | None = None
    verdict: Outcome | None = None
    """Set where the state does not come from the distribution's plan."""
    loss: Outcome | None = None
    """How it was lost, if the last `apply` had it in place and no ledger has it."""
    is_orphan: bool = False
    registry: str = ""
    """The folder that it comes from, or last came from."""


class TargetPlan(NamedTuple):
    target: Target
    request: Request
    subjects: list[Subject]
    plans: Mapping[str, Plan]
    """By dist-info folder."""
    expected: Mapping[str, Mapping[str, Expectation]]
    """What the last `apply` established, by site folder and id."""

    def plan_of(self, subject: Subject) -> Plan | None:
        found = self.plans.get(subject.distribution.folder) if subject.distribution else None
        return found if found and subject.id in found.found else None


def plan_target(target: Target, request: Request, context: PlanContext) -> TargetPlan:
    selection = _Selection(target, request)
    concerned = {each.distribution.folder for each in selection.subjects if each.distribution}
    plans = {
        folder: plan(compare(ledger), selection.stack(ledger), request, context)
        for folder, ledger in selection.ledgers.items()
        if folder in concerned
    }
    return TargetPlan(target, request, selection.subjects, plans, selection.expected)


def applied_ids(target: Target) -> set[str]:
    """The patches that a ledger or the last `apply` knows of."""
    return {subject.id for subject in _Selection(target, Request("look")).subjects}


class _Selection:
    def __init__(self, target: Target, request: Request) -> None:
        self.target = target
        self.request = request
        self.expected = {folder: self._expected(folder) for folder in target.folders}
        self.ledgers = {each.folder: Ledger.read(each) for each in target.patched()}
        self._wanted: dict[str, list[Patch]] = {}
        self._dropped: set[tuple[str, str]] = set()
        # The folder that is first on the path has the last word.
        self._known = {
            id: known._replace(registry=os.path.normpath(os.path.join(site, known.registry)))
            if known.registry
            else known
            for site, in_site in reversed(self.expected.items())
            for id, known in in_site.items()
            if request.covers(id)
        }
        subjects = self._from_registry(request.registry) if request.registry else self._from_state()
        self.subjects = sorted(subjects, key=lambda subject: subject.id)

    def _expected(self, folder: str) -> dict[str, Expectation]:
        try:
            return read_last_apply(folder)
        except Damaged:
            reverts_all = self.request.action == "revert" and not self.request.ids
            if not self.request.registry and not reverts_all:
                raise
            return {}

    def _applied(self) -> Iterator[tuple[Distribution, Entry]]:
        for ledger in list(self.ledgers.values()):
            for entry in ledger.entries.values():
                yield ledger.distribution, entry

    def _from_registry(self, registry: Registry) -> Iterator[Subject]:
        yield from self._orphans(registry)
        for patch in registry.select(self.request.ids):
            found = self.target.find(patch.package)
            verdict = self._judge(patch, found, registry)
            if found and verdict is None:
                self.ledgers.setdefault(found.folder, Ledger(found))
                self._wanted.setdefault(found.folder, []).append(patch)
            elif found and verdict and verdict.state == "not-needed":
                self._dropped.add((found.folder, patch.id))
            known = self._known.get(patch.id)
            was_in_place = known and known.package == patch.package and known.state in IN_PLACE
            yield Subject(
                *(patch.id, patch.package, found, patch.revision, patch.summary, patch, verdict),
                loss=self._recall(known, found) if known and was_in_place else None,
                registry=os.path.realpath(registry.folder_of(patch)),
            )

    def _orphans(self, registry: Registry) -> Iterator[Subject]:
        """Patches that are applied, or were until a reinstall, and that the registry lacks."""
        lost = {id: known for id, known in self._known.items() if id not in registry.patches}
        for distribution, entry in self._applied():
            patch = registry.patches.get(entry.id)
            is_known = patch is not None and patch.package == distribution.name
            if not is_known and self.request.covers(entry.id):
                if self.request.orphans == "revert":
                    self._dropped.add((distribution.folder, entry.id))
                known = lost.pop(entry.id, None)
                yield Subject(
                    *(entry.id, distribution.name, distribution, entry.revision),
                    is_orphan=True,
                    registry=known.registry if known else "",
                )
        for known in lost.values():
            found = self.target.find(known.package)
            loss = self._recall(known, found)
            if known.state != "not-needed" and not self._is_fixed(known, found):
                yield Subject(
                    *(known.id, known.package, found, known.revision),
                    verdict=Outcome("orphaned", f"in no registry, and {loss.detail}"),
                    is_orphan=True,
                    registry=known.registry,
                )

    def _is_fixed(self, known: Expectation, found: Distribution | None) -> bool:
        if found is None or "fixed-in" not in known.coverage:
            return False
        return _coverage(known).is_fixed(found.version)

    def _judge(
        self, patch: Patch, found: Distribution | None, registry: Registry
    ) -> Outcome | None:
        """None if the patch is needed, and the distribution can take it."""
        version = found.version if found else None
        # With two dist-infos there is no telling which version the files are.
        if found and len(found.site.installed(found.name)) > 1:
            return Outcome("conflict", found.refusal(), "package")
        judged = registry.judge(patch, version, self.target.interpreter.marker_holds)
        if judged or not found:
            return Outcome(*judged, "package" if found is None else "versions") if judged else None
        if refusal := found.refusal():
            return Outcome("conflict", refusal, "package")
        if found.checkout and patch.steps and not patch.editable:
            detail = (
                f"it is an editable install, so this would change {found.checkout}\n"
                "to allow that, put `editable = true` in the manifest"
            )
            return Outcome("conflict", detail, "package")
        parts: Sequence[Part[Any]] = patch.steps or patch.checks
        if not active(parts, found.version):
            what = "step" if patch.steps else "check"
            return Outcome("uncovered", f"no {what}'s `versions` holds {found.version}", "versions")
        return None

    def _from_state(self) -> Iterator[Subject]:
        expected = dict(self._known)
        for distribution, entry in self._applied():
            if not self.request.covers(entry.id):
                continue
            if self.request.action == "revert":
                self._dropped.add((distribution.folder, entry.id))
            known = expected.pop(entry.id, None)
            verdict = None
            if known and known.state in IN_PLACE and known.revision != entry.revision:
                verdict = Outcome("outdated", "another revision than the last `apply` left")
            summary = known.detail if known else ""
            yield Subject(
                entry.id, distribution.name, distribution, entry.revision, summary, None, verdict
            )
        for known in expected.values():
            found = self.target.find(known.package)
            yield Subject(
                known.id, known.package, found, known.revision, verdict=self._recall(known, found)
            )
        if self.request.action != "revert":
            last_apply = [each for site in self.expected.values() for each in site.values()]
            for id, plain, outcome in replaced_wheels(self.target, last_apply):
                if self.request.covers(id):
                    yield Subject(id, plain.name, plain, "", verdict=outcome)

    def _recall(self, known: Expectation, found: Distribution | None) -> Outcome:
        """The state of a patch that the last `apply` saw, and that no ledger has."""
        version = found.version if found else None
        if known.state != "not-needed":
            if version is None:
                return Outcome("missing", f"{known.package} is not installed any more")
            event = "reinstalled" if version == known.version else f"changed from {known.version}"
            return Outcome("pending", f"{known.package} was {event}, which removed the patch")
        if version == known.version and "marker" not in known.coverage:
            return Outcome(known.state, known.detail)
        judged = _coverage(known).judge(
            known.package, version, self.target.interpreter.marker_holds
        )
        return (
            Outcome(*judged)
            if judged
            else Outcome("pending", "not needed at the last `apply`, but now it is")
        )

    def stack(self, ledger: Ledger) -> list[Patch | Entry]:
        """The registry's order. A patch that it lacks stays behind the one it followed."""
        folder = ledger.distribution.folder
        known = self.request.registry.patches if self.request.registry else {}
        places = {id: (place, 0) for place, id in enumerate(known)}
        place = (-1, 0)
        for id in ledger.entries:
            place = places.setdefault(id, (place[0], place[1] + 1))
        stack: dict[str, Patch | Entry] = {
            id: entry for id, entry in ledger.entries.items() if (folder, id) not in self._dropped
        }
        stack.update((patch.id, patch) for patch in self._wanted.get(folder, ()))
        return sorted(stack.values(), key=lambda item: places[item.id])


def _coverage(known: Expectation) -> coverage.Coverage:
    return coverage.Coverage(known.coverage, read_table(known.coverage, coverage.KEYS)[0])
