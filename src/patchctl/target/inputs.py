"""The facts that a `Target` and its distributions are read from."""

from __future__ import annotations

import os
from collections.abc import Collection

from patchctl.files.facts import Fact, Facts
from patchctl.system import ospath
from patchctl.system.layout import USER_SITE_VARIABLE, prefix_of
from patchctl.target.distribution import LEDGER, Distribution
from patchctl.target.environment import Target
from patchctl.target.pth import named_folders


def target_facts(target: Target, packages: Collection[str]) -> list[Fact]:
    found = _environment_facts(target)
    for site in target.sites:
        for name in sorted(packages):
            for distribution in site.distributions.get(name, ()):
                found += _distribution_facts(distribution)
    return found


def _environment_facts(target: Target) -> list[Fact]:
    facts, interpreter = Facts("environment"), target.interpreter
    folders = set(target.folders)
    if not target.site:
        folders.update(interpreter.path)
        # Python adds a missing site folder to its path once it exists.
        possible = [*interpreter.sites, interpreter.user_site]
        folders.update(path for path in possible if path and not os.path.exists(path))
        if interpreter.user_site:
            facts.observe_variable(USER_SITE_VARIABLE)
    facts.observe_file(f"{prefix_of(interpreter.executable)}/pyvenv.cfg")
    for site in target.sites:
        for name in sorted(site.names):
            if name.endswith(".pth"):
                file = ospath.join(site.path, name)
                facts.observe_file(file)
                # A folder that the file names may be missing, as before a mount.
                folders.update(path for path in named_folders(file) if not os.path.exists(path))
    for folder in sorted(folders):
        facts.observe_folder(folder)
    return facts.all


def _distribution_facts(distribution: Distribution) -> list[Fact]:
    facts, folder = Facts("package"), distribution.folder
    facts.observe_file(f"{folder}/{LEDGER}")
    # The installer writes the rest together. RECORD comes first, since every install rewrites it.
    # It is not hashed, because it can be large, and the ledger has the patched files' hashes.
    facts.observe_type(f"{folder}/RECORD", batch=folder)
    facts.observe_folder(folder, batch=folder)
    for name in ("INSTALLER", "direct_url.json", "PKG-INFO"):
        facts.observe_file(f"{folder}/{name}", batch=folder)
    return facts.all
