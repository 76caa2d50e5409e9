"""Runs a patch script in a target, with a backup that undoes it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from patchctl.authoring.capture.backup import Backup, clear_leftovers
from patchctl.authoring.capture.listings import Listings, own_folders
from patchctl.engine.options import Options
from patchctl.engine.planning.request import Request
from patchctl.engine.session import run
from patchctl.errors import MachineError, PatchctlError, StateError, UsageError, machine_errors
from patchctl.files.fingerprint import digest_of
from patchctl.model import Alert, Note
from patchctl.sources.cache import cache_folder
from patchctl.storage.ledger import Ledger
from patchctl.system import ospath
from patchctl.system.filesystem import is_writable
from patchctl.system.layout import INSTALLED_FOLDERS, prefix_of
from patchctl.system.lock import Lock
from patchctl.system.processes import end_group, start_group, wait_for
from patchctl.system.signals import DeferredSignals
from patchctl.system.user_folders import state_folder
from patchctl.target.distribution import CONDA_META, Site
from patchctl.target.environment import Target

STANDARD_ERROR = 2
# Only these folders of the prefix are backed up, since the prefix may also hold a project, or
# conda's cache and its other environments.
_ENVIRONMENT_FOLDERS = (CONDA_META, *INSTALLED_FOLDERS)
_VENV = "pyvenv.cfg"


def package_sites(target: Target) -> list[Site]:
    """The target's site folders that installers write to. A checkout on the path is left out."""
    return [
        site
        for site in target.sites
        if site.path == target.home or any(name.endswith(".dist-info") for name in site.names)
    ]


def ledgers_in(site: Site) -> list[Ledger]:
    """The ledger of each distribution in `site` that has a RECORD."""
    found = (each for name in site.distributions for each in site.installed(name))
    return [Ledger.read(each) for each in found if each.has_record]


class Recording:
    """Runs a script in a target, and keeps the files and ledgers as they were before it ran."""

    def __init__(self, options: Options, target: Target) -> None:
        self.options = options
        self.target = target
        self.notes: list[Note] = []
        self.ledgers: dict[str, Ledger] = {}
        """The ledgers from before the script, by dist-info folder."""
        state = ospath.realpath(state_folder())
        folder = ospath.join(state, "recording", digest_of([os.fsencode(target.home)])[:16])
        skipped = map(ospath.realpath, [state, cache_folder(), *options.registry_folders])
        self.backup = Backup(folder, set(skipped))

    @contextmanager
    def backed_up(self) -> Iterator[None]:
        """Backs up the target, and restores every file if the `with` block raises.

        The target is not locked while the block runs.
        """
        options, backup = self.options, self.backup
        os.makedirs(backup.folder, 0o700, exist_ok=True)
        with ExitStack() as stack:
            try:
                # Do not wait for the lock. Its holder may be the `record` whose script started this
                # process, and then each would wait for the other.
                lock = Lock([backup.folder], exclusive=True, timeout=0, progress=options.progress)
                stack.enter_context(lock)
            except MachineError:
                raise MachineError(f"another `record` is at work in {self.target.name}") from None
            if rescued := clear_leftovers(backup.folder):
                note = "an earlier `record` was killed; the files that have changed since are kept"
                self.notes.append(Alert(f"{note} in {rescued}"))
            try:
                run(options, Request("look"), lambda _: self._take(), [self.target], exclusive=True)
            except BaseException:
                self._discard()
                raise
            try:
                with machine_errors():
                    yield
            except BaseException as error:
                self.put_back()
                self._discard()
                if isinstance(error, PatchctlError):
                    lines = [
                        "The installed files were put back.",
                        error.hint,
                        *map(str, self.notes),
                    ]
                    error.hint = "\n".join(filter(None, lines))
                raise
            self._discard()

    def _take(self) -> None:
        roots: set[str] = set()
        listed: set[str] = set()
        patched: set[str] = set()
        for site in package_sites(self.target):
            if not is_writable(site.path):
                continue
            listings = Listings(site)
            roots.add(site.path)
            if site.prefix and any(
                os.path.exists(f"{site.prefix}/{n}") for n in (_VENV, CONDA_META)
            ):
                roots.update(f"{site.prefix}/{name}" for name in _ENVIRONMENT_FOLDERS)
            roots.update(listings.conda)
            for ledger in ledgers_in(site):
                distribution, hashes = ledger.distribution, listings.hashes(ledger)
                self.ledgers[distribution.folder] = ledger
                listed.update(map(distribution.locate, hashes), listings.elsewhere(ledger))
                patched.update(map(distribution.locate, ledger.files))
                roots.update(map(distribution.locate, own_folders(distribution, hashes)))
        if not roots:
            raise MachineError(f"{self.target.home} is not writable")
        self.backup.take(roots | listed | patched, listed - patched, self.options.progress)

    def run(self, command: Sequence[str]) -> None:
        """Runs the script. Its output goes to stderr, so that stdout has only the report."""
        self.options.progress.handover(f"Running {command[0]}", 0, 0)
        try:
            process = start_group(command, stdout=STANDARD_ERROR, env=self._variables())
        except OSError as error:
            hint = "A script needs its path and its execute bit, or a shell: -- sh SCRIPT"
            raise UsageError(f"{command[0]} cannot be run: {error.strerror}", hint) from None
        try:
            code = wait_for(process)
        finally:
            # End the script's child processes, so none writes while files are read or put back.
            end_group(process)
        if code > 0:
            raise StateError(f"{command[0]} exited with {code}, so nothing was recorded")
        if code < 0:
            raise StateError(f"{command[0]} was ended by signal {-code}, so nothing was recorded")

    def _variables(self) -> dict[str, str]:
        """The script's environment variables.

        They make `python` run the target's interpreter, since no other environment is backed up.
        """
        python = self.target.interpreter.executable
        variables = dict(os.environ)
        for name, first in (("PATH", os.path.dirname(python)), ("PYTHONPATH", self.target.site)):
            if first:
                variables[name] = os.pathsep.join(filter(None, (first, variables.get(name))))
        if os.path.exists(ospath.join(prefix_of(python), _VENV)):
            variables["VIRTUAL_ENV"] = prefix_of(python)
        # Make installers copy files, so that the script cannot edit a cache through a link.
        copies = {"CONDA_ALWAYS_COPY": "true", "MAMBA_ALWAYS_COPY": "true", "UV_LINK_MODE": "copy"}
        # A guard would apply its own patches as the script starts Python.
        return variables | copies | {"PATCHCTL_GUARD": "off"}

    def put_back(self) -> None:
        lock = self.options.lock(filter(os.path.isdir, self.target.folders), exclusive=True)
        try:
            with machine_errors(), DeferredSignals(), lock:
                self.backup.put_back()
        except MachineError as error:
            raise MachineError(
                f"the script's changes could not all be undone: {error.message}",
                f"Reinstall what `patchctl scan` lists. The backup is in {self.backup.folder}",
            ) from error

    def _discard(self) -> None:
        with DeferredSignals():
            self.backup.discard(self.options.progress)
