"""`survey --patch`."""

from support.project import replace
from support.wheels import make_wheel


def test_patch_names_what_is_tried(demo, index):
    make_wheel(index, "demo", "1.1", demo.files)
    for id in "abc":
        demo.patch(id, replace("demo/core.py", "10", "20"))
    rows = demo.run("survey", "demo==1.1", "--patch", "a", "--patch", "c", "--json").json["patches"]
    assert [row["id"] for row in rows] == ["a", "c"]
