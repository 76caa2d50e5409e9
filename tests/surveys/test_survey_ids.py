"""A survey of named patches."""

import pytest
from support.project import replace
from support.wheels import make_wheel

import patchctl


def test_only_the_named_patches_are_tried(demo, index):
    make_wheel(index, "demo", "1.1", demo.files)
    demo.patch("a", replace("demo/core.py", "10", "20"))
    demo.patch("b", replace("demo/core.py", "hello", "hi"))
    demo.patch("c", replace("other.py", "1", "2"), package="other")
    where = {"registry": demo.registry, "python": demo.python}
    findings = patchctl.survey("demo==1.1", ids="b", **where).findings
    assert [(each.id, each.version, each.verdict) for each in findings] == [("b", "1.1", "needed")]
    with pytest.raises(patchctl.UsageError, match="no patch 'd'"):
        patchctl.survey(ids=["d"], **where)
    with pytest.raises(patchctl.UsageError, match="c is for none of the packages"):
        patchctl.survey("demo==1.1", ids=["a", "c"], **where)
