"""Turns a diff round, as `patch -R` does."""

from __future__ import annotations

from copy import copy

from patchctl.diffs.section import Section


def reversed_section(section: Section) -> Section:
    """Returns the section with its old and new sides swapped. Check `is_reversible` first."""
    turned = copy(section)
    turned.old_path, turned.new_path = section.new_path, section.old_path
    turned.names = section.names[::-1]
    turned.old_mode, turned.new_mode = section.new_mode, section.old_mode
    turned.old_blob, turned.new_blob = section.new_blob, section.old_blob
    turned.hunks = [hunk.reversed() for hunk in section.hunks]
    turned.binary = section.binary[::-1]
    turned.may_create = False
    return turned


def is_reversible(section: Section) -> bool:
    return not section.copies and len(section.binary) != 1
