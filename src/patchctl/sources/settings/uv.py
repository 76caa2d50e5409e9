"""uv's indexes, from its variables, uv.toml and pyproject.toml."""

from __future__ import annotations

import os
import re

from patchctl.errors import UsageError
from patchctl.sources.locations import Location, public_index
from patchctl.sources.settings.choice import Choice, cutoff_for, pinned
from patchctl.sources.settings.project import (
    Project,
    Settings,
    as_variable,
    first,
    gathered,
    variables,
)
from patchctl.sources.settings.requirements import Requirements
from patchctl.system import ospath
from patchctl.system.user_folders import uv_folders

_DECIDING = ("index", "index-url", "extra-index-url", "find-links", "no-index", "exclude-newer")
_INDEX_KEYS = {
    *("name", "url", "default", "explicit", "format", "authenticate", "ignore-error-codes"),
    *("publish-url", "cache-control"),
}
_UNMODELLED = (
    *("no-sources", "no-sources-package", "offline", "UV_NO_SOURCES", "UV_NO_SOURCES_PACKAGE"),
    *("UV_OFFLINE", "UV_NO_CONFIG", "UV_PROJECT", "UV_WORKING_DIR"),
)
# The packages that `torch-backend` sends to an index of its own.
_TORCH = re.compile(r"torch|triton|xformers|fbgemm")


def is_declared(project: Project) -> bool:
    """Whether the project's own files give uv an index or a cutoff."""
    return _decides(_own_file(project) + project.tool("uv"))


def is_configured(project: Project) -> bool:
    """Whether uv has an index or a cutoff from anywhere."""
    return _decides(_variables() + _files(project))


def _decides(tables: list[Settings]) -> bool:
    return any(table.among(_DECIDING) for table in tables + gathered(tables, "pip"))


def sources(project: Project, package: str) -> list[Settings]:
    """The package's entries in the nearest `[tool.uv.sources]` that has it."""
    found = (table.tables_for(package) for table in gathered(project.tool("uv"), "sources"))
    return next(filter(None, found), [])


def choose(project: Project, package: str) -> Choice:
    """With a lock, the answer is that of `uv lock`. With none, it is that of `uv pip install`."""
    environment, files, own = _variables(), _files(project), sources(project, package)
    locks = project.files("uv.lock")[:1]
    lines: list[Settings] = []
    unmodelled: list[str] = []
    if not locks:
        files = gathered(files, "pip") + files
        constraints = os.environ.get("UV_CONSTRAINT", "")
        lines, unmodelled = Requirements(project).options(package, constraints)
        for source in own:
            unmodelled += source.among(("marker", "extra", "group"))
    tables = [*environment, *files, *lines]
    entries = _visible(_entries(environment) + _entries(files) + _entries(lines))
    unmodelled += _unmodelled(tables, entries, package)

    plain = Location("", "", authenticate="auto", absent_statuses=(404,))
    provider = first(tables, "keyring-provider").text("keyring-provider")
    plain = plain._replace(uses_keyring=provider == "subprocess")
    insecure = [host for table in tables for host in table.texts("allow-insecure-host")]

    def place(entry: Settings) -> Location:
        return _place(entry, plain).trusting(insecure)

    links = list(map(place, _as_entries(tables, "find-links", format="flat")))
    # A source takes its index from pyproject.toml, even if uv.toml overrides `[tool.uv]`.
    beside = gathered(project.tool("uv"), "index")
    named = {each.text("name").lower(): place(each) for each in reversed(beside + entries)}
    route = [[*links, place(entry)] for entry in _searched(entries)] or [links]
    if first(tables, "index-strategy").text("index-strategy").startswith("unsafe-"):
        route = [[each for group in route for each in group]]
    if places := pinned(own, "index", named):
        route = [places]
    if first(tables, "no-index").is_on("no-index"):
        route = [links]
    known = [*map(place, entries), *named.values(), *links]
    cutoff = _cutoff(tables + gathered(locks, "options"), package)
    return Choice(route, known, unmodelled, cutoff, plain)


def _unmodelled(tables: list[Settings], entries: list[Settings], package: str) -> list[str]:
    keys = list(_UNMODELLED)
    if _TORCH.search(package):
        keys += ["torch-backend", "UV_TORCH_BACKEND"]
    found = []
    for table in (*tables, Settings("the environment", dict(os.environ))):
        found += table.among(keys)
    for entry in entries:
        found += entry.besides(_INDEX_KEYS)
    return found


def _entries(tables: list[Settings]) -> list[Settings]:
    """The indexes of these tables in uv's order, each in the form of `[[tool.uv.index]]`."""
    extra = _as_entries(tables, "extra-index-url")
    return gathered(tables, "index") + extra + _as_entries(tables, "index-url", default=True)


def _as_entries(tables: list[Settings], key: str, **values: object) -> list[Settings]:
    return [
        Settings(each.path, {"url": url, **values}) for each in tables for url in each.texts(key)
    ]


def _visible(entries: list[Settings]) -> list[Settings]:
    """An index hides any later one of its name, which then gets no login either."""
    by_name: dict[object, Settings] = {}
    for number, entry in enumerate(entries):
        by_name.setdefault(entry.text("name") or number, entry)
    return list(by_name.values())


def _searched(entries: list[Settings]) -> list[Settings]:
    """The indexes for a package with no source, in order. The default one comes last."""
    general, defaults = [], []
    for entry in entries:
        if entry.is_on("default"):
            defaults.append(entry)
        else:
            general.append(entry)
    public = public_index()
    defaults.append(Settings(public.named_by, {"url": public.url}))
    return [entry for entry in (*general, defaults[0]) if not entry.is_on("explicit")]


def _place(entry: Settings, plain: Location) -> Location:
    ignored = map(int, re.findall(r"\d+", str(entry.values.get("ignore-error-codes"))))
    place = plain._replace(
        url=entry.location(entry.text("url")).url,
        named_by=entry.path,
        is_flat=entry.text("format") == "flat",
        authenticate=entry.values.get("authenticate", plain.authenticate),
        absent_statuses=(404, *ignored),
    )
    if place.authenticate == "never":
        return place
    prefix = f"UV_INDEX_{as_variable(entry.text('name'))}"
    return place.with_login(
        os.getenv(f"{prefix}_USERNAME", ""), os.getenv(f"{prefix}_PASSWORD", "")
    )


def _cutoff(tables: list[Settings], package: str) -> Settings:
    table = cutoff_for(package, gathered(tables, "exclude-newer-package"), tables)
    # A lock keeps a duration under a key of its own, beside a time that means nothing.
    if span := table.text("exclude-newer-span"):
        return Settings(table.path, {"exclude-newer": span})
    return table


def _variables() -> list[Settings]:
    """uv's environment variables, as the tables that mean the same."""
    tables = variables(
        UV_INDEX_URL="index-url",
        UV_INDEX_STRATEGY="index-strategy",
        UV_KEYRING_PROVIDER="keyring-provider",
        UV_EXCLUDE_NEWER="exclude-newer",
    )
    for name, key, pattern in (
        ("UV_EXTRA_INDEX_URL", "extra-index-url", r"\S+"),
        ("UV_FIND_LINKS", "find-links", r"[^,]+"),
        ("UV_INSECURE_HOST", "allow-insecure-host", r"\S+"),
    ):
        tables.append(Settings(name, {key: re.findall(pattern, os.getenv(name, ""))}))
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX"):
        for label, url in re.findall(r"(?:([\w.-]+)=)?(\S+)", os.getenv(name, "")):
            index = {"name": label, "url": url, "default": name == "UV_DEFAULT_INDEX"}
            tables.append(Settings(name, {"index": index}))
    return tables


def _own_file(project: Project) -> list[Settings]:
    """uv reads one file of the project: its workspace's, or else the nearest. uv.toml wins."""
    files = project.files("uv.toml") + project.tool("uv")
    files.sort(key=lambda file: project.folders.index(file.folder))
    root = first(files, "workspace").folder
    return sorted(files, key=lambda file: file.folder != root)[:1]


def _files(project: Project) -> list[Settings]:
    if named := os.environ.get("UV_CONFIG_FILE"):
        if not os.path.isfile(named):
            raise UsageError(f"UV_CONFIG_FILE: there is no file {named}")
        return [project.read(ospath.abspath(named))]
    return _own_file(project) + [project.read(f"{folder}/uv.toml") for folder in uv_folders()]
