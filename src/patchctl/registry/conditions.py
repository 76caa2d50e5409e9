"""A manifest's `when`: other packages and variables on which a patch depends."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from patchctl import fields
from patchctl.errors import Invalid
from patchctl.fields import Key
from patchctl.versions import Ranges, canonical_name


def _requirement(text: str) -> tuple[str, str, Ranges]:
    # This import is slow and few patches need it, so it is made here.
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        found = Requirement(text)
    except InvalidRequirement:
        raise Invalid(f'{text!r} is not a requirement, such as "torch>=2.9"') from None
    if found.extras or found.marker or found.url:
        raise Invalid(f"{text!r} may have only a name and a range; use `marker` for a marker")
    return text, canonical_name(found.name), Ranges([str(found.specifier) or "*"])


_KEYS = (
    Key("installed", fields.any_number_of(fields.TEXT.then(_requirement)), "Packages.", default=()),
    Key("env", fields.VARIABLES, "Variables, and the values that they must have.", default={}),
)


class Conditions:
    def __init__(self, table: dict[str, Any]) -> None:
        values, faults = fields.read_table(table, _KEYS)
        for fault in faults:
            raise Invalid(f"{fault.key}: {fault}")
        self.installed: list[tuple[str, str, Ranges]] = values["installed"]
        self.env: dict[str, str] = values["env"]

    def variables_hold(self) -> bool:
        return all(os.environ.get(name) == value for name, value in self.env.items())

    def unmet(self, version_of: Callable[[str], str | None], variables_hold: bool) -> str:
        """Why the patch is not needed, or "" if all conditions hold."""
        for text, package, ranges in self.installed:
            if (version := version_of(package)) is None or version not in ranges:
                return f"only with {text}"
        if variables_hold:
            return ""
        return "only where " + " and ".join(f"{name}={value}" for name, value in self.env.items())


WHEN = fields.TABLE.then(Conditions, **fields.table_schema(_KEYS))
