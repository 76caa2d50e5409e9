"""The bundled FlashInfer patches under real imports, with CPU torch and flashinfer-cubin."""

import os
import re
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest
from support.flashinfer import BMM_HEADERS, DCP, LAZY_COMM, WATCH, with_flashinfer
from support.project import Project
from support.wheels import real_packages, real_wheel

pytestmark = pytest.mark.heavy

# What `import flashinfer` needs, less CuTe DSL, with which it fails on CPU torch.
RUNTIME = (
    *("torch==2.13.0", "apache-tvm-ffi<0.2", "click", "einops", "numpy", "nvidia-ml-py"),
    *("packaging", "requests", "tabulate", "tqdm", "cuda-python", "ninja"),
)
DCP_ENDS = ["0.6.15", "0.6.16.post4"]


@pytest.fixture
def project(monkeypatch, server):
    """A venv with torch, in a folder that another user can enter, as `tmp_path` is not."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        monkeypatch.setenv("FLASHINFER_WORKSPACE_BASE", folder)
        monkeypatch.setenv("FLASHINFER_CUBINS_REPOSITORY", server.url(""))
        monkeypatch.setenv("FLASHINFER_CUDA_ARCH_LIST", "10.0a")
        project = Project(Path(folder))
        project.add_to_path(real_packages(*RUNTIME))
        yield project


DECODE = """\
import inspect
from unittest import mock

import torch
from flashinfer.decode import trtllm_batch_decode_with_kv_cache_mla as decode
from flashinfer.mla import _core
from flashinfer.trace.templates.attention import trtllm_batch_decode_mla_trace_dispatch as trace

def tensors(rope):
    return dict(
        query=torch.zeros(1, 1, 128, 512 + rope, dtype=torch.bfloat16),
        kv_cache=torch.zeros(2, 1, 64, 512 + rope, dtype=torch.bfloat16),
        workspace_buffer=torch.zeros(1024, dtype=torch.uint8),
        qk_nope_head_dim=128,
        kv_lora_rank=512,
        qk_rope_head_dim=rope,
        block_tables=torch.zeros(1, 2, dtype=torch.int32),
        seq_lens=torch.ones(1, dtype=torch.int32),
        max_seq_len=1,
    )

def refuses(error, words, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except error as refusal:
        assert words in str(refusal), refusal
    else:
        raise AssertionError(f"no refusal about {words}")

assert "enable_dcp" in inspect.signature(decode).parameters
refuses(ValueError, "return_lse", decode, **tensors(64), enable_dcp=True, cp_world=2)
refuses(NotImplementedError, "enable_dcp", trace, enable_dcp=True)

lengths = torch.ones(1, dtype=torch.int32)
refuses(NotImplementedError, "0.6.17", decode, **tensors(64), sparse_mla_top_k_lens=lengths)
refuses(NotImplementedError, "0.6.17", decode, **tensors(0), sparse_mla_top_k=64)
forward = _core.TrtllmGenMlaDecodeRunner.forward
refuses(NotImplementedError, "0.6.17", forward, None, [None] * 4 + [lengths])
query, cache, *_, table, _, _ = tensors(0).values()
shape_check = _core._check_trtllm_gen_mla_shape
refuses(ValueError, "Unsupported MLA dimensions", shape_check, query, cache, 512, 0, 0, table, 64)

# The device's properties and the compiled op are stand-ins. All the Python between is real.
op = mock.Mock()
with mock.patch.multiple(
    _core,
    get_trtllm_gen_fmha_module=lambda: mock.Mock(trtllm_paged_attention_decode=op),
    get_device_sm_count=lambda device: 148,
    get_compute_capability=lambda device: (9, 0),
):
    ordinary = tensors(64) | {"backend": "trtllm-gen", "enable_pdl": False}
    decode(**ordinary)
    counters = op.call_args.args[6]
    offsets = torch.tensor([0, 1], dtype=torch.int32)
    ragged = ordinary | {"query": ordinary["query"][0], "cum_seq_lens_q": offsets}
    decode(**ragged)
    decode(**ragged, multi_ctas_kv_counter_buffer=counters)
    assert op.call_args.args[6] is counters
    for unfit in (counters[1:], counters.repeat(2)[::2], counters.to("meta")):
        name = "multi_ctas_kv_counter_buffer"
        refuses(ValueError, name, decode, **ragged, **{name: unfit})
print(*(len(call.args) for call in op.call_args_list))
"""


@pytest.mark.parametrize(("version", "arguments"), [("0.6.15", "31"), ("0.6.16.post4", "32")])
def test_decoding_reaches_the_op_and_refuses_what_it_cannot_pass(project, version, arguments):
    with_flashinfer(project, version, DCP).run("apply")
    assert project.evaluate(DECODE).split() == [arguments] * 3


COMPILE = """\
import site
import torch
import flashinfer

site.addsitedir({cute_dsl!r})
from flashinfer.cute_dsl.attention.monolithic import mla_decode

mla_decode.get_max_active_clusters = lambda size: 74  # It would ask the GPU.
for dtype in (torch.bfloat16, torch.float8_e4m3fn):
    kernel = mla_decode._get_compiled_mla_kernel(
        dtype, torch.bfloat16, 64, 512, 64, 128, 1, False, True, False, False,
        enable_dcp=True, cp_world=2,
    )
    print(callable(kernel))
"""


@pytest.mark.parametrize("version", DCP_ENDS)
def test_the_dcp_kernels_compile_for_blackwell(project, version):
    with_flashinfer(project, version, DCP).run("apply")
    code = COMPILE.format(cute_dsl=str(real_packages("nvidia-cutlass-dsl==4.9.1")))
    assert project.evaluate(code, env={"CUTE_DSL_ARCH": "sm_100a"}).split() == ["True"] * 2


TWO_RANKS = """\
import os, sys, threading
from concurrent.futures import ThreadPoolExecutor

import flashinfer.comm
from flashinfer.comm import mixed_comm, mnnvl

assert "flashinfer.comm.fd_exchange" not in sys.modules
barrier, gathered = threading.Barrier(2, timeout=60), [None, None]
writers = [os.pipe()[1] for _ in range(2)]

class Rank:
    def __init__(self, rank):
        self.Get_rank, self.Get_size = (lambda: rank), (lambda: 2)

    def allgather(self, value):
        gathered[self.Get_rank()] = value
        barrier.wait()
        return list(gathered)

def exchange(rank):
    posix = mnnvl.cuda.CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
    return mnnvl.handle_allgather(mnnvl.HandleExchanger(Rank(rank), rank, 2, posix), writers[rank])

with ThreadPoolExecutor(2) as ranks:
    for received in ranks.map(exchange, range(2)):
        assert list(map(os.path.sameopenfile, received, writers)) == [True, True]
assert mixed_comm.send_fd_dgram is sys.modules["flashinfer.comm.fd_exchange"].send_fd_dgram
"""


@pytest.mark.parametrize("version", ["0.6.16", "0.6.16.post3"])
def test_comm_imports_and_two_ranks_exchange_handles(project, version):
    with_flashinfer(project, version, DCP, LAZY_COMM, WATCH)
    if project.evaluate("import sys; print(sys.version_info >= (3, 12))") == "True":
        pytest.skip("this Python has array.array[int]")
    error = project.execute("import flashinfer.comm").stderr.splitlines()[-1]
    assert re.match(r"TypeError: .*not subscriptable", error)
    project.run("apply")
    project.evaluate(TWO_RANKS)


LOAD_HEADERS = """\
import os
from flashinfer import artifacts
from flashinfer.jit import fused_moe, moe_utils

if {unprivileged} and os.getuid() == 0:
    os.setgroups([])
    os.setgid(65534)
    os.setuid(65534)
for module, generate in [
    (fused_moe, fused_moe.gen_trtllm_gen_fused_moe_sm100_module),
    (moe_utils, moe_utils.gen_moe_utils_module),
]:
    module.gen_jit_spec = lambda *arguments, **keywords: None  # What follows needs nvcc.
    generate()
"""
CANNOT_WRITE = r"PermissionError: .*/flashinfer_cubin/cubins/flashinfer"


def with_cubins(project, version):
    wheel = real_wheel(f"flashinfer-cubin=={version}")
    with_flashinfer(project, version, BMM_HEADERS).install_wheel(wheel)
    return wheel


def load_headers_read_only(project):
    subprocess.run(["chmod", "-R", "a-w", project.site], check=True)
    try:
        return project.execute(LOAD_HEADERS.format(unprivileged=True))
    finally:
        subprocess.run(["chmod", "-R", "u+w", project.site], check=True)


@pytest.mark.parametrize("version", ["0.6.5", "0.6.6", "0.6.7"])
def test_the_loader_finds_its_headers_offline_and_read_only(project, server, version):
    wheel = with_cubins(project, version)
    assert re.search(CANNOT_WRITE, load_headers_read_only(project).stderr)
    before = project.snapshot()

    assert project.run("apply", "--json").states == {BMM_HEADERS: "applied"}
    project.assert_record_is_true()
    loaded = load_headers_read_only(project)
    assert loaded.returncode == 0, loaded.stderr
    assert server.requests == []

    project.run("revert", "--all")
    assert project.snapshot() == before

    with zipfile.ZipFile(wheel) as archive:
        headers = [name for name in archive.namelist() if "/trtllmGen_bmm_export/" in name]
        server.files = {Path(name).name: archive.read(name) for name in headers}
    project.evaluate(LOAD_HEADERS.format(unprivileged=False))
    assert len(server.requests) == len(headers) == 17


def test_the_fixed_loader_downloads_nothing_without_the_patch(project, server):
    with_cubins(project, "0.6.7.post1")
    assert project.run("apply", "--json").states == {BMM_HEADERS: "not-needed"}
    # It links the headers into place on first use, so that one run needs a writable tree.
    assert re.search(CANNOT_WRITE, load_headers_read_only(project).stderr)
    project.evaluate(LOAD_HEADERS.format(unprivileged=False))
    assert load_headers_read_only(project).returncode == 0
    assert server.requests == []
