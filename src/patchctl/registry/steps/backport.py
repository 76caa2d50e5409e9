from __future__ import annotations

from patchctl import fields, limits
from patchctl.errors import Conflict
from patchctl.fields import Key, Table
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Execute, Tree
from patchctl.registry.steps.base import Context, Step
from patchctl.sources.download import Download
from patchctl.system.paths import matcher
from patchctl.versions import VERSION


class Backport(Step):
    """Takes files from another release's wheel."""

    replaces_files = True
    keys = (
        Key("release", VERSION, "The version to take the files from.", required=True),
        Key(
            "sha256",
            fields.one_or_more(fields.SHA256),
            "The digest of that release's wheel, or one for each platform.",
            required=True,
        ),
        Key("files", fields.one_or_more(fields.GLOB), "The files, or globs.", required=True),
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.files: list[str] = values["files"]
        self.requirement = f"{values['package']}=={values['release']}"
        first, *others = dict.fromkeys(values["sha256"])
        self.download: Download = Download(
            first, self.requirement, limits.ARCHIVE_BYTES, other_platforms=tuple(others)
        )

    def apply(self, tree: Tree, context: Context) -> None:
        from patchctl.sources.wheels import Wheel

        wheel = Wheel(context.downloaded(self.download), self.requirement)
        for pattern in self.files:
            matches = matcher(pattern)
            paths = [
                path
                for path in wheel.files
                if matches(path) and not path.startswith(wheel.dist_info + "/")
            ]
            if not paths:
                raise Conflict(f"the wheel of {self.requirement} has no file {pattern}")
            for path in paths:
                tree.place(path, wheel.files[path], Execute(wheel.files[path].executable))
