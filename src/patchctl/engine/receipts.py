"""Gathers the facts behind a successful `apply`, for the next run's shortcut."""

from __future__ import annotations

import os
from contextlib import suppress

from patchctl.engine.session import Session
from patchctl.model import Report
from patchctl.planning.selection import TargetPlan
from patchctl.planning.states import Results, expectations, statuses
from patchctl.registry.load import Registry
from patchctl.storage import names
from patchctl.storage.expected import read_expected
from patchctl.storage.receipt import Facts, listing_digest, receipt_homes, write_receipt
from patchctl.storage.sealed import Damaged
from patchctl.target.distribution import LEDGER
from patchctl.target.locate import Address

# These differ between the machine that builds an image and the one that runs it.
_KERNEL_MARKERS = ("platform_release", "platform_version", "platform.version")


def leave_receipts(session: Session, registry: Registry) -> None:
    markers = " ".join(patch.coverage.marker or "" for patch in registry.patches.values())
    if registry.notes or any(name in markers for name in _KERNEL_MARKERS):
        return
    read = Facts()
    read.files.update(registry.signatures)
    read.executable.update(registry.executable)
    if any(part.action.outside for patch in registry.patches.values() for part in patch.steps):
        read.variables["HOME"] = os.environ.get("HOME")
    read.folders.update({path: listing_digest(found) for path, found in registry.listings.items()})
    for plan in session.targets:
        # The work is done and committed. Without a receipt, the next run is only slower.
        with suppress(OSError, Damaged):
            _leave_receipt(plan, (registry.folders, read))


def _leave_receipt(plan: TargetPlan, registry: tuple[list[str], Facts]) -> None:
    target = plan.target
    expected = expectations(plan)
    is_remembered = all(read_expected(site) == known for site, known in expected.items())
    if not is_remembered or any(subject.is_orphan for subject in plan.subjects):
        return
    if any(os.path.lexists(f"{site}/{names.JOURNAL_COMMITTED}") for site in target.folders):
        return
    address = Address(target.interpreter.executable, target.site)
    for home in map(os.path.realpath, receipt_homes(address)):
        if expected.get(home) and os.access(home, os.W_OK):
            report = Report(statuses(plan, Results(is_written=True)), targets=[target.label])
            write_receipt(home, address, target.folders, _facts(plan, address), registry, report)
            return


def _facts(plan: TargetPlan, address: Address) -> Facts:
    target, interpreter = plan.target, plan.target.interpreter
    facts = Facts()
    # A folder that is not there now would be on the path once it is.
    possible = [] if target.site else [*interpreter.path, *interpreter.sites, interpreter.user_site]
    for folder in {
        *target.folders,
        *(path for path in possible if path and not os.path.exists(path)),
    }:
        facts.observe_folder(folder)
    if interpreter.user_site and not target.site:
        facts.variables["HOME"] = os.environ.get("HOME")
    facts.observe_file(f"{address.prefix}/pyvenv.cfg")
    packages = {subject.package for subject in plan.subjects}
    for site in target.sites:
        facts.observe_file(f"{site.path}/{names.EXPECTED}")
        for name in site.names:
            if name.endswith(".pth") or name in ("sitecustomize.py", "usercustomize.py"):
                facts.observe_file(f"{site.path}/{name}")
            if name.endswith(".pth"):
                for folder in _missing_folders(site.path, name):
                    facts.observe_folder(folder)
        for candidate in (each for name in packages for each in site.distributions.get(name, ())):
            facts.observe_folder(candidate.folder)
            for name in (LEDGER, "INSTALLER", "direct_url.json", "PKG-INFO"):
                facts.observe_file(f"{candidate.folder}/{name}")

    for distribution_plan in plan.plans.values():
        distribution, ledger = distribution_plan.distribution, distribution_plan.new_ledger
        for entry in ledger.entries.values():
            facts.files.update((distribution.locate(p), s) for p, s in entry.witnesses.items())
            copies = target.possible_shadows(distribution, [*entry.touched, *entry.witnesses])
            for copy in copies:
                facts.observe_file(copy)
        for path, file in ledger.files.items():
            if not file.is_folder:
                facts.files[distribution.locate(path)] = file.after
            if file.changes_execute_bit:
                facts.executable[distribution.locate(path)] = bool(file.after_mode & 0o100)
    return facts


def _missing_folders(site: str, pth_file: str) -> list[str]:
    """Those that a .pth file would put on the path, as when a volume is mounted later."""
    with open(f"{site}/{pth_file}", encoding="utf-8", errors="replace") as file:
        lines = [line.strip() for line in file if not line.startswith(("#", "import ", "import\t"))]
    return [path for line in lines if not os.path.exists(path := os.path.join(site, line))]
