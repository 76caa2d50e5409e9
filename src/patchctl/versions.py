"""Names, versions, ranges and markers."""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from patchctl import fields
from patchctl.errors import Invalid

if TYPE_CHECKING:
    from packaging.version import Version

LOCAL_LABEL = "patchctl"
# Higher than any real version, so a range that holds it has no upper bound.
LAST_VERSION = "9999!0"

# Importing `packaging` would add a tenth to a first `apply`, so plain numeric versions such as
# 1.2.3 are compared here. A property test checks that both give the same answers.
_NUMERIC = r"[0-9]{1,9}(?:\.[0-9]{1,9})*"
_COMPARISONS = {"==": operator.eq, ">=": operator.ge, "<": operator.lt}


def canonical_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_version(text: str) -> Version | None:
    from packaging.version import Version

    try:
        return Version(text)
    except ValueError:
        return None


def is_version(text: str) -> bool:
    return bool(re.fullmatch(_NUMERIC, text)) or parse_version(text) is not None


def without_label(version: str) -> str:
    """The version that a wheel had before `patchctl wheel` labelled it."""
    return re.sub(rf"[+.]{LOCAL_LABEL}(\.\d+)?\.\w+$", "", version)


def has_label(version: str) -> bool:
    """Whether this is the version of a wheel that `patchctl wheel` made."""
    return without_label(version) != version


def pinned(version: str) -> str:
    """Returns a specifier that matches only this release, whatever its local label."""
    if is_version(version):
        return f"=={version.partition('+')[0]}"
    return f"==={version}"


class Ranges:
    """A union of version specifiers. A version is in it if any one specifier matches."""

    def __init__(self, specifiers: list[str]) -> None:
        self.specifiers = specifiers

    def __str__(self) -> str:
        return " or ".join(self.specifiers)

    @property
    def is_one_release(self) -> bool:
        return bool(re.fullmatch(r"===?\s*[\w.!+-]+", str(self)))

    def __contains__(self, version: str) -> bool:
        version = without_label(version)
        if {"*", f"==={version}"}.intersection(self.specifiers):
            return True
        return is_version(version) and any(_admits(each, version) for each in self.specifiers)


def _admits(specifier: str, version: str) -> bool:
    if re.fullmatch(_NUMERIC, version) and (clauses := _numeric_clauses(specifier)):
        return all(_COMPARISONS[sign](_numbers(version), _numbers(to)) for sign, to in clauses)
    from packaging.specifiers import SpecifierSet
    from packaging.version import Version

    return SpecifierSet(_portable(specifier)).contains(Version(version), prereleases=True)


def _numeric_clauses(specifier: str) -> list[tuple[str, str]]:
    """Returns each clause's operator and version, or [] unless all are as simple as `>=1.2`."""
    clauses = []
    for clause in specifier.split(","):
        found = re.fullmatch(rf" *(==|>=|<) *({_NUMERIC}) *", clause)
        if not found:
            return []
        clauses.append((found[1], found[2]))
    return clauses


def _numbers(version: str) -> list[int]:
    """Drops trailing zeros, since 1.0 and 1.0.0 are one version."""
    return [int(number) for number in re.sub(r"(\.0+)+$", "", version).split(".")]


def _portable(specifier: str) -> str:
    """Rewrites `<1.0.post1` as `<1.0.post1.dev0`, which every `packaging` release reads alike.

    Older releases of `packaging` exclude 1.0rc1 from `<1.0.post1`.
    """
    return re.sub(r"(<\s*[\w.!]+post\d+)\s*(?=,|$)", r"\1.dev0", specifier)


def _specifier(text: str) -> str:
    text = text.strip()
    if text == "*" or _numeric_clauses(text):
        return text
    if is_version(bare := text.removesuffix(".*")):
        raise Invalid(
            f'{text!r} needs an operator: "=={bare}" is that release alone, "=={bare}.*" is its '
            f'whole series, and ">={bare}" is every release from it on'
        )
    from packaging.specifiers import SpecifierSet

    try:
        if len(SpecifierSet(text)):
            return text
    except ValueError:
        pass
    raise Invalid(f'{text!r} is not a version range, such as ">=1.2,<2", or "*" for any version')


def _marker(text: str) -> str:
    # Few patches have a marker, and this import is slow.
    from packaging.markers import Marker

    try:
        Marker(text).evaluate()
    except (ValueError, KeyError, RecursionError) as error:
        raise Invalid(
            f"is not an environment marker: {str(error).partition(chr(10))[0]}"
        ) from error
    return text


def marker_holds(marker: str, environment: Mapping[str, str]) -> bool:
    from packaging.markers import Marker

    return Marker(marker).evaluate(dict(environment))


RANGES = fields.one_or_more(fields.STRING.then(_specifier)).then(Ranges)
VERSION = fields.STRING.then(
    fields.require(is_version, '{value!r} is not a version, such as "1.2"')
)
MARKER = fields.STRING.then(_marker)
PACKAGE = fields.matching(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?", "a distribution's name")
