"""GitHub cuts a long annotation, shows ten for a step, and drops a summary over 1 MiB."""

from urllib.parse import unquote

from support.project import check, replace

NOISY = "for _ in range(40): print('é%' * 150, flush=True)\nraise ValueError('the cause')"


def apply(demo, summary):
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    lines = demo.run("apply", code=1, env=github).err.splitlines()
    return [unquote(line.split("::", 2)[2]) for line in lines if line.startswith("::error ")]


def test_the_cause_comes_first_and_the_rest_is_cut(demo, tmp_path):
    demo.patch("a", replace("demo/core.py", "10", "20"))
    demo.patch("b", check("python", code=NOISY))
    (message,) = apply(demo, tmp_path / "summary")
    assert message.split("\n")[0].endswith("ValueError: the cause")
    assert 4000 < len(message.encode()) <= 4096 and message.endswith("the log has the rest.")
    rows = (tmp_path / "summary").read_text().splitlines()
    first = next(row for row in rows if "demo 1.0" in row)
    assert first.startswith("| failed | b |") and "the cause" in first


def test_many_problems_and_a_summary_that_is_nearly_full(demo, tmp_path):
    for number in range(12):
        demo.patch(f"p{number}", replace("demo/core.py", "10", "20"), versions="==2")
    summary = tmp_path / "summary"
    summary.write_text("\n" * (2**20 - 700))
    messages = apply(demo, summary)
    assert len(messages) == 10 and messages[-1] == "3 more problems are in the log"
    assert summary.stat().st_size <= 2**20
    text = summary.read_text()
    assert "Cut short" in text and "| uncovered | p0 |" in text and text.endswith("|\n")


def test_a_quoted_hunk_is_not_taken_for_the_cause(demo, tmp_path):
    diff = "--- a/demo/core.py\n+++ b/demo/core.py\n@@ -1 +1 @@\n-ABSENT = 1\n+WANTED = 2\n"
    demo.diff_patch("a", diff)
    (message,) = apply(demo, tmp_path / "summary")
    assert message.split("\n")[0].endswith("hunk 1 of demo/core.py")
    assert "WANTED = 2" in message
