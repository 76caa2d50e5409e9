"""PDM's sources, from pyproject.toml and its configuration."""

from __future__ import annotations

import os
from fnmatch import fnmatch

from patchctl.sources.locations import Location, Route
from patchctl.sources.settings.project import Project, Settings, expanded
from patchctl.system.user_folders import tool_home


def route(project: Project, package: str, default: list[Location]) -> Route:
    """Returns PDM's route for the package, or [] if the project has no PDM sources."""
    tools = project.tool("pdm")
    if not tools and not project.paths("pdm.lock"):
        return []
    sources = _sources(project, tools)

    def naming(key: str) -> list[str]:
        return [
            name
            for name, source in sources.items()
            if any(fnmatch(package, pattern) for pattern in source.texts(key))
        ]

    general = list(sources) if "pypi" in sources else ["pypi", *sources]
    names = naming("include_packages") or [
        name for name in general if name not in naming("exclude_packages")
    ]
    groups = [[_place(name, sources[name])] if name in sources else default for name in names]
    if any(tool.table("resolution").values.get("respect-source-order") for tool in tools):
        return groups or [[]]
    return [[place for group in groups for place in group]] if sources else []


def _sources(project: Project, tools: list[Settings]) -> dict[str, Settings]:
    """Returns PDM's sources by name.

    PDM's configuration can add sources, and fills in the keys that pyproject.toml leaves out.
    """
    entries = [(each.text("name"), each) for tool in tools for each in tool.tables("source")]
    keys = ("url", "username", "password")
    variables = {key: value for key in keys if (value := os.environ.get(f"PDM_PYPI_{key.upper()}"))}
    entries.append(("pypi", Settings("PDM_PYPI_URL", variables)))
    home = os.environ.get("PDM_CONFIG_FILE") or f"{tool_home('pdm')}/config.toml"
    for file in [*project.files("pdm.toml"), project.read(home)]:
        table = file.table("pypi")
        names = [name for name, value in table.values.items() if isinstance(value, dict)]
        entries += [("pypi", table), *((name, table.table(name)) for name in names)]
    sources: dict[str, Settings] = {}
    for name, entry in entries:
        earlier = sources.get(name, entry)
        path = earlier.path if earlier.text("url") else entry.path
        sources[name] = Settings(path, entry.values | earlier.values)
    return {name: each for name, each in sources.items() if name != "pypi" or each.text("url")}


def _place(name: str, source: Settings) -> Location:
    url = source.text("url").replace("/${PROJECT_ROOT}", source.folder)
    place = source.location(expanded(url), is_flat=source.text("type") == "find_links")
    place = place.with_login(expanded(source.text("username")), expanded(source.text("password")))
    return place._replace(
        verify=str(source.values.get("verify_ssl")).lower() != "false",
        cert=source.text("ca_certs"),
        keyring_service=f"pdm-pypi-{name}",
    )
