"""Runs the manifests and commands of the GPU job in docs/ci.md, as the page has them."""

import difflib
import os
import re
import shlex
import shutil
import subprocess
import zipfile
from functools import cache

import pytest
from support.flashinfer import DCP_FILES, flashinfer_wheel, with_flashinfer
from support.manual import blocks, read
from support.project import PATCHCTL, snapshot, write_files
from support.wheels import real_packages, real_wheel, sha256

PAGE = read("ci.md")
CI_SCRIPT = blocks(PAGE, "sh")[0]
(ADD_THE_BUNDLED_PATCH,) = blocks(read("ci.md", "The bundled patches"), "sh")
MANIFESTS = dict(re.findall(r"```toml\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
IDS = ("moe-cubin-pool", "team-dcp", "transformers-symlink")
CUBINS = 1696


@cache
def team_diff():
    """The DCP change as teams carry it: with a section for tests/, and no trailing spaces."""
    old, new = (zipfile.Path(flashinfer_wheel(version)) for version in ("0.6.15", "0.6.17"))
    sides = {name: [(wheel / name).read_text() for wheel in (old, new)] for name in DCP_FILES}
    sides["tests/attention/test_mla.py"] = ["import torch\n", "import pytest\nimport torch\n"]
    lines = []
    for name, texts in sides.items():
        lines.append(f"diff --git a/{name} b/{name}\n")
        lines += difflib.unified_diff(
            *(text.splitlines(keepends=True) for text in texts), f"a/{name}", f"b/{name}"
        )
    assert " \n" in lines
    return "".join("\n" if line == " \n" else line for line in lines)


class Job:
    """A CI job whose home, /opt and artifact server are the test's own."""

    def __init__(self, project, server):
        self.project, self.server = project, server
        self.runner = project.folder / "runner"
        self.pool = self.runner / "opt/trtllm_gen_moe_cubin_pool"
        self.cache = self.runner / "home/.cache/flashinfer"
        self.exported = project.folder / "github.env"
        self.env = {"HOME": str(self.runner / "home"), "GITHUB_ENV": str(self.exported)}

    def write_registry(self, cubins):
        archive = self.project.folder / "cubin-pool.zip"
        with zipfile.ZipFile(archive, "w") as pool:
            pool.writestr("cubin-pool/include/kernels.h", "#pragma once\n")
            for number in range(cubins):
                pool.writestr(f"cubin-pool/sm100/{number}.cubin", f"kernel {number}")
        self.server.files[archive.name] = archive
        for path, manifest in MANIFESTS.items():
            filled = (
                manifest.replace("https://artifacts.example.com/", self.server.url(""))
                .replace("0" * 64, sha256(archive))
                .replace('"/opt/', f'"{self.pool.parent}/')
            )
            write_files(self.project.folder, {path: filled})
        write_files(self.project.registry, {"team-dcp/dcp.txt": team_diff()})

    def shell(self, script, *options):
        """`options` go to every patchctl command."""
        patchctl = f'{shlex.join(PATCHCTL)} "$@" {shlex.join(map(str, options))}'
        return subprocess.run(
            ["sh", "-ec", f"patchctl() {{ {patchctl}; }}\n{script}"],
            cwd=self.project.folder,
            env=os.environ | self.env,
            capture_output=True,
            text=True,
        )

    def run_script(self):
        return self.shell(CI_SCRIPT, "--python", self.project.python)

    def run(self, *arguments):
        return self.project.run(*arguments, env=self.env)


@pytest.fixture
def job(project, server):
    with_flashinfer(project, "0.6.15")
    project.add_to_path(real_packages("transformers==5.12.1", without="transformers"))
    project.install_wheel(real_wheel("transformers==5.12.1"))
    job = Job(project, server)
    write_files(job.cache, {"0.6.15/100a/mla.so": "stale", "cubins/gemm.cubin": "downloaded"})
    write_files(job.pool, {"leftover.cubin": "from an earlier pool"})
    added = job.shell(ADD_THE_BUNDLED_PATCH)
    assert added.returncode == 0, added.stderr
    return job


def test_two_lines_replace_the_script(job):
    job.write_registry(CUBINS)
    site, earlier_pool = job.project.snapshot(), snapshot(job.pool)

    result = job.run_script()
    assert result.returncode == 0, result.stderr
    assert job.exported.read_text() == f"MOE_CUBIN_POOL={job.pool}\n"
    assert job.run("check", "--json").states == dict.fromkeys(IDS, "applied")
    assert "enable_dcp" in job.project.read(DCP_FILES[0])
    assert len(list(job.pool.rglob("*.cubin"))) == CUBINS
    assert os.listdir(job.cache) == ["cubins"]

    write_files(job.cache, {"0.6.15/100a/mla.so": "fresh"})
    shutil.rmtree(os.environ["PATCHCTL_CACHE_DIR"])
    assert job.run("apply", "--json").json["changed"] is False
    assert len(job.server.requests) == 1
    assert (job.cache / "0.6.15/100a/mla.so").read_text() == "fresh"

    job.run("revert", "--all")
    assert (job.project.snapshot(), snapshot(job.pool)) == (site, earlier_pool)
    assert (job.cache / "cubins/gemm.cubin").exists()


def test_a_pool_that_lacks_a_cubin_fails_the_job_and_changes_nothing(job):
    job.write_registry(CUBINS - 1)
    before = job.project.snapshot(), snapshot(job.runner)

    result = job.run_script()
    assert result.returncode == 1
    assert re.search(rf"expected {CUBINS} files .* found {CUBINS - 1}", result.stderr)
    assert (job.project.snapshot(), snapshot(job.runner)) == before
    assert not job.exported.exists()
