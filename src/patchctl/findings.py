"""The extra result types of `survey`, `refresh`, `retire`, `scan` and `add`."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal[
    "needed", "upstream", "partial", "conflict", "unverified", "not-needed", "changed"
]
Handling = Literal["carried", "retired", "unchanged", "left"]
ChangeKind = Literal["changed", "missing", "added"]


@dataclass
class Finding:
    """What a survey found for one patch on one release."""

    id: str
    package: str
    version: str
    verdict: Verdict
    detail: str = ""
    diff: str = ""
    """A diff of any definition that differs from what an `unchanged` check recorded."""


@dataclass
class Handled:
    """What `refresh --all` did with one patch."""

    id: str
    package: str
    version: str | None
    action: Handling
    detail: str


@dataclass
class Difference:
    """An installed file that neither RECORD nor a patch explains."""

    package: str
    version: str
    change: ChangeKind
    path: str
    target: str


@dataclass
class BundledPatch:
    """A patch that comes with patchctl."""

    id: str
    package: str
    versions: str
    detail: str
