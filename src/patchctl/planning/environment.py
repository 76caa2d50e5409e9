"""Plans one target: which patches it needs, and what each distribution's stack is to be."""

from collections.abc import Iterator, Sequence, Set
from typing import Any, NamedTuple

from patchctl.fields import read_table
from patchctl.model import IN_PLACE
from patchctl.planning.condition import Outcome
from patchctl.planning.distribution import DistributionPlan
from patchctl.registry import coverage
from patchctl.registry.load import Registry
from patchctl.registry.patch import Part, Patch, active
from patchctl.storage.expected import Expectation, read_expected
from patchctl.storage.ledger import Entry, Ledger
from patchctl.storage.sealed import Damaged
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target


class Wish(NamedTuple):
    """What a command wants to be so."""

    registry: Registry | None
    """None stands for what the last `apply` established."""
    ids: Set[str] = frozenset()
    """The patches that it is about; empty for all."""
    orphans: str = "fail"
    reverts: bool = False

    def covers(self, id: str) -> bool:
        return not self.ids or id in self.ids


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
    is_orphan: bool = False


class TargetPlan:
    def __init__(self, target: Target, wish: Wish) -> None:
        self.target = target
        self.wish = wish
        self.expected = {folder: self._expected(folder) for folder in target.folders}
        self._ledgers = {each.folder: Ledger.read(each) for each in target.patched()}
        self._wanted: dict[str, list[Patch]] = {}
        self._dropped: set[tuple[str, str]] = set()
        subjects = self._from_registry(wish.registry) if wish.registry else self._from_state()
        self.subjects = sorted(subjects, key=lambda subject: subject.id)
        concerned = {each.distribution.folder for each in self.subjects if each.distribution}
        self.plans = {
            folder: DistributionPlan(ledger, self._stack(ledger))
            for folder, ledger in self._ledgers.items()
            if folder in concerned
        }

    def plan_of(self, subject: Subject) -> DistributionPlan | None:
        plan = self.plans.get(subject.distribution.folder) if subject.distribution else None
        return plan if plan and subject.id in plan.found else None

    def loss_of(self, subject: Subject) -> Outcome | None:
        """How a patch that is in no ledger was lost, if the last `apply` had it in place."""
        known = next(
            (each[subject.id] for each in self.expected.values() if subject.id in each), None
        )
        was_in_place = known and known.package == subject.package and known.state in IN_PLACE
        return self._recall(known, subject.distribution) if known and was_in_place else None

    def _expected(self, folder: str) -> dict[str, Expectation]:
        try:
            return read_expected(folder)
        except Damaged:
            is_replaced = self.wish.registry or (self.wish.reverts and not self.wish.ids)
            if not is_replaced:
                raise
            return {}

    def _applied(self) -> Iterator[tuple[Distribution, Entry]]:
        for ledger in list(self._ledgers.values()):
            for entry in ledger.entries.values():
                yield ledger.distribution, entry

    def _from_registry(self, registry: Registry) -> Iterator[Subject]:
        for distribution, entry in self._applied():
            patch = registry.patches.get(entry.id)
            is_known = patch is not None and patch.package == distribution.name
            if not is_known and self.wish.covers(entry.id):
                if self.wish.orphans == "revert":
                    self._dropped.add((distribution.folder, entry.id))
                yield Subject(
                    entry.id, distribution.name, distribution, entry.revision, is_orphan=True
                )

        for patch in registry.select(self.wish.ids):
            found = self.target.find(patch.package)
            verdict = self._judge(patch, found, registry)
            if found and verdict is None:
                self._ledgers.setdefault(found.folder, Ledger(found))
                self._wanted.setdefault(found.folder, []).append(patch)
            elif found and verdict and verdict.state == "not-needed":
                self._dropped.add((found.folder, patch.id))
            yield Subject(
                patch.id, patch.package, found, patch.revision, patch.summary, patch, verdict
            )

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
        expected = {
            id: expectation
            for in_folder in reversed(self.expected.values())
            for id, expectation in in_folder.items()
            if self.wish.covers(id)
        }
        for distribution, entry in self._applied():
            if not self.wish.covers(entry.id):
                continue
            if self.wish.reverts:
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
        values, _ = read_table(known.coverage, coverage.KEYS)
        judged = coverage.Coverage(known.coverage, values).judge(
            known.package, version, self.target.interpreter.marker_holds
        )
        return (
            Outcome(*judged)
            if judged
            else Outcome("pending", "not needed at the last `apply`, but now it is")
        )

    def _stack(self, ledger: Ledger) -> list[Patch | Entry]:
        """The registry's order. A patch that it lacks stays behind the one it followed."""
        folder = ledger.distribution.folder
        known = self.wish.registry.patches if self.wish.registry else {}
        places = {id: (place, 0) for place, id in enumerate(known)}
        place = (-1, 0)
        for id in ledger.entries:
            place = places.setdefault(id, (place[0], place[1] + 1))
        stack: dict[str, Patch | Entry] = {
            id: entry for id, entry in ledger.entries.items() if (folder, id) not in self._dropped
        }
        stack.update((patch.id, patch) for patch in self._wanted.get(folder, ()))
        return sorted(stack.values(), key=lambda item: places[item.id])
