"""Writes a patched scratch install back into a wheel. The same files give the same bytes."""

from __future__ import annotations

import stat
import zipfile

from patchctl.files.node import Node
from patchctl.files.record import row_for
from patchctl.sources.wheels import Wheel
from patchctl.system.layout import SCRIPTS
from patchctl.system.paths import PREFIX, is_in_prefix
from patchctl.target.distribution import Distribution


def repack(wheel: Wheel, patched: Distribution, path: str) -> None:
    old_stem, stem = (
        name.removesuffix(".dist-info") for name in (wheel.dist_info, patched.dist_info)
    )

    def renamed(member: str) -> str:
        top, slash, rest = member.partition("/")
        is_data = top.lower() == f"{old_stem}.data".lower()
        return f"{stem}.data{slash}{rest}" if is_data else member

    # A package that came from `.data/platlib` goes back there, with its new files.
    prefixes = {
        name.partition("/")[0]: member.removesuffix(name) for name, member in wheel.members.items()
    }
    record = f"{patched.dist_info}/RECORD"
    members = {renamed(name): node for name, node in wheel.elsewhere.items()}
    for name in patched.record.hashes(with_prefix=True):
        if is_in_prefix(name):
            folder, _, rest = name.removeprefix(f"{PREFIX}/").partition("/")
            scheme = "scripts" if folder == SCRIPTS else f"data/{folder}"
            member = wheel.members.get(name, f"{stem}.data/{scheme}/{rest}")
        else:
            member = prefixes.get(name.partition("/")[0], "") + name
        if name != record and (node := Node.at(patched.locate(name))):
            members[renamed(member)] = node
    # The format asks for the metadata to come last.
    order = sorted(members, key=lambda name: (name.startswith(patched.dist_info + "/"), name))
    rows = [row_for(name, members[name], "\n") for name in order]
    members[record] = Node.file("".join([*rows, f"{record},,\n"]).encode())
    with zipfile.ZipFile(path, "w") as archive:
        for name in [*order, record]:
            node, info = members[name], zipfile.ZipInfo(name)
            info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, node.size
            info.external_attr = (stat.S_IFREG | (0o755 if node.executable else 0o644)) << 16
            with archive.open(info, "w") as file:
                file.writelines(node.chunks())
