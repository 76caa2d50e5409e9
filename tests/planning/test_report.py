"""What API users get stays plain, whatever types carry it inside."""

from patchctl.model import Alert, EnvResult, Listener, Report


def test_an_alert_is_a_plain_note_that_stays_an_alert_in_another_report():
    report = Report(notes=["first"])
    report.take_notes(Report(notes=[Alert("saved"), "last"]))
    assert report.notes == ["first", "saved", "last"]
    assert set(map(type, report.notes)) == {str}
    assert report.alerts == {"saved"}


def test_the_attributes_of_other_verbs_are_empty():
    report = Report()
    report.result = EnvResult({"A": "1"})
    assert report.env == {"A": "1"}
    assert (report.diff, report.vex) == (b"", {})
    assert report.findings == report.bundled == report.differences == []
    assert report.advisories == report.releases == []


def test_one_progress_function_gets_every_kind_of_message():
    seen = []
    listener = Listener.of(lambda *message: seen.append(message))
    listener("task", 1, 2)
    listener.detail("detail", 0, 0)
    listener.handover("handover", 0, 0)
    assert seen == [("task", 1, 2), ("detail", 0, 0), ("handover", 0, 0)]
