"""Writes a patched scratch install back into a wheel. The same files give the same bytes."""

from __future__ import annotations

import os
import struct
import zipfile
from typing import IO

from patchctl.errors import Conflict
from patchctl.files.fingerprint import CHUNK_BYTES
from patchctl.files.node import Node
from patchctl.files.record import new_record
from patchctl.model import Progress
from patchctl.sources.archives import damage_as_conflict, zip_member
from patchctl.sources.wheels import Wheel, with_recorded_hash
from patchctl.storage.ledger import Ledger
from patchctl.system.filesystem import HAS_EXECUTE_BIT
from patchctl.system.layout import SCRIPTS
from patchctl.system.paths import PREFIX, is_in_prefix, is_within
from patchctl.target.distribution import Distribution

# A member's local header, which ends with the lengths of the two fields that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")


def repack(
    source: str,
    wheel: Wheel,
    patched: Distribution,
    added: dict[str, bytes],
    path: str,
    progress: Progress,
) -> None:
    """Writes `patched` as a wheel at `path`, with `added` in its dist-info.

    `source` is the path of the original `wheel`.
    """
    members = _members(wheel, patched)
    members |= {f"{patched.dist_info}/{name}": (Node.file(added[name]), "") for name in added}
    # The format asks for the metadata to come last.
    order = sorted(members, key=lambda name: (is_within(name, patched.dist_info), name))
    record = f"{patched.dist_info}/RECORD"
    members[record] = new_record(patched.dist_info, {name: members[name][0] for name in order}), ""
    writing = f"Writing {os.path.basename(path)}"
    with damage_as_conflict(source):
        old = zipfile.ZipFile(source)
    with old, open(source, "rb") as raw, zipfile.ZipFile(path, "w") as new:
        # Installers read only stored and deflated members, so any other member is recompressed.
        methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        usable = {each.filename: each for each in old.infolist() if each.compress_type in methods}
        for done, name in enumerate([*order, record], 1):
            node, origin = members[name]
            info = zip_member(name, node)
            if origin in usable:
                # Opening the member validates its header, and fails if it is encrypted.
                with damage_as_conflict(source):
                    old.open(usable[origin]).close()
                _copy_compressed(raw, usable[origin], new, info)
            else:
                with new.open(info, "w") as file:
                    file.writelines(node.chunks())
            if done % 100 == 0 or done == len(members):
                progress(writing, done, len(members))


def _members(wheel: Wheel, patched: Distribution) -> dict[str, tuple[Node, str]]:
    """Maps each member of the new wheel, except RECORD, to its node and its old member name.

    The old name is "" if the member cannot be copied unchanged from the old wheel.
    """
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
    touched = Ledger.read(patched).files
    members = {renamed(name): (node, name) for name, node in wheel.elsewhere.items()}
    for name, recorded in patched.record.hashes(with_prefix=True).items():
        if is_in_prefix(name):
            folder, _, rest = name.removeprefix(f"{PREFIX}/").partition("/")
            scheme = "scripts" if folder == SCRIPTS else f"data/{folder}"
            member = wheel.members.get(name, f"{stem}.data/{scheme}/{rest}")
        else:
            member = prefixes.get(name.partition("/")[0], "") + name
        is_untouched = name in wheel.members and name not in touched
        if is_untouched and (node := with_recorded_hash(wheel.files[name], recorded)):
            members[renamed(member)] = node, wheel.members[name]
        elif name != f"{patched.dist_info}/RECORD" and (node := Node.at(patched.locate(name))):
            if not HAS_EXECUTE_BIT:
                # Windows has no execute bit, so take it from the ledger or the old wheel.
                old = wheel.files.get(name)
                is_set = name in touched and touched[name].ends_executable
                node = node.with_mode(0o755 if is_set or (old and old.executable) else 0o644)
            members[renamed(member)] = node, ""
    return members


def _copy_compressed(
    source: IO[bytes], old: zipfile.ZipInfo, archive: zipfile.ZipFile, new: zipfile.ZipInfo
) -> None:
    """Copies a member into `archive` without decompressing it.

    zipfile has no API for this, so the member is added the way `ZipFile.mkdir` adds an entry.
    """
    assert archive.fp
    new.compress_type, new.compress_size, new.CRC = old.compress_type, old.compress_size, old.CRC
    new.header_offset = archive.fp.tell()
    archive.fp.write(new.FileHeader())
    source.seek(old.header_offset)
    source.seek(sum(_LOCAL_HEADER.unpack(source.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
    left = old.compress_size
    while left:
        if not (chunk := source.read(min(left, CHUNK_BYTES))):
            raise Conflict(f"{old.filename} is cut short")
        left -= archive.fp.write(chunk)
    archive.filelist.append(new)
    archive.start_dir = archive.fp.tell()
