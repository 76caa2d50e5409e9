"""What `parse_diff` makes of hunks, and of the lines around them."""

from patchctl.diffs.parse import parse_diff

HEAD = b"--- a/demo/core.py\n+++ b/demo/core.py\n"
HUNK = b"@@ -1 +1 @@\n-a\n+b\n"


def test_a_hunk_keeps_its_heading():
    diff = HEAD + HUNK + b"@@ -9 +9 @@  def voil\xc3\xa0 \r\n-c\n+d\n"
    assert [hunk.heading for hunk in parse_diff(diff)[0].hunks] == [b"", b"def voil\xc3\xa0"]
