import json
import shutil
import subprocess

import pytest
from support.project import replace

VALUE = "a $HOME `n \"b\" 'c' “d” $(exit 3) é名😀\nnext"


@pytest.fixture
def script(demo):
    demo.patch("a", replace("demo/core.py", "10", "20"))
    with open(demo.registry / "a/patch.toml", "a", encoding="utf-8") as manifest:
        manifest.write(f"[env]\nFLAG = {json.dumps(VALUE, ensure_ascii=False)}\n")
    demo.run("apply")
    return demo.run("env", "--format", "powershell").out


def test_a_variable_is_one_line_of_ascii(script):
    assert script.isascii() and script.count("\n") == 1
    assert script.startswith(
        '$env:FLAG = "a `$HOME ``n `"b`" \'c\' $([char]::ConvertFromUtf32(8220))'
    )


@pytest.mark.skipif(not shutil.which("pwsh"), reason="needs PowerShell")
def test_powershell_reads_the_value_back(script):
    code = "$input | Invoke-Expression; [Text.Encoding]::UTF8.GetBytes($env:FLAG) -join ' '"
    said = subprocess.check_output(["pwsh", "-NoProfile", "-c", code], input=script, text=True)
    assert bytes(map(int, said.split())).decode() == VALUE
