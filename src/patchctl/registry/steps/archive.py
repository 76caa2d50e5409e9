from __future__ import annotations

import re

from patchctl import fields, limits
from patchctl.errors import Conflict, Invalid
from patchctl.fields import Key, Table
from patchctl.files.node import Node
from patchctl.files.payloads import Payloads
from patchctl.files.tree import Execute, Tree
from patchctl.registry.steps.base import Context, Step
from patchctl.sources.download import TOKEN_ENV, Download, parse_url
from patchctl.system import ospath
from patchctl.system.paths import (
    is_absolute_anywhere,
    is_absolute_here,
    is_contained,
    link_stays_inside,
    parents,
    tidy,
)
from patchctl.system.protected import expand_home, refusal_to_replace


def _destination(value: str) -> str:
    path = tidy(expand_home(value))
    if not is_absolute_anywhere(path):
        return str(fields.PATH.parse(value))
    if refusal := refusal_to_replace(path):
        raise Invalid(f"cannot be replaced: {refusal}")
    if not is_contained(re.sub(r"^([A-Za-z]:)?[/\\]+", "", path)):
        raise Invalid(f"{value!r} must not hold '..'")
    return path


class Archive(Step):
    """Unpacks a zip or a tar, in place of whatever stood at its destination."""

    replaces_files = True
    keys = (
        Key("url", fields.NAME.then(parse_url), "An http, https or file URL.", required=True),
        Key("sha256", fields.SHA256, "The archive's digest.", required=True),
        Key("to", fields.NAME.then(_destination), "The folder; may be absolute.", required=True),
        Key("root", fields.PATH, "The folder of the archive to unpack, if not all of it."),
        TOKEN_ENV,
    )

    def __init__(self, values: Table, payloads: Payloads) -> None:
        self.download: Download = Download(
            values["sha256"], values["url"], limits.ARCHIVE_BYTES, values["token-env"]
        )
        self.to: str = values["to"]
        self.root: str | None = values["root"]
        if is_absolute_here(self.to):
            # Follow links above the folder, as /opt sometimes is one, but not the folder itself.
            self.to = self.outside = ospath.in_real_folder(self.to)

    def apply(self, tree: Tree, context: Context) -> None:
        if is_absolute_anywhere(self.to) and not self.outside:
            raise Conflict(
                f"{self.to} is a folder of another operating system\n"
                "start it with ~/, or keep the patch to that system with `marker`"
            )
        to = tree.expand(self.to).removeprefix(tree.disk.locate(""))
        if refusal := refusal_to_replace(tree.disk.locate(to), context.protected):
            raise Conflict(f"the archive's destination cannot be replaced: {refusal}")
        members = {f"{to}/{name}": node for name, node in self._members(context).items()}
        files = {path: node for path, node in members.items() if not node.is_folder}
        folders = {to, *(members.keys() - files.keys())}
        folders.update(above for path in members for above in parents(path) if len(above) > len(to))

        wanted = folders.union(files)
        for path in reversed([to, *tree.below(to)]):
            if node := tree.get(path):
                changes_kind = node.is_folder != (path in folders)
                if changes_kind or path not in wanted:
                    tree.put(path, None)
        for path in sorted(folders):
            tree.make_folder(path)
        for path, node in files.items():
            tree.place(path, node, Execute(node.executable))

    def _members(self, context: Context) -> dict[str, Node]:
        from patchctl.sources.archives import read_archive

        shown = self.download.shown
        everything = read_archive(context.downloaded(self.download), shown)
        prefix = f"{self.root}/" if self.root else ""
        members = {
            name.removeprefix(prefix): node
            for name, node in everything.items()
            if name.startswith(prefix)
        }
        if not members:
            tops = ", ".join(sorted({name.partition("/")[0] for name in everything})[:8])
            raise Conflict(f"{shown} has nothing in {prefix or 'it'}; it holds: {tops}")
        for name, node in members.items():
            if node.link_target is not None and not link_stays_inside(name, node.link_target):
                raise Conflict(
                    f"{shown}: {name} is a link to {node.link_target}, outside {self.to}"
                )
        return members
