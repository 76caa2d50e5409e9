"""What one installer's settings say about one package."""

from typing import NamedTuple

from patchctl.errors import UsageError
from patchctl.sources.locations import Location, Route
from patchctl.sources.settings.project import Settings, first


class Choice(NamedTuple):
    route: Route
    known: list[Location]
    """Every index in the settings, with its login. A lock file may name any of them."""
    unmodelled: list[str]
    """The settings that may change the answer in a way that patchctl does not follow."""
    cutoff: Settings = Settings("", {})
    """The table whose `exclude-newer` holds."""
    unknown: Location | None = Location("", "")
    """How the installer treats an index that only the lock names. None if it never asks one."""


def cutoff_for(package: str, overrides: list[Settings], tables: list[Settings]) -> Settings:
    """The table whose `exclude-newer` holds. Each of `overrides` maps packages to their own."""
    for table in overrides:
        if (own := table.about(package)) is not None:
            return Settings(table.path, {"exclude-newer": own})
    return first(tables, "exclude-newer")


def pinned(sources: list[Settings], key: str, indexes: dict[str, Location]) -> list[Location]:
    """The indexes that a package's own `sources` name under `key`."""
    places = []
    for source in sources:
        for name in source.texts(key):
            if name.lower() not in indexes:
                raise UsageError(f"{source.path}: no index has the name {name!r}")
            places.append(indexes[name.lower()])
    return places
