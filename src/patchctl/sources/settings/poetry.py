"""Poetry's sources, from pyproject.toml, with the logins that it keeps."""

from __future__ import annotations

import os
import re
from collections import defaultdict

from patchctl.sources.locations import Location, host_of, public_index
from patchctl.sources.settings.choice import Choice, pinned
from patchctl.sources.settings.project import (
    Project,
    Settings,
    as_variable,
    first,
    gathered,
)
from patchctl.system.user_folders import tool_home

_UNMODELLED = ("solver.min-release-age", "plugins.pypi_mirror.url", "pypi_mirror.url")


def is_declared(project: Project) -> bool:
    """`[tool.poetry]` with no source may only configure the build backend."""
    return bool(gathered(project.tool("poetry"), "source"))


def sources(project: Project, package: str) -> list[Settings]:
    """The package's entries among the dependencies of every group."""
    tools = project.tool("poetry")
    groups = [table.table(name) for table in gathered(tools, "group") for name in table.values]
    tables = gathered(tools + groups, "dependencies") + gathered(tools, "dev-dependencies")
    return [each for table in tables for each in table.tables_for(package)]


def choose(project: Project, package: str) -> Choice:
    settings = Settings("Poetry's settings", {key: _setting(project, key) for key in _UNMODELLED})
    unmodelled = settings.among(_UNMODELLED)
    named: dict[str, Location] = {}
    ranks: dict[str, list[Location]] = defaultdict(list)
    for source in first(project.tool("poetry"), "source").tables("source"):
        named[source.text("name").lower()] = place = _place(project, source)
        ranks[source.text("priority") or "primary"].append(place)
        unmodelled += source.besides({"name", "url", "priority", "links", "indexed"})
    # Only Poetry 1 has other priorities, and their order changed between its releases.
    for priority in ranks.keys() - {"primary", "supplemental", "explicit"}:
        unmodelled.append(f"the priority {priority} in pyproject.toml")
    if not ranks["primary"] and "pypi" not in named:
        named["pypi"] = public_index()
        ranks["primary"].append(named["pypi"])
    route = [ranks["primary"], *([place] for place in ranks["supplemental"])]
    if places := pinned(sources(project, package), "source", named):
        route = [places]
    return Choice(route, list(named.values()), unmodelled, unknown=None)


def _setting(project: Project, dotted: str, name: str = "") -> str:
    """A value of Poetry's configuration. In `dotted`, {} stands for a source's name."""
    *groups, key = [each.format(name) for each in dotted.split(".")]
    home = os.environ.get("POETRY_CONFIG_DIR") or tool_home("pypoetry")
    files = project.files("poetry.toml")
    files += [project.read(f"{home}/auth.toml"), project.read(f"{home}/config.toml")]
    stored = first((file.table(*groups) for file in files), key).values.get(key, "")
    return os.environ.get(as_variable(f"poetry {dotted.format(name)}"), str(stored))


def _place(project: Project, source: Settings) -> Location:
    name, url = source.text("name"), source.text("url")
    if (name.lower(), url) == ("pypi", ""):
        return public_index()
    place = source.location(url, is_flat=url.endswith((".htm", ".html")))
    place = place._replace(
        uses_keyring=_setting(project, "keyring.enabled").lower() not in ("0", "false")
    )
    # The configuration may give the name to another server, and then the login is that server's.
    if host_of(_setting(project, "repositories.{}.url", name)) not in ("", host_of(url)):
        return place
    cert = _setting(project, "certificates.{}.cert", name)
    return place._replace(
        verify=cert.lower() != "false",
        cert=re.sub(r"(?i)^(true|false)$", "", cert),
        keyring_service=f"poetry-repository-{name}",
        client_cert=_setting(project, "certificates.{}.client-cert", name),
    ).with_login(
        _setting(project, "http-basic.{}.username", name),
        _setting(project, "http-basic.{}.password", name),
    )
