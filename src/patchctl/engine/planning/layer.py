"""What a plan holds about one patch of the stack."""

from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, NamedTuple

from patchctl.engine.planning.context import PlanContext
from patchctl.engine.planning.outcome import Outcome
from patchctl.engine.planning.proof import Evidence
from patchctl.errors import CheckFailed, Conflict
from patchctl.files.tree import Disk, Edits, Tree
from patchctl.model import State
from patchctl.registry.patch import Part, Patch, active
from patchctl.registry.steps.base import Step
from patchctl.sources.download import Download

if TYPE_CHECKING:
    from patchctl.registry.checks.base import Check, Script

TOO_DEEP = "the source is nested too deeply to be read"


class Layer(NamedTuple):
    patch: Patch
    steps: list[Part[Step]]
    checks: "list[Part[Check]]"
    """`steps` and `checks` hold only the parts that apply to this release and distribution."""
    edits: Edits = {}
    replaced: Set[str] = frozenset()
    """The files that the patch overwrote without regard to their old contents."""
    looked_at: Set[str] = frozenset()
    inputs: Mapping[str, str | None] = {}
    """For a patch with downloads, the fingerprints of the other files that its steps read."""
    scripts: "Sequence[tuple[Part[Any], Script]]" = ()
    """The scripts to run once the files are written, each with its step or check."""
    notes: Sequence[str] = ()
    evidence: Evidence = Evidence()
    proof: str = ""
    """The name of the proof that the patch is `present`, from `proof.judge`."""
    doubt: Outcome | None = None
    """The conflict to report unless the patch's checks prove that it is `present`."""
    problem: Outcome | None = None

    @property
    def downloads(self) -> list[Download]:
        return [part.action.download for part in self.steps if part.action.download]

    @property
    def state(self) -> State:
        if self.steps and not self.edits:
            return "present"
        return "applied"

    @property
    def editing_steps(self) -> list[Part[Step]]:
        """The steps that edit part of a file, so that their new text could be there by chance."""
        return [part for part in self.steps if part.action.needs_proof]

    @property
    def is_for_one_release(self) -> bool:
        """Whether the patch's `versions`, or that of each of its diffs, names a single release."""
        if self.patch.coverage.versions.is_one_release:
            return True
        ranges = [part.versions for part in self.steps if part.kind == "diff"]
        return bool(ranges) and all(each and each.is_one_release for each in ranges)

    def is_for_only(self, version: str) -> bool:
        return self.is_for_one_release and self.patch.coverage.needs(version)


def new_layer(patch: Patch, version: str, disk: Disk) -> Layer:
    """Returns a layer with the patch's steps and checks for this version.

    If the patch names several packages, parts for another package's files are left out.
    """

    def is_own(part: Part[Any]) -> bool:
        is_shared = len(patch.packages) > 1 and part.path
        return not is_shared or disk.owner_among(part.path, patch.packages) in ("", disk.name)

    steps, checks = active(patch.steps, version), active(patch.checks, version)
    return Layer(patch, list(filter(is_own, steps)), list(filter(is_own, checks)))


def inspected(layer: Layer, tree: Tree, context: PlanContext) -> Layer:
    """Runs the checks that only read files, and collects the scripts that the other checks need.

    Returns the updated layer. Raises `NotFetched` if a script needs a download first.
    """
    tree.reads = {}
    failures = []
    scripts: list[tuple[Part[Any], Script]] = []
    parts: list[Part[Any]] = [*layer.checks, *layer.steps]
    for part in parts:
        try:
            if isinstance(part.action, Step):
                found = part.action.post_conditions(tree, layer.edits, context.parse)
            else:
                found = _scripts_of(part.action, tree, context)
            scripts += ((part, script) for script in found)
        except (CheckFailed, Conflict) as failure:
            failures.append((part, str(failure)))
        except RecursionError:
            failures.append((part, TOO_DEEP))
    return layer._replace(
        scripts=scripts,
        looked_at={*layer.looked_at, *tree.reads},
        problem=layer.problem or failed(layer, failures),
    )


def _scripts_of(check: "Check", tree: Tree, context: PlanContext) -> "list[Script]":
    script = check.inspect(tree, context.parse)
    if script is None:
        return []
    context.require(check.downloads)
    paths = map(context.downloaded, check.downloads)
    return [script._replace(arguments=(*script.arguments, *paths))]


def failed(layer: Layer, failures: Sequence[tuple[Part[Any], str]]) -> Outcome | None:
    """Returns the patch's outcome given these failed checks, or None if none failed."""
    if not failures:
        return None
    detail = "\n".join(f"{part}: {message}" for part, message in failures)
    if layer.doubt:
        detail = f"{layer.doubt.detail}\nbut its checks fail:\n{detail}"
        return layer.doubt._replace(detail=detail, partial=True)
    return Outcome("failed", detail, failures[0][0].key)
