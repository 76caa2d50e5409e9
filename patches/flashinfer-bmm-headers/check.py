"""Holds when the loader would find each header with its checksum, and have nothing to write."""

import hashlib
import importlib.util
from pathlib import Path

cubins = Path(importlib.util.find_spec("flashinfer_cubin").origin).with_name("cubins")
headers = cubins / "flashinfer/trtllm/batched_gemm/trtllmGen_bmm_export"
artifact = (headers / ".artifact_hash").read_text()
assert artifact == artifact.strip(), "the loader would rewrite .artifact_hash"

rows = map(str.split, (cubins / artifact / "checksums.txt").read_text().splitlines())
digests = {
    path.partition(f"{headers.name}/")[2]: digest for digest, path in rows if headers.name in path
}
assert digests, "checksums.txt lists no headers"
for name, digest in digests.items():
    assert hashlib.sha256((headers / name).read_bytes()).hexdigest() == digest, f"{name} differs"
