"""PDM's sources, from pyproject.toml and its configuration."""

from __future__ import annotations

import os
import re
from collections import ChainMap, defaultdict
from fnmatch import fnmatch

from patchctl.sources.locations import Location, public_index
from patchctl.sources.settings.choice import Choice, cutoff_for
from patchctl.sources.settings.project import (
    Project,
    Settings,
    expanded,
    first,
    gathered,
    is_false,
    variables,
)
from patchctl.system.user_folders import config_folders, tool_home
from patchctl.versions import canonical_name


def is_declared(project: Project) -> bool:
    """`[tool.pdm]` with no source may only configure the build backend."""
    return bool(gathered(project.tool("pdm"), "source") + project.files("pdm.toml"))


def choose(project: Project, package: str) -> Choice:
    home = os.environ.get("PDM_CONFIG_FILE") or f"{tool_home('pdm')}/config.toml"
    paths = [*project.paths("pdm.toml"), home, f"{config_folders()[0]}/pdm/config.toml"]
    files = list(map(project.read, paths))
    sources = _sources(project, gathered(files, "pypi"))
    places = {name: _place(name, source) for name, source in sources.items()}

    def matches(name: str, key: str) -> bool:
        return any(fnmatch(package, canonical_name(each)) for each in sources[name].texts(key))

    chosen = [places[name] for name in sources if matches(name, "include_packages")]
    if not chosen:
        chosen = [places[name] for name in sources if not matches(name, "exclude_packages")]
    route = [chosen]
    resolution = gathered(project.tool("pdm"), "resolution")
    if first(resolution, "respect-source-order").is_on("respect-source-order"):
        route = [[place] for place in chosen]

    overrides = gathered(resolution, "exclude-newer-override")
    table = cutoff_for(package, overrides, resolution + gathered(files, "strategy"))
    # To PDM, a date means its start in UTC.
    cutoff = re.sub(r"^(\d+-\d+-\d+)$", r"\1T00:00:00Z", str(table.values.get("exclude-newer", "")))
    known = list(places.values())
    return Choice(route, known, [], Settings(table.path, {"exclude-newer": cutoff}), None)


def _sources(project: Project, stored: list[Settings]) -> dict[str, Settings]:
    """PDM's sources by name. Its configuration adds some, and fills in the keys of the others."""
    declared = first(project.tool("pdm"), "source").tables("source")
    layers = defaultdict(list)
    for source in declared:
        layers[source.text("name")].append(source)
    names = list(layers)
    for table in stored:
        for name, value in table.values.items():
            if isinstance(value, dict):
                layers[name].append(table.table(name))
    default = variables(
        PDM_PYPI_URL="url",
        PDM_PYPI_USERNAME="username",
        PDM_PYPI_PASSWORD="password",
        PDM_PYPI_VERIFY_SSL="verify_ssl",
        PDM_IGNORE_STORED_INDEX="ignore_stored_index",
    )
    default += [*stored, Settings(public_index().named_by, {"url": public_index().url})]
    layers["pypi"] += default
    if not first(default, "ignore_stored_index").is_on("ignore_stored_index"):
        # The default source comes first, unless pyproject.toml gives it a place.
        names = [*({"pypi"} - set(names)), *layers]
    return {
        name: Settings(path, dict(ChainMap(*(each.values for each in layers[name]))))
        for name in names
        if (path := first(layers[name], "url").path)
    }


def _place(name: str, source: Settings) -> Location:
    url = source.text("url").replace("/${PROJECT_ROOT}", source.folder)
    place = source.location(expanded(url), is_flat=source.text("type") == "find_links")
    place = place.with_login(expanded(source.text("username")), expanded(source.text("password")))
    return place._replace(
        verify=not is_false(source.values.get("verify_ssl", True)),
        cert=source.text("ca_certs"),
        keyring_service=f"pdm-pypi-{name}",
    )
