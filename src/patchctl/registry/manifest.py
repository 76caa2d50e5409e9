"""Validates one manifest, and builds its patch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from patchctl import fields, limits, versions
from patchctl.errors import Invalid, Problem, RegistryError
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.projects.settings import parse_toml
from patchctl.registry import checks, coverage, steps
from patchctl.registry.patch import Part, Patch, line_of
from patchctl.registry.path_keys import unescaped
from patchctl.system.paths import is_absolute_anywhere, tidy

SCHEMA = 1
KINDS: Mapping[str, Mapping[str, str]] = {"steps": steps.KINDS, "checks": checks.KINDS}


def _date(value: Any) -> Any:
    import datetime

    try:
        return datetime.date.fromisoformat(str(value)[:10])
    except ValueError:
        raise Invalid("must be a date, such as 2027-06-01") from None


def _purge(value: str) -> str:
    from patchctl.system.protected import expand_home, refusal_to_purge

    path = tidy(expand_home(value))
    if not is_absolute_anywhere(path) or ".." in path.split("/"):
        raise Invalid(f"{value!r} must start with / or ~/, and hold no '..'")
    if refusal := refusal_to_purge(path):
        raise Invalid(f"cannot be purged: {refusal}")
    return value


_SCHEMA_NUMBER = fields.NATURAL.then(
    fields.require(
        SCHEMA.__eq__, f"is {{value}}, and this patchctl reads only {SCHEMA}; upgrade it"
    ),
    const=SCHEMA,
)
ADVISORY_ID = r"[A-Za-z][\w.]*(?:-[\w.:]+)+"
_ADVISORY = fields.matching(ADVISORY_ID, "an advisory's id, such as a CVE or GHSA")
_PARTS = fields.of_type(
    list, "array", "a list of tables, each under a header in [[double brackets]]"
)
KEYS = (
    Key("schema", _SCHEMA_NUMBER, "The version of this format."),
    Key(
        "package",
        fields.one_or_more(versions.PACKAGE),
        "The distribution's name. A list means whichever of them are installed.",
        required=True,
    ),
    *coverage.KEYS,
    Key(
        "editable", fields.BOOLEAN, "An editable install's checkout may be patched.", default=False
    ),
    Key("after", fields.any_number_of(fields.TEXT), "Patches that come first.", default=()),
    Key(
        "requires",
        fields.any_number_of(fields.TEXT),
        "Patches that come first, and without which this one is never in place.",
        default=(),
    ),
    Key("summary", fields.STRING, "What the patch is for, in one line.", default=""),
    Key("upstream", fields.STRING, "The upstream issue or pull request."),
    Key("fixes", fields.any_number_of(_ADVISORY), "The advisories that it fixes.", default=()),
    Key(
        "expires",
        fields.Type({"type": "string", "format": "date"}, _date),
        "From this day on, `status` and `survey` flag the patch.",
    ),
    Key(
        "purge",
        fields.any_number_of(fields.ANY_GLOB.then(_purge)),
        "Build caches that the change makes stale.",
        default=(),
    ),
    Key("env", fields.VARIABLES, "Variables that `patchctl env` prints while applied.", default={}),
    Key("steps", _PARTS, "The changes, in order.", default=()),
    Key("checks", _PARTS, "What must hold afterwards.", default=()),
)
PART_KEYS = (
    Key("kind", fields.STRING, "What it does.", required=True),
    Key("versions", versions.RANGES, "Only on these versions."),
)


def kind_class(family: str, kind: str) -> Any:
    module, _, name = KINDS[family][kind].partition(":")
    return getattr(import_module(module), name)


def parse_manifest(id: str, file: str, data: bytes, payloads: Payloads) -> Patch:
    if len(data) > limits.MANIFEST_BYTES:
        raise RegistryError([Problem(file, limits.exceeded(limits.MANIFEST_BYTES))])
    try:
        text = data.decode("utf-8-sig")
        table = parse_toml(text)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RegistryError([Problem(file, "is not UTF-8; save it as that", line=line)]) from None
    except (ValueError, RecursionError) as error:
        at = re.search(r"at line (\d+)", str(error))
        problem = Problem(file, f"is not valid TOML: {error}", line=int(at[1]) if at else 0)
        raise RegistryError([problem]) from None
    return build_patch(id, file, table, payloads, text)


def build_patch(id: str, file: str, table: Table, payloads: Payloads, text: str = "") -> Patch:
    """Validates the table and builds its patch. One `RegistryError` lists all the faults."""
    # `$$` is an escape only in a written manifest. A table from the ledger or for a bare diff has
    # plain paths.
    faults: list[Invalid] = []
    if text:
        table, faults = _with_real_paths(table)
    values, unread = fields.read_table(table, KEYS)
    _add_new(faults, unread)
    if text and values["purge"]:
        from patchctl.system.protected import refusal_to_descend

        refusals = map(refusal_to_descend, values["purge"])
        faults += [Invalid(refusal, key="purge") for refusal in refusals if refusal]
    if not table.get("steps") and not table.get("checks"):
        faults.append(Invalid("needs at least one [[steps]] or [[checks]] table"))
    table = dict(table)
    for family in KINDS:
        tables = list(_one_per_diff(family, values[family], payloads, faults))
        table[family], values[family] = [], []
        for key, part in tables:
            table[family].append(part)
            built = _build_part(family, key, part, values["package"] or [""], payloads)
            if isinstance(built, Part):
                values[family].append(built)
            else:
                _add_new(faults, [_within(key, fault) for fault in built])
    if faults:
        raise RegistryError([_as_problem(fault, file, text) for fault in faults])
    return Patch(id, file, text, table, values, payloads.used)


def _add_new(faults: list[Invalid], more: list[Invalid]) -> None:
    """Adds the faults whose key has none yet. Those with no key are all added."""
    named = {fault.key for fault in faults} - {""}
    faults += [fault for fault in more if fault.key not in named]


def _within(part_key: str, fault: Invalid) -> Invalid:
    """Gives a part's fault its full key. A fault in a payload has a file and a line instead."""
    if fault.file:
        return Invalid(str(fault), file=fault.file, line=fault.line)
    return Invalid(str(fault), key=f"{part_key}.{fault.key}".rstrip("."))


def _as_problem(fault: Invalid, file: str, text: str) -> Problem:
    if fault.file:
        return Problem(fault.file, str(fault), fault.key, fault.line)
    return Problem(file, str(fault), fault.key, line_of(text, fault.key))


def _one_per_diff(
    family: str, parts: list[Any], payloads: Payloads, faults: list[Invalid]
) -> Iterator[tuple[str, Any]]:
    """Each part's key and table. A `diff` step with several sources yields one table for each."""
    for number, part in enumerate(parts, 1):
        key = f"{family}[{number}]"
        is_diff = isinstance(part, dict) and part.get("kind") == "diff" and "source" in part
        if not is_diff or payloads.is_stored:
            yield key, part
            continue
        try:
            names = fields.one_or_more(fields.NAME).parse(part["source"])
            sources = [source for name in names for source in payloads.glob(name)]
        except Invalid as fault:
            faults.append(Invalid(str(fault), key=f"{key}.source"))
            continue
        if part.get("reverse"):
            sources.reverse()
        for source in sources:
            yield key, part | {"source": source}


def _with_real_paths(table: Table) -> tuple[Table, list[Invalid]]:
    result, faults = unescaped(table)
    for family in KINDS:
        parts = result.get(family)
        if not isinstance(parts, list):
            continue
        for index, part in enumerate(parts):
            if isinstance(part, dict):
                parts[index], found = unescaped(part)
                faults += [_within(f"{family}[{index + 1}]", fault) for fault in found]
    return result, faults


def _build_part(
    family: str, key: str, table: Any, packages: list[str], payloads: Payloads
) -> Part[Any] | list[Invalid]:
    if not isinstance(table, dict):
        return [Invalid("must be a table")]
    kind = table.get("kind")
    if kind is None:
        misspelt = [
            Invalid("unknown key; did you mean 'kind'?", key=name)
            for name in table
            if name.lower() == "kind"
        ]
        return misspelt or [Invalid(f"is required; one of {', '.join(KINDS[family])}", key="kind")]
    if str(kind) not in KINDS[family]:
        hint = fields.suggest(str(kind), KINDS[family])
        return [Invalid(f"unknown kind {kind!r}; {hint}", key="kind")]
    action = kind_class(family, kind)
    values, faults = fields.read_table(table, (*PART_KEYS, *action.keys))
    for fault in faults:
        # In TOML, a key written below a table's header belongs to that table.
        if fault.key not in values and any(fault.key == top.name for top in KEYS):
            fault.args = ("belongs at the top of the manifest, above the first [[table]]",)
    if faults:
        return faults
    if kind == "backport" and len(packages) > 1:
        return [Invalid("takes files from one distribution, so `package` cannot be a list")]
    try:
        built = action(values | {"package": packages[0]}, payloads)
        return Part(built, kind, key, values["versions"], _path_of(values))
    except Invalid as fault:
        return [fault]


def _path_of(values: Table) -> str:
    for key in ("file", "to", "glob"):
        if values.get(key):
            return str(values[key])
    # Only a check gets here with a `target`, which is module:qualname.
    return str(values.get("target", "")).partition(":")[0].replace(".", "/")
