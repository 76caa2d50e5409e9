"""Works out the names by which a package that has patches is imported."""

from __future__ import annotations

from collections.abc import Collection

from patchctl.pysource.imports import is_module_name, module_of
from patchctl.system.paths import is_within
from patchctl.target.distribution import Distribution


def guarded_modules(package: str, found: Distribution | None, named: Collection[str]) -> set[str]:
    """The package's outermost modules. Their parents are namespaces, which may be shared.

    `named` has the files that its patches change or add.
    """
    if found and found.has_record:
        files = found.files(found.record)
        return _outermost(files) or _data_folders(files)
    # Go by the patches. A renamed fork may provide their files, or a notebook may install them.
    return {package.replace("-", "_"), *(module_of(p.removeprefix("src/")) for p in named)} - {""}


def holding(modules: Collection[str], paths: Collection[str]) -> set[str]:
    """Those of the modules that are, or hold, one of the files."""
    return {
        module
        for module in modules
        for path in paths
        if module_of(path) == module or is_within(path, module.replace(".", "/"))
    }


def _outermost(files: Collection[str]) -> set[str]:
    modules = set(filter(None, map(module_of, files)))
    return {
        module
        for module in modules
        if modules.isdisjoint(module.rsplit(".", n)[0] for n in range(1, module.count(".") + 1))
    }


def _data_folders(files: Collection[str]) -> set[str]:
    """A distribution with only data files is imported by its top folders, as namespaces."""
    return set(filter(is_module_name, (path.partition("/")[0] for path in files if "/" in path)))
