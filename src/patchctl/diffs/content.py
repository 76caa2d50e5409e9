"""Applies one section to one file's bytes, or guesses at what they were before it."""

from __future__ import annotations

from codecs import BOM_UTF8 as BOM

from patchctl.diffs.hunks import ALREADY_THERE, Lines, Misfit, comparable
from patchctl.diffs.lines import comparable_text
from patchctl.diffs.section import Section
from patchctl.errors import Conflict, PartlyPresent
from patchctl.files.fingerprint import digest_of

MISFITS_TO_EXPLAIN = 3
SHA256_DIGITS = 64


def blob_id(data: bytes, algorithm: str = "sha1") -> str:
    return digest_of([b"blob %d\0" % len(data), data], algorithm)


def is_blob(data: bytes, blob: str) -> bool:
    """Whether `blob`, from a git diff's `index` line, is the hash of `data`."""
    algorithm = "sha256" if len(blob) == SHA256_DIGITS else "sha1"
    return bool(blob) and blob_id(data, algorithm).startswith(blob)


def is_result(section: Section, data: bytes) -> bool:
    """Whether the hash and the hunks both say that `data` is the section's result."""
    if not is_blob(data, section.new_blob):
        return False
    try:
        before = b""
        if section.is_reversible or not section.binary:
            before = unpatched(section.reversed(), data)
        if section.binary:
            return _binary(section, before) == data
    except Conflict:
        return False
    if not section.old_path:
        return not before.removeprefix(BOM)
    if _has_lines_of(before, section.old_blob):
        return True
    # One of the hashes is false. A hunk whose old lines are still there may be yet to be made.
    lines = Lines(data, section.hunks)
    return all(hunk.old and not lines.find(comparable(hunk.old)) for hunk in section.hunks)


def patched(
    section: Section, data: bytes, path: str, origin: str, *, by_number: bool, explains: bool
) -> bytes:
    """Returns `data` with the section applied, or raises `Conflict`.

    `by_number` says that the diff was made from this file, so its line numbers can be trusted even
    without git's hashes. With `explains` off, a conflict only counts the hunks that do not fit.
    """
    where, hunks = f"{origin}:{section.line}", section.hunks
    is_source = is_blob(data, section.old_blob) if section.old_path else not data
    if not is_source and (hunks or section.binary) and is_result(section, data):
        raise PartlyPresent(f"{where}: {path} has this change already")
    if section.binary:
        if not is_source:
            raise Conflict(f"{where}: {path} is not the file that the binary patch changes")
        return _binary(section, data)
    if not hunks:
        return data
    lines = Lines(data, hunks)
    outcome = _fitted(section, lines, where, path, by_number=by_number, is_source=is_source)
    if isinstance(outcome, bytes):
        return outcome
    raise _conflict(outcome, lines, path, origin, MISFITS_TO_EXPLAIN if explains else 0)


def _fitted(
    section: Section, lines: Lines, where: str, path: str, *, by_number: bool, is_source: bool
) -> bytes | list[Misfit]:
    """The lines with the section's hunks applied, or else the hunks that do not fit."""
    hunks = section.hunks
    # git may have hashed the file with other line ends than the wheel has.
    has_same_lines = is_source or is_blob(comparable_text(lines.keys.data), section.old_blob)
    fit = lines.fit(hunks, by_number=by_number and not section.old_blob, is_source=has_same_lines)
    if fit.misfits:
        return fit.misfits
    result = lines.patched(hunks, fit.places, verbatim=is_source and section.own_line_ends)
    must_match = has_same_lines and section.new_blob and section.new_path
    if not must_match or _has_lines_of(result, section.new_blob):
        return result
    if _may_lack_its_end(section, len(lines.keys) - fit.places[len(hunks)], result):
        raise Conflict(
            f"{where}: the diff may be cut short, or may have been edited: "
            f"{path} does not come out as the `index` line says\n"
            "Save the whole diff again. If you edited it on purpose, delete that line."
        )
    # The `index` line is false, so it cannot rule out that a hunk is in the file already.
    if misfits := lines.fit(hunks, by_number=True).misfits:
        return misfits
    return result


def _may_lack_its_end(section: Section, lines_left: int, result: bytes) -> bool:
    """Whether more could have followed. `lines_left` counts from the start of the last hunk."""
    last = section.hunks[-1]
    return section.may_be_cut and (
        last.is_trimmed
        or len(last.old) < lines_left
        # The line that was lost may be `\ No newline at end of file`.
        or _has_lines_of(result.removesuffix(b"\n"), section.new_blob)
    )


def unpatched(section: Section, data: bytes) -> bytes:
    """Guesses the contents before a change. `section` is that change, already reversed."""
    if section.binary:
        return _binary(section, data)
    lines, hunks = Lines(data, section.hunks), section.hunks
    places = lines.as_stated(hunks)
    if places is None:
        found = [lines.places_of(comparable(hunk.old), hunk.heading) for hunk in hunks]
        # If a hunk matches in several places, take the place nearest to its stated line.
        places = {
            number: min(starts, key=lambda at: abs(at - hunk.old_index))
            for number, (hunk, starts) in enumerate(zip(hunks, found, strict=True), 1)
            if starts
        }
    if len(places) < len(hunks):
        raise Conflict("the change is not there")
    is_source = is_blob(data, section.old_blob)
    return lines.patched(hunks, places, verbatim=is_source and section.own_line_ends)


def _has_lines_of(data: bytes, blob: str) -> bool:
    """Whether `blob` is the hash of `data` as it is, with LF or with CRLF. git may hash any."""
    if is_blob(data, blob):
        return True
    plain = comparable_text(data)
    return is_blob(plain, blob) or is_blob(plain.replace(b"\n", b"\r\n"), blob)


def _conflict(misfits: list[Misfit], lines: Lines, path: str, origin: str, shown: int) -> Conflict:
    from patchctl.diffs.explain import explain

    message = []
    for misfit in misfits[:shown]:
        message.append(f"{origin}:{misfit.hunk.line}, hunk {misfit.number} of {path}")
        message += explain(misfit, lines)
    if len(misfits) > shown:
        message.append(f"and {len(misfits) - shown} more hunks of {path}")
    if any(misfit.cause == ALREADY_THERE for misfit in misfits):
        return PartlyPresent("\n".join(message))
    return Conflict("\n".join(message))


def _binary(section: Section, data: bytes) -> bytes:
    from patchctl.diffs.binary import apply_block

    return apply_block(section.binary[0], data)
