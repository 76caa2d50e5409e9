"""What `parse_diff` makes of hunks, and of the lines around them."""

from pathlib import Path

import pytest
from support.diffs import Link

from patchctl.diffs.parse import parse_diff
from patchctl.errors import Invalid

HEAD = b"--- a/demo/core.py\n+++ b/demo/core.py\n"
HUNK = b"@@ -1 +1 @@\n-a\n+b\n"


def test_a_hunk_keeps_its_heading():
    diff = HEAD + HUNK + b"@@ -9 +9 @@  def voil\xc3\xa0 \r\n-c\n+d\n"
    assert [hunk.heading for hunk in parse_diff(diff)[0].hunks] == [b"", b"def voil\xc3\xa0"]


CATALOGS = Path("/usr/share/locale").glob("*/LC_MESSAGES/diffutils.mo")
OLD = {"m.py": "a\n", "sub/k.bin": b"\0a", "link": Link("a"), "a.bin": b"\0a"}
NEW = OLD | {"m.py": "b"}
UNSAID = [
    {"added.py": "x\n"},
    {"z and more/x": "x\n"},
    {"sub/é.py": "x\n"},
    {"a.bin": None},
    {"a.bin": b"\0b"},
    {"sub/k.bin": b"\0b"},
    {"link": Link("b")},
    {"a.bin": None, "a.bin/x": "x\n"},
]


@pytest.mark.parametrize("language", sorted(path.parts[-3] for path in CATALOGS))
def test_what_diff_only_mentions_is_refused_in_any_language(differ, language):
    command = ("env", "LC_ALL=C.UTF-8", f"LANGUAGE={language}", "diff", "-ru", "--no-dereference")
    (section,) = parse_diff(differ.compare(OLD, NEW, command))
    assert section.hunks[0].new == [b"b"]
    folders = [("a", "b"), ("demo-1.0.orig", "./demo"), ("x/demo", "y z/demo")]
    for number, change in enumerate(UNSAID):
        diff = differ.compare(OLD, NEW | change, command, folders[number % len(folders)])
        with pytest.raises(Invalid) as refusal:
            parse_diff(diff)
        assert refusal.value.line == (diff.count(b"\n") if diff.startswith(b"diff") else 1)


def compared(old, new):
    return f"diff -ru {old}/m.py {new}/m.py\n--- {old}/m.py\n+++ {new}/m.py\n".encode() + HUNK


@pytest.mark.parametrize("gap", [b"", b"\n"])
@pytest.mark.parametrize("notice", [b"Nur in b: new.py.\n", b"S\xf3lo en a/sub: x\r\n"])
def test_a_notice_is_refused_wherever_it_stands(notice, gap):
    section = compared("a", "b")
    for above, below in [(b"", section), (section, section), (section, b"")]:
        with pytest.raises(Invalid, match="whose change the diff lacks"):
            parse_diff(above + gap + notice + gap + below)


@pytest.mark.parametrize(
    "comment",
    [
        "Fix a bug: crash",
        "Description: fix a bug in demo: crash",
        "demo: fix the crash",
        "Il y a un problème dans demo",
        "This changes demo/m.py and demo/other.py.",
        "Made with diff -ru a/sub demo/sub",
        "# Nur in demo: new.py",
        "Common subdirectories: a/sub and demo/sub",
    ],
)
def test_a_comment_may_name_the_compared_folders(comment):
    text, section = comment.encode() + b"\n", compared("a", "demo")
    description = b"Patch for demo: fix the crash\n\n"
    assert len(parse_diff(description + text + section + text + section + text)) == 2
