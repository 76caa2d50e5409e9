"""An installed distribution, known by its metadata alone."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from shlex import join, quote
from typing import TYPE_CHECKING

from patchctl.files.fingerprint import DIRECTORY, holds
from patchctl.files.record import OFF_LIMITS, Record, as_in_record
from patchctl.system import ospath
from patchctl.system.layout import SCRIPTS, SCRIPTS_ON_DISK, SYSTEM_SITES, pythons_in, way_to_prefix
from patchctl.system.paths import PREFIX, is_bytecode, is_in_prefix, is_outside, is_within, parents
from patchctl.system.spelling import refusal_of_name
from patchctl.target.editable import checkout_files, import_root
from patchctl.versions import canonical_name, without_label

if TYPE_CHECKING:
    import importlib_metadata

LEDGER = "patchctl.json"
UNDO = "patchctl.undo"
CONDA_META = "conda-meta"
BOOKKEEPING = ("RECORD", UNDO, LEDGER)
_SYSTEM_INSTALLERS = {"debian", "dpkg", "apt", "rpm", "dnf", "apk", "pacman", "portage", "brew"}


class Site:
    """A folder on a target's path."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.up = way_to_prefix(path)
        self.prefix = ospath.normpath(f"{path}/{self.up}") if self.up else ""
        self.is_conda = bool(self.prefix) and os.path.isdir(f"{self.prefix}/{CONDA_META}")
        self.names = os.listdir(path)
        self.distributions: dict[str, list[Distribution]] = {}
        for name in sorted(self.names):
            if name.endswith((".dist-info", ".egg-info")):
                found = Distribution(self, name)
                self.distributions.setdefault(found.name, []).append(found)

    def __iter__(self) -> Iterator[Distribution]:
        """Yields a distribution for every dist-info and egg-info, even a broken one."""
        return (each for found in self.distributions.values() for each in found)

    def only_wheel(self) -> Distribution:
        """The one wheel that was unpacked here. A wheel may also ship an egg-info by mistake."""
        return next(each for each in self if each.dist_info.endswith(".dist-info"))

    def installed(self, name: str) -> list[Distribution]:
        """Returns the distributions of that name, skipping leftover folders with no metadata.

        More than one result means that the install is broken.
        """
        real = [each for each in self.distributions.get(name, ()) if each.has_metadata]
        return [each for each in real if each.dist_info.endswith(".dist-info")] or real

    @cached_property
    def owners(self) -> dict[str, set[str]]:
        """Maps each installed file and folder to the dist-infos that list it or a file in it."""
        owners: dict[str, set[str]] = {}
        for distribution in self:
            try:
                files = distribution.record.hashes()
            except OSError:
                continue
            folders = {os.path.dirname(path) for path in files}
            for path in folders.union(files, *map(parents, folders)):
                owners.setdefault(path, set()).add(distribution.dist_info)
        return owners


class Distribution:
    def __init__(self, site: Site, dist_info: str) -> None:
        self.site = site
        self.dist_info = dist_info
        self.folder = f"{site.path}/{dist_info}"
        stem = dist_info.rpartition(".")[0]
        # Old installers left dashes in the name, so the version starts at a dash and a digit.
        found = re.fullmatch(r"(.+?)-(\d.*)", stem) or re.fullmatch(
            r"([^-]*)-?(.*)", stem, re.DOTALL
        )
        assert found
        self.name = canonical_name(found[1])
        self._version_in_name = found[2]

    @cached_property
    def version(self) -> str:
        """The version in the folder's name, as pip and uv read it, or else the one in METADATA.

        The name is trusted only for a dist-info, and only if its version has no `-` or `_`.
        """
        is_plain = (
            re.fullmatch(r"\d[\w.!+]*", self._version_in_name) and "_" not in self._version_in_name
        )
        if is_plain and self.dist_info.endswith(".dist-info"):
            return self._version_in_name
        try:
            return self.metadata.version or self._version_in_name
        except (OSError, ValueError, KeyError):
            return self._version_in_name

    @property
    def release(self) -> str:
        """The version without the label that `patchctl wheel` adds."""
        return without_label(self.version)

    @cached_property
    def metadata(self) -> importlib_metadata.Distribution:
        # This import would slow a first `apply` by a quarter, so the usual path does without it.
        import importlib_metadata

        return importlib_metadata.Distribution.at(self.folder)

    @property
    def has_metadata(self) -> bool:
        return self.dist_info.endswith(".egg-info") or os.path.exists(f"{self.folder}/METADATA")

    @property
    def has_record(self) -> bool:
        return os.path.isfile(f"{self.folder}/RECORD")

    @property
    def bookkeeping(self) -> list[str]:
        """The paths of RECORD, the undo file and the ledger, which no patch may change."""
        return [f"{self.dist_info}/{name}" for name in BOOKKEEPING]

    @cached_property
    def record(self) -> Record:
        with open(f"{self.folder}/RECORD", "rb") as file:
            return Record.parse(file.read(), self.site.up, self.site.prefix)

    @cached_property
    def checkout(self) -> str | None:
        """For an editable install, the folder that its packages are imported from."""
        direct_url = self.read("direct_url.json")
        if "editable" not in direct_url:
            return None
        return import_root(direct_url, self.site.path, self.record)

    @property
    def is_from_source_tree(self) -> bool:
        """Whether direct_url.json names a folder or a repository."""
        return bool(re.search(r'"(dir|vcs)_info"\s*:', self.read("direct_url.json")))

    def files(self, record: Record) -> dict[str, str]:
        """Maps each file that can be patched to its hash in `record`, or "" if it has none."""
        if self.checkout is None:
            return record.hashes(with_prefix=True)
        metadata = {p: h for p, h in record.hashes().items() if is_within(p, self.dist_info)}
        return dict.fromkeys(checkout_files(self.checkout), "") | metadata

    def is_in_site(self, path: str) -> bool:
        """Whether `path` belongs in RECORD.

        An uninstaller deletes what RECORD lists, so files in a checkout or outside the site folder
        are left out.
        """
        in_checkout = self.checkout and not (is_within(path, self.dist_info) or is_in_prefix(path))
        return not in_checkout and not is_outside(path)

    def locate(self, path: str) -> str:
        if self.site.prefix and is_in_prefix(path):
            if path == PREFIX:
                return self.site.prefix
            return self.site.prefix + as_in_record(path, "/")
        if self.is_in_site(path):
            return ospath.join(self.site.path, path)
        return ospath.join(self.checkout or "/", path)

    def reinstall_command(self) -> str:
        """Uses the installer that installed it, since a uv environment may have no pip."""
        requirement = quote(f"{self.name}=={self.release}")
        installer = self.installer
        if installer == "conda":
            prefix = quote(self.site.prefix)
            return f"conda install --prefix {prefix} --force-reinstall {requirement}"
        tree, python = [], []
        pythons = filter(os.path.isfile, pythons_in(self.site.prefix))
        if not self.site.prefix:
            tree = ["--upgrade", "--target", self.site.path]
        elif found := next(pythons, ""):
            python = [f"--python={found}"]
        if installer == "uv":
            # Bypass uv's cache. Installed files may be links into it, so it may have the edit too.
            words = ["uv", "pip", "install", *python, "--no-cache", *tree]
        else:
            # pip takes `--python` only before its command.
            words = ["pip", *python, "install", *tree]
        return f"{join(words)} --force-reinstall --no-deps {requirement}"

    def refusal(self) -> str:
        """Why this distribution cannot be patched at all, or ""."""
        installer = self.installer
        if installer in _SYSTEM_INSTALLERS or (
            not installer and self.site.path.startswith(SYSTEM_SITES)
        ):
            return (
                "the operating system's package manager owns it, and would undo a patch unnoticed\n"
                "install the package with pip or uv, in a virtual environment"
            )
        if not self.has_record:
            return (
                f"{self.folder} has no RECORD, so its files are not known\n"
                "unless the operating system's package manager owns it, reinstall it with pip"
            )
        twins = [each.dist_info for each in self.site.installed(self.name)]
        if len(twins) > 1:
            return (
                f"it is installed more than once in {self.site.path}: {', '.join(twins)}\n"
                "uninstall it until none is left, then install it again"
            )
        return ""

    def other_owner(self, path: str) -> str:
        """The distribution, if not this one, that an existing file or folder belongs to."""
        if not self.is_in_site(path) or not os.path.lexists(self.locate(path)) or path in self._own:
            return ""
        owners = self.site.owners.get(path, set())
        if self.dist_info in owners:
            return ""
        return min(owners, default="").removesuffix(".dist-info")

    def refusal_to_touch(self, path: str) -> str:
        if refusal := refusal_of_name(path):
            return refusal
        top, _, name = path.partition("/")
        if top == PREFIX:
            return self._refusal_in_prefix(path, name)
        # Compare in lower case, since a patched wheel may be installed on a file system that
        # ignores case.
        if top == self.dist_info and name.lower() in ("", *map(str.lower, BOOKKEEPING)):
            return f"{path} is kept by patchctl itself"
        is_other_metadata = top != self.dist_info and top.lower().endswith(
            (".dist-info", ".egg-info")
        )
        if is_other_metadata or top.lower().startswith(".patchctl") or is_bytecode(path.lower()):
            return f"{path} is not one of {self.name}'s files"
        if owner := self.other_owner(path):
            return f"{path} belongs to {owner}, not to {self.name}"
        return ""

    def _refusal_in_prefix(self, path: str, name: str) -> str:
        """Returns why a path under `{prefix}` must not be changed, or "".

        All distributions share those folders, so an existing file must be in this one's RECORD.
        """
        if not self.site.prefix:
            return f"{self.site.path} is not part of an environment, so it has no {PREFIX}"
        full, folder = self.locate(path), name.partition("/")[0]
        if folder != SCRIPTS and ospath.is_same(folder, SCRIPTS_ON_DISK):
            return f"write {PREFIX}/{SCRIPTS} for {SCRIPTS_ON_DISK}, as on every system"
        is_free = not os.path.lexists(full) or holds(full, DIRECTORY)
        is_allowed = folder and folder.lower() not in OFF_LIMITS and not is_bytecode(path)
        if is_allowed and (is_free or path in self._own):
            return ""
        return f"{full} is not one of {self.name}'s files"

    def owner_among(self, path: str, names: Collection[str]) -> str:
        """Returns which of the distributions in `names` owns `path`, or "" if that is unclear.

        The path may have extra leading folders, such as `src/`.
        """
        parts = path.split("/")
        for ending in ("/".join(parts[start:]) for start in range(len(parts))):
            for place in (ending, *parents(ending)):
                owners = {
                    Distribution(self.site, each).name for each in self.site.owners.get(place, ())
                }
                if len(listed := owners.intersection(names)) == 1:
                    return listed.pop()
                if listed:
                    return ""
        return ""

    @property
    def installer(self) -> str:
        return self.read("INSTALLER").strip().lower()

    @cached_property
    def _own(self) -> set[str]:
        return {path for path, _, _ in self.record.rows}

    def read(self, name: str) -> str:
        try:
            with open(f"{self.folder}/{name}", encoding="utf-8", errors="replace") as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return ""
