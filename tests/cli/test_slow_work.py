"""A terminal shows that work goes on, also where the work itself reports nothing."""

from support.project import replace
from support.terminal import on_terminal


def test_a_silent_wait_gets_a_spinner(demo):
    demo.patch("a", replace("demo/core.py", "10", "20"))
    (demo.site / "slow.pth").write_text("import time; time.sleep(2)\n")
    assert "Working" in on_terminal(demo.command("status"), demo.folder)


def test_nothing_is_drawn_over_a_recorded_script(demo):
    script = f"echo begin; sleep 2; echo end; echo '# x' >> {demo.site}/demo/core.py"
    said = on_terminal([*demo.command("record", "a"), "--", "sh", "-c", script], demo.folder)
    assert "begin\nend\n" in said
