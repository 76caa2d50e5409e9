"""A stale patched wheel is to be rebuilt, since its next install would undo an `apply`."""

import shlex
import shutil

import pytest
from support.project import replace


@pytest.mark.parametrize("change", ["edited", "added", "removed"])
def test_following_the_hint_makes_check_pass(demo, index, change):
    shutil.copy(demo.wheel, index)
    demo.patch("a", replace("demo/core.py", "10", "20"))
    demo.patch("b", replace("demo/core.py", "hello", "hi"))

    def install(*words):
        (made,) = demo.run(*words, "--json").json["files"]
        demo.install_wheel(demo.folder / made)

    install("wheel", "demo==1.0", "-o", "DIR")
    if change == "removed":
        shutil.rmtree(demo.registry / "b")
    else:
        demo.patch("b" if change == "edited" else "c", replace("demo/core.py", "* 2", "* 3"))
    said = demo.run("check", code=1).err
    assert "patchctl apply" not in said
    install(*shlex.split(said.partition(": patchctl ")[2].partition(",")[0]))
    demo.run("check")
