"""Whether an installed version needs a patch."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from patchctl import fields, versions
from patchctl.fields import Key, Table
from patchctl.model import State
from patchctl.registry.conditions import WHEN, Conditions
from patchctl.versions import Ranges, parse_version, without_label

KEYS = (
    Key("versions", versions.RANGES, 'Where the patch is needed; a list means "any of".', True),
    Key("fixed-in", versions.VERSION, "From this version on, upstream has the fix."),
    Key("unaffected", versions.RANGES, "Other versions that need no patch."),
    Key("marker", versions.MARKER, "A PEP 508 marker, evaluated for the target interpreter."),
    Key("optional", fields.BOOLEAN, "The package may be absent.", default=False),
    Key("when", WHEN, "Packages and variables without which the patch is not needed."),
)


class Coverage:
    def __init__(self, table: Table, values: Table) -> None:
        self.table: dict[str, Any] = {
            key.name: table[key.name] for key in KEYS if key.name in table
        }
        self.versions: Ranges = values["versions"]
        self.fixed_in: str | None = values["fixed-in"]
        self.unaffected: Ranges | None = values["unaffected"]
        self.marker: str | None = values["marker"]
        self.optional: bool = values["optional"]
        self.when: Conditions = values["when"] or Conditions({})

    @classmethod
    def stored(cls, table: Table) -> Coverage:
        """Rebuilds a coverage from its `table`, as the last apply or a patched wheel stores it."""
        return cls(table, fields.read_table(table, KEYS)[0])

    def judge(
        self, package: str, version: str | None, marker_holds: Callable[[str], bool]
    ) -> tuple[State, str] | None:
        """The patch's state and the reason for it, or None if this version needs the patch."""
        if self.marker and not marker_holds(self.marker):
            return "not-needed", f"only where {self.marker}"
        if version is None:
            state: State = "not-needed" if self.optional else "missing"
            return state, f"{package} is not installed"
        if claim := self.claim(version):
            return "not-needed", claim
        if version in self.versions:
            return None
        return "uncovered", self._why_uncovered(version)

    def claim(self, version: str) -> str:
        """The manifest's reason that this release needs no patch, or "" if it gives none."""
        if self.is_fixed(version):
            return f"fixed in {self.fixed_in}"
        if self.unaffected and version in self.unaffected and version not in self.versions:
            return f"{self.unaffected} is unaffected"
        return ""

    def is_fixed(self, version: str) -> bool:
        if not self.fixed_in:
            return False
        fixed = Ranges([f">={self.fixed_in}".partition("+")[0]])
        # A range that starts at or after the fix covers releases in which the bug came back.
        regressions = [
            specifier
            for specifier in self.versions.specifiers
            if any(
                start in fixed for start in re.findall(r"(?:>=?|==|~=)\s*([\w.!]*\w)", specifier)
            )
        ]
        return version in fixed and not (regressions and version in Ranges(regressions))

    def is_right_as_released(self, version: str) -> bool:
        """Whether the release is correct without the patch, because it is fixed or unaffected."""
        return self.is_fixed(version) or version in (self.unaffected or ())

    def needs(self, version: str) -> bool:
        return version in self.versions and not self.is_fixed(version)

    def _why_uncovered(self, version: str) -> str:
        declared = f"the patch is for {self.versions}"
        if self.fixed_in:
            declared += f", and is fixed in {self.fixed_in}"
        version = without_label(version)
        parsed = parse_version(version)
        if parsed is None:
            return f'{declared}\n{version!r} is not a valid version; "==={version}" matches it'
        base = parsed.base_version
        borders = base in self.versions or self.is_right_as_released(base)
        if base == parsed.public or not borders:
            return declared
        kind = "pre-release of" if parsed.is_prerelease else "post-release, which comes after"
        return (
            f"{declared}\n{version} is a {kind} {base}, and falls between the ranges\n"
            f'add "=={parsed.public}" to `versions` if it needs the patch, or else to `unaffected`'
        )
