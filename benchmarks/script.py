"""Two bundled patches with their checks, beside the shell script that they replace."""

import subprocess

from harness import Job, quietly, race, show, tool, with_patchctl
from support.project import ROOT, write_files
from support.wheels import real_packages, real_wheel

# What `import flashinfer` needs on a machine with no GPU.
RUNTIME = (
    *("torch==2.13.0", "apache-tvm-ffi<0.2", "click", "einops", "numpy", "nvidia-ml-py"),
    *("packaging", "requests", "tabulate", "tqdm", "cuda-python", "ninja"),
)
SCRIPT = """\
set -e
export PATH="$PWD/venv/bin:$PATH" FLASHINFER_WORKSPACE_BASE="$PWD"
site=$(python -c 'import flashinfer; print(flashinfer.__path__[0].rpartition("/")[0])')
if patch -p1 -N --dry-run -d "$site" < dcp.diff; then patch -p1 -d "$site" < dcp.diff; fi
python -c 'import inspect, flashinfer
decode = flashinfer.decode.trtllm_batch_decode_with_kv_cache_mla
assert "enable_dcp" in inspect.signature(decode).parameters'
sed -i -E 's/^( +(resolved_module_file|source_file_path) = Path\\(\\w+\\))\\.resolve\\(\\)/\\1/' \\
    "$site/transformers/dynamic_module_utils.py"
python {check}
"""


def main(folder):
    ours, theirs = (with_patchctl(folder / name) for name in ("ours", "theirs"))
    for project in (ours, theirs):
        project.pip("install", "transformers==5.12.1")
        project.pip("install", "--no-deps", real_wheel("flashinfer-python==0.6.15"))
        project.add_to_path(real_packages(*RUNTIME))
    quietly(ours, "add", "flashinfer-dcp", "transformers-symlink")()
    diff = tool(ours, "diff", "flashinfer-dcp").run()
    check = ROOT / "patches/transformers-symlink/check.py"
    write_files(theirs.folder, {"dcp.diff": diff, "ci.sh": SCRIPT.format(check=check)})
    edited = theirs.site / "transformers/dynamic_module_utils.py"
    original = edited.read_bytes()

    def undo_script():
        subprocess.run(["patch", "-Rsp1", "-d", theirs.site], input=diff, check=True)
        assert edited.read_bytes() != original
        edited.write_bytes(original)

    def jobs(revert, undo):
        return {
            "patchctl apply": tool(ours, "apply", "--offline", after=revert),
            "the script": Job(["sh", "ci.sh"], theirs.folder, after=undo),
        }

    first = race(jobs(quietly(ours, "revert", "--all"), undo_script), 3)
    show("flashinfer-dcp and transformers-symlink", first, "the script")
    again = race(jobs(lambda: None, lambda: None), 1)
    show("the same, run again", again, "the script")
