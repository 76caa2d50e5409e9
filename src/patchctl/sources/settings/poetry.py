"""Poetry's sources, from pyproject.toml and poetry.lock, with the logins that it keeps."""

from __future__ import annotations

import os

from patchctl.errors import UsageError
from patchctl.sources.locations import Location, Route
from patchctl.sources.settings.project import Project, Settings, as_variable, direct
from patchctl.system.user_folders import tool_home


def route(project: Project, package: str, default: list[Location]) -> Route:
    """Returns Poetry's route for the package, or [] if Poetry's files name no source for it."""
    tools = project.tool("poetry")
    sources = [source for tool in tools for source in tool.tables("source")]

    def places(source: Settings) -> list[Location]:
        name = source.text("name") or source.text("reference")
        is_default = name.lower() == "pypi" and not source.text("url")
        return default if is_default else [_configured(project, source, name)]

    def named(name: str, path: str) -> list[Location]:
        for source in sources:
            if source.text("name").lower() == name.lower():
                return places(source)
        if name.lower() == "pypi":
            return default
        raise UsageError(f"{path}: no [[tool.poetry.source]] has the name {name!r}")

    own = []
    for dependency in (each for tool in tools for each in _dependencies(tool, package)):
        if name := dependency.text("source"):
            own += named(name, dependency.path)
        for text in filter(None, map(dependency.text, ("git", "url", "path"))):
            own += direct(package, text, dependency.path)
    for entry in [] if own else project.locked("poetry.lock", "package", package):
        source = entry.table("source")
        if source.text("type") == "legacy":
            own += places(source)
        elif source.values:
            own += direct(package, source.text("url"), source.path)
        else:
            own += default
    if own or not sources:
        return [own] if own else []

    def of_priority(*wanted: str) -> list[Location]:
        chosen = [each for each in sources if _priority(each) in wanted]
        return [place for source in chosen for place in places(source)]

    return [of_priority("default", "primary") or default, of_priority("secondary", "supplemental")]


def _priority(source: Settings) -> str:
    # Before Poetry 1.5, the priority was written as `secondary = true`.
    return source.text("priority") or ("secondary" if source.values.get("secondary") else "primary")


def _dependencies(tool: Settings, package: str) -> list[Settings]:
    groups = tool.table("group")
    tables = [tool.table("dependencies"), tool.table("dev-dependencies")]
    tables += (groups.table(name, "dependencies") for name in groups.values)
    return [each for table in tables for each in table.tables_for(package)]


def _configured(project: Project, source: Settings, name: str) -> Location:
    home = os.environ.get("POETRY_CONFIG_DIR") or tool_home("pypoetry")
    files = [*project.files("poetry.toml"), project.read(f"{home}/auth.toml")]

    def setting(group: str, key: str) -> str:
        values = [os.environ.get(as_variable(f"poetry {group} {name} {key}"))]
        values += (file.table(group, name).values.get(key) for file in files)
        return next((str(value) for value in values if value is not None), "")

    place = source.location(source.text("url"))
    place = place.with_login(setting("http-basic", "username"), setting("http-basic", "password"))
    cert = setting("certificates", "cert")
    return place._replace(
        verify=cert.lower() != "false",
        cert="" if cert.lower() in ("true", "false") else cert,
        keyring_service=f"poetry-repository-{name}",
        client_cert=setting("certificates", "client-cert"),
    )
