"""A file system without `flock`."""

import errno
import fcntl
import os

import pytest
from support.faults import run_forked
from support.project import replace


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EBADF])
def test_reading_works_and_writing_is_refused_by_name(demo, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    def run(*words):
        where = ["--python", demo.python, "--registry", demo.registry]
        return run_forked([*words, *where], prepare=lambda: setattr(fcntl, "flock", refuse))

    demo.patch("a", replace("demo/core.py", "10", "20"))
    before = demo.snapshot()
    refused = run("apply")
    assert refused.code == 3 and f"cannot lock {demo.site}" in refused.text
    assert demo.snapshot() == before
    assert run("check").code == 1
    demo.run("apply")
    assert run("check").code == run("check", "--deep").code == 0
