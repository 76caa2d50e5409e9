"""Real FlashInfer releases, and what their source says about itself."""

import ast
import re
from functools import cache

from support.wheels import real_wheel

DCP = "flashinfer-dcp"
LAZY_COMM = "flashinfer-lazy-comm"
BMM_HEADERS = "flashinfer-bmm-headers"
WATCH = "flashinfer-autotuner-watch"

CORE = "flashinfer/mla/_core.py"
DCP_FILES = [
    CORE,
    "flashinfer/cute_dsl/attention/mla_dispatch.py",
    *(
        f"flashinfer/cute_dsl/attention/monolithic/mla_{name}.py"
        for name in ("decode", "decode_fp16", "decode_fp8", "helpers")
    ),
]

# Each callee in CORE that is C++, with the file and the function that declare it.
_LAUNCHER = "trtllm_fmha_kernel_launcher.cu"
_DECODE = (_LAUNCHER, "trtllm_paged_attention_decode")
_OPS = {
    "self._run": _DECODE,
    "get_trtllm_gen_fmha_module().trtllm_paged_attention_decode": _DECODE,
    "run_func": (_LAUNCHER, "trtllm_paged_attention_decode_sparse_mla_dsv4"),
    "self._cached_module.plan": ("batch_mla_binding.cu", "BatchMLAPagedAttentionPlan"),
    "self._cached_module.run": ("batch_mla_binding.cu", "BatchMLAPagedAttentionRun"),
    "self._cached_module.cutlass_mla_paged_attention": (
        "flashinfer_mla_binding.cu",
        "CutlassMLAPagedAttention",
    ),
}


def flashinfer_wheel(version):
    return real_wheel(f"flashinfer-python=={version}")


def with_flashinfer(project, version, *patches):
    project.install_wheel(flashinfer_wheel(version))
    for id in patches:
        project.bundled(id)
    return project


def op_arities(site):
    """For each C++ call in CORE: the callee, the arguments passed, and those declared."""
    arities = []
    for call in ast.walk(_parse((site / CORE).read_text())):
        # The CuTe DSL runner has a `_run` too, which is Python and takes only keywords.
        if isinstance(call, ast.Call) and call.args and (op := _OPS.get(ast.unparse(call.func))):
            # The profiler's buffer is passed with a star, and is declared only in its own builds.
            passed = sum(not isinstance(argument, ast.Starred) for argument in call.args)
            arities.append((ast.unparse(call.func), passed, _declared_arity(site, *op)))
    assert {callee for callee, _, _ in arities} == set(_OPS)
    return arities


def _declared_arity(site, file, function):
    source = (site / "flashinfer/data/csrc" / file).read_text()
    parameters = re.search(rf"^\S+ {function}\(([^)]*)\)", source, re.MULTILINE)[1]
    return len(re.sub(r"<[^<>]*>", "", parameters).split(","))


def broken_imports(site):
    """The names that a file of FlashInfer imports, anywhere, from or into DCP_FILES in vain."""
    replaced = {site / file for file in DCP_FILES}
    broken = set()
    for file in (site / "flashinfer").rglob("*.py"):
        source = file.read_text()
        if file not in replaced and not re.search(r"from \S*(mla|_core)\S* import", source):
            continue
        for node in ast.walk(_parse(source)):
            module = isinstance(node, ast.ImportFrom) and _origin(site, file, node)
            if module and (file in replaced or _file(module) in replaced):
                names = {alias.name for alias in node.names} - {"*"}
                broken |= {name for name in names if not _provides(module, name)}
    return broken


def _origin(site, file, node):
    """The path, less any suffix, of the FlashInfer module that `node` imports from."""
    parts = node.module.split(".") if node.module else []
    if node.level:
        return file.parents[node.level - 1].joinpath(*parts)
    return site.joinpath(*parts) if parts[0] == "flashinfer" else None


def _file(module):
    return module / "__init__.py" if module.is_dir() else module.with_suffix(".py")


def _provides(module, name):
    file = _file(module)
    return file.exists() and (
        _file(module / name).exists() or name in _top_names(_parse(file.read_text()))
    )


def _top_names(node):
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return {node.id}
    return set().union(*map(_top_names, ast.iter_child_nodes(node)))


@cache
def _parse(source):
    return ast.parse(source)
