"""Judges a patch that no ledger has, by what the last `apply` recorded of it."""

from collections.abc import Sequence

from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.subject import Subject
from patchctl.model import IN_PLACE
from patchctl.registry.coverage import Coverage
from patchctl.storage.last_apply import EnvMatch, LastState
from patchctl.target.distribution import Distribution
from patchctl.target.environment import Target


def by_last_apply(target: Target, known: LastState, found: Distribution | None) -> Outcome:
    """The state of a patch that the last `apply` saw, and that no ledger has."""
    if known.state == "not-needed":
        return _need_now(target, known, found)
    if found is None:
        return Outcome("missing", f"{known.package} is not installed any more")
    event = "reinstalled"
    if found.version != known.version:
        event = f"changed from {known.version}"
    return Outcome("pending", f"{known.package} was {event}, which removed the patch")


def _need_now(target: Target, known: LastState, found: Distribution | None) -> Outcome:
    """Judges again a patch that the last `apply` did not need."""
    needs = Coverage.stored(known.coverage)
    held = known.env_match is EnvMatch.YES
    if known.env_match is EnvMatch.NOT_YET:
        held = needs.when.variables_hold()
    if unmet := needs.when.unmet(target.version_of, held):
        return Outcome("not-needed", unmet)
    if (
        not found
        and is_optional_here(target, needs)
        and (other := provided_by_another(target, known.package, known.files))
    ):
        return other
    version = found.version if found else None
    has_conditions = needs.marker or needs.when.installed or needs.when.env
    if version == known.version and not has_conditions:
        return Outcome(known.state, known.detail)
    if judged := needs.judge(known.package, version, target.interpreter.marker_holds):
        return Outcome(*judged)
    return Outcome("pending", "not needed at the last `apply`, but now it is")


def is_optional_here(target: Target, needs: Coverage) -> bool:
    """Whether the patch is optional and its marker, if it has one, holds for this target."""
    marker = needs.marker
    return needs.optional and (not marker or target.interpreter.marker_holds(marker))


def provided_by_another(target: Target, package: str, files: Sequence[str]) -> Outcome | None:
    """Returns a `missing` outcome if another distribution provides the patch's files, or None.

    Such a distribution is probably a renamed fork, which has the same bug and would go unpatched.
    """
    if provider := target.provider_of(files):
        detail = f"{package} is not installed, but {provider[1]} provides {provider[0]}"
        hint = f'To patch that too, list it: package = ["{package}", "{provider[1]}"]'
        return Outcome("missing", detail, "package", hint=hint)
    return None


def is_fixed(known: LastState, found: Distribution | None) -> bool:
    if found is None or "fixed-in" not in known.coverage:
        return False
    return Coverage.stored(known.coverage).is_fixed(found.version)


def described(subject: Subject, known: LastState | None) -> Subject:
    """Adds what the last `apply` copied from the manifest."""
    if known is None:
        return subject
    summary = known.summary
    # A format 1 file has no `summary`. For a patch in place, its `detail` holds the summary.
    if not summary and known.state in IN_PLACE:
        summary = known.detail
    return subject._replace(summary=summary, upstream=known.upstream, fixes=known.fixes)
