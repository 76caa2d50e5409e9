"""Patch installed Python packages: versioned, atomic, verified and reversible.

Each name is imported on first use, so that a cached `check` loads only what it needs.
"""

from patchctl.version import VERSION as __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from patchctl.errors import (
        MachineError,
        PatchctlError,
        Problem,
        RegistryError,
        StateError,
        UsageError,
    )
    from patchctl.findings import BundledPatch, Difference, Finding
    from patchctl.model import PatchStatus, Report
    from patchctl.operations.add import add
    from patchctl.operations.apply import apply
    from patchctl.operations.check import check
    from patchctl.operations.diff import diff
    from patchctl.operations.edit import edit
    from patchctl.operations.env import env
    from patchctl.operations.fetch import fetch
    from patchctl.operations.init import init
    from patchctl.operations.lint import lint
    from patchctl.operations.new import new
    from patchctl.operations.record import record
    from patchctl.operations.refresh import refresh
    from patchctl.operations.retire import retire
    from patchctl.operations.revert import revert
    from patchctl.operations.scan import scan
    from patchctl.operations.status import status
    from patchctl.operations.survey import survey
    from patchctl.operations.vex import vex
    from patchctl.operations.wheel import wheel

__all__ = [
    "BundledPatch",
    "Difference",
    "Finding",
    "MachineError",
    "PatchStatus",
    "PatchctlError",
    "Problem",
    "RegistryError",
    "Report",
    "StateError",
    "UsageError",
    "__version__",
    "add",
    "apply",
    "check",
    "diff",
    "edit",
    "env",
    "fetch",
    "init",
    "lint",
    "new",
    "record",
    "refresh",
    "retire",
    "revert",
    "scan",
    "status",
    "survey",
    "vex",
    "wheel",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'patchctl' has no attribute {name!r}")
        module = f"operations.{name}" if name.islower() else "errors"
        if name in ("BundledPatch", "Difference", "Finding"):
            module = "findings"
        elif name in ("PatchStatus", "Report"):
            module = "model"
        return getattr(__import__(f"patchctl.{module}", fromlist=[name]), name)

    def __dir__():
        return __all__
