"""Selects the patches that a request is about in one target, and each distribution's stack."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from patchctl.engine.planning.context import PlanContext
from patchctl.engine.planning.drift import compare
from patchctl.engine.planning.last_apply import (
    by_last_apply,
    described,
    is_fixed,
    is_optional_here,
    provided_by_another,
)
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.plan import Plan, plan
from patchctl.engine.planning.request import Request
from patchctl.engine.planning.requires import with_required, with_unmet_requires
from patchctl.engine.planning.subject import Subject
from patchctl.model import IN_PLACE
from patchctl.registry.coverage import Coverage
from patchctl.registry.load import Registry
from patchctl.registry.patch import Patch, active
from patchctl.storage.checksummed import Damaged
from patchctl.storage.last_apply import EnvMatch, LastApply, LastState, read_last_apply
from patchctl.storage.ledger import Entry, Ledger
from patchctl.system import ospath
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target


class TargetPlan(NamedTuple):
    target: Target
    request: Request
    context: PlanContext
    subjects: list[Subject]
    plans: Mapping[str, Plan]
    """Each distribution's plan, keyed by its dist-info folder."""
    last_apply: Mapping[str, LastApply]
    """Each patch's state after the last `apply`, by site folder."""

    def plan_of(self, subject: Subject) -> Plan | None:
        """The plan of the subject's distribution, if the patch is applied there or is to be."""
        if subject.distribution is None:
            return None
        plan = self.plans.get(subject.distribution.folder)
        if plan and subject.id in plan.found:
            return plan
        return None


def plan_target(target: Target, request: Request, context: PlanContext) -> TargetPlan:
    selection = _Selection(target, request)
    concerned = {each.distribution.folder for each in selection.subjects if each.distribution}
    plans = {
        folder: plan(compare(ledger), selection.stack(ledger), request, context)
        for folder, ledger in selection.ledgers.items()
        if folder in concerned
    }
    return TargetPlan(
        target, selection.request, context, selection.subjects, plans, selection.last_apply
    )


def applied_ids(target: Target) -> set[str]:
    """The patches that a ledger or the last `apply` knows of."""
    return {subject.id for subject in _Selection(target, Request("look")).subjects}


class _Selection:
    def __init__(self, target: Target, request: Request) -> None:
        self.target = target
        self.last_apply = {folder: _read_last_apply(folder, request) for folder in target.folders}
        self.ledgers = {each.folder: Ledger.read(each) for each in target.patched()}
        self.request = request = with_required(
            request, self.ledgers.values(), self.last_apply.values()
        )
        self._wanted: dict[str, list[Patch]] = {}
        self._dropped: set[tuple[str, str]] = set()
        # Iterate in reverse, so that the site folder that is first on the path wins.
        self._known = {
            key: known._replace(
                registry=known.registry and ospath.normpath(ospath.join(site, known.registry))
            )
            for site, in_site in reversed(self.last_apply.items())
            for key, known in in_site.items()
            if request.covers(known.id)
        }
        if request.registry:
            listed = list(self._from_registry(request.registry))
        else:
            listed = list(self._from_state())
        stacks = {each.distribution: self.stack(each) for each in self.ledgers.values()}
        listed = with_unmet_requires(listed, stacks, {id for _, id in self._dropped})
        self.subjects = sorted(listed, key=lambda each: (each.id, each.package))

    def _applied(self) -> Iterator[tuple[Distribution, Entry]]:
        for ledger in list(self.ledgers.values()):
            for entry in ledger.entries.values():
                yield ledger.distribution, entry

    def _from_registry(self, registry: Registry) -> Iterator[Subject]:
        orphans = list(self._orphans(registry))
        yield from orphans
        unknown = {each.id for each in orphans} - registry.patches.keys()
        for listed in registry.select(self.request.ids - unknown):
            if not self.request.covers(listed.id):
                continue
            # If none of a patch's packages is installed, the first stands for them in the report.
            for package in list(filter(self.target.find, listed.packages)) or listed.packages[:1]:
                if package == listed.package:
                    yield self._subject(listed, registry)
                else:
                    yield self._subject(listed.replace(package=package), registry)

    def _subject(self, patch: Patch, registry: Registry) -> Subject:
        found = self.target.find(patch.package)
        known = self._known.get((patch.id, patch.package))
        match = self._env_match(patch, found, known)
        decided = self._unmet(patch, match) or self._judge(patch, found, registry)
        if found and decided is None:
            ledger = self.ledgers.setdefault(found.folder, Ledger(found))
            entry = ledger.entries.get(patch.id)
            if entry and entry.revision == patch.exact_revision:
                patch = patch.replace(revision=entry.revision)
            self._wanted.setdefault(found.folder, []).append(patch)
        elif found and decided and decided.state == "not-needed":
            self._dropped.add((found.folder, patch.id))
        if_lost = None
        if known and known.state in IN_PLACE:
            if_lost = by_last_apply(self.target, known, found)
        return Subject(
            *(patch.id, patch.package, found, patch.revision, patch.summary, patch, decided),
            if_lost=if_lost,
            registry=ospath.realpath(registry.folder_of(patch)),
            upstream=patch.upstream,
            fixes=patch.fixes,
            env_match=match,
        )

    def _unmet(self, patch: Patch, match: EnvMatch) -> Outcome | None:
        """Returns `not-needed` if the patch's `when` does not hold."""
        if patch.id in self.request.prechecked:
            return None
        if why := patch.coverage.when.unmet(self.target.version_of, match is EnvMatch.YES):
            return Outcome("not-needed", why)
        return None

    def _env_match(
        self, patch: Patch, found: Distribution | None, known: LastState | None
    ) -> EnvMatch:
        when = patch.coverage.when
        if self.request.action == "apply" and self.request.variables == "current":
            return EnvMatch(when.variables_hold())
        # Reuse the last `apply`'s result only if the patch still has the same `when.env`.
        if (
            known
            and known.env_match is not EnvMatch.NOT_YET
            and Coverage.stored(known.coverage).when.env == when.env
        ):
            return known.env_match
        # If the ledger has the patch but no `apply` here put it there, it came in a patched wheel,
        # and `when.env` held when that was built.
        was_applied_here = known and known.state in IN_PLACE
        ledger = self.ledgers.get(found.folder) if found else None
        is_from_wheel = ledger and patch.id in ledger.entries and not was_applied_here
        if is_from_wheel or when.variables_hold():
            return EnvMatch.YES
        return EnvMatch.NOT_YET

    def _orphans(self, registry: Registry) -> Iterator[Subject]:
        """Patches that are applied, or were until a reinstall, and that the registry lacks."""
        lost = {
            key: known for key, known in self._known.items() if known.id not in registry.patches
        }
        for distribution, entry in self._applied():
            patch = registry.patches.get(entry.id)
            is_known = patch is not None and distribution.name in patch.packages
            if not is_known and self.request.covers(entry.id):
                if self.request.orphans == "revert":
                    self._dropped.add((distribution.folder, entry.id))
                known = lost.pop((entry.id, distribution.name), None)
                yield Subject(
                    *(entry.id, distribution.name, distribution, entry.revision),
                    is_orphan=True,
                    registry=known.registry if known else "",
                )
        for known in lost.values():
            found = self.target.find(known.package)
            loss = by_last_apply(self.target, known, found)
            if known.state != "not-needed" and not is_fixed(known, found):
                yield Subject(
                    *(known.id, known.package, found, known.revision),
                    decided=Outcome("orphaned", f"in no registry, and {loss.detail}"),
                    is_orphan=True,
                    registry=known.registry,
                )

    def _judge(
        self, patch: Patch, found: Distribution | None, registry: Registry
    ) -> Outcome | None:
        """Returns why the patch is not to be applied, or None if it is needed and allowed."""
        if found is None:
            return self._judge_absent(patch, registry)
        # With two dist-infos for one package, it is not known which version is installed.
        if len(found.site.installed(found.name)) > 1:
            return Outcome("conflict", found.refusal(), "package")
        if judged := registry.judge(patch, found.version, self.target.interpreter.marker_holds):
            return Outcome(*judged, "versions")
        return _refusal(patch, found)

    def _judge_absent(self, patch: Patch, registry: Registry) -> Outcome:
        judged = registry.judge(patch, None, self.target.interpreter.marker_holds)
        assert judged
        if is_optional_here(self.target, patch.coverage) and (
            other := provided_by_another(self.target, patch.package, patch.named_files())
        ):
            return other
        return Outcome(*judged, "package")

    def _from_state(self) -> Iterator[Subject]:
        unapplied = dict(self._known)
        for distribution, entry in self._applied():
            if not self.request.covers(entry.id):
                continue
            if self.request.action == "revert":
                self._dropped.add((distribution.folder, entry.id))
            known = unapplied.pop((entry.id, distribution.name), None)
            decided = None
            if known and known.state in IN_PLACE and known.revision != entry.revision:
                decided = Outcome("outdated", "another revision than the last `apply` left")
            subject = Subject(
                entry.id, distribution.name, distribution, entry.revision, decided=decided
            )
            yield described(subject, known)
        for known in unapplied.values():
            found = self.target.find(known.package)
            decided = by_last_apply(self.target, known, found)
            yield described(
                Subject(known.id, known.package, found, known.revision, decided=decided), known
            )
        if self.request.action != "revert":
            from patchctl.engine.planning.companions import replaced_wheels

            states = [each for site in self.last_apply.values() for each in site.values()]
            for id, plain, outcome in replaced_wheels(self.target, states):
                if self.request.covers(id):
                    yield Subject(id, plain.name, plain, "", decided=outcome)

    def stack(self, ledger: Ledger) -> list[Patch | Entry]:
        """Returns the patches that the distribution is to have, in the registry's order.

        An applied patch that the registry lacks stays after the patch that it follows in the
        ledger.
        """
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


def _refusal(patch: Patch, found: Distribution) -> Outcome | None:
    """Returns why a patch that this release needs cannot be applied to it, or None."""
    if refusal := found.refusal():
        return Outcome("conflict", refusal, "package")
    if found.checkout and patch.steps and not patch.editable:
        detail = (
            f"it is an editable install, so this would change {found.checkout}\n"
            "to allow that, put `editable = true` in the manifest"
        )
        return Outcome("conflict", detail, "package")
    if patch.steps and not active(patch.steps, found.version):
        return Outcome("uncovered", f"no step's `versions` holds {found.version}", "versions")
    if not patch.steps and not active(patch.checks, found.version):
        return Outcome("uncovered", f"no check's `versions` holds {found.version}", "versions")
    return None


def _read_last_apply(folder: str, request: Request) -> LastApply:
    try:
        return read_last_apply(folder)
    except Damaged:
        reverts_all = request.action == "revert" and not request.ids
        if not request.registry and not reverts_all:
            raise
        return {}
