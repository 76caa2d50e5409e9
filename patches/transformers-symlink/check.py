"""Hashes custom model code that is laid out as the Hugging Face cache does it."""

import tempfile
from pathlib import Path

from transformers.dynamic_module_utils import _compute_local_source_files_hash


def hash_of_snapshot(helper_source):
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch).resolve() / "models--example--custom"
        snapshot = model / "snapshots" / "0123abcd"
        snapshot.mkdir(parents=True)
        (model / "blobs").mkdir()
        sources = {"modeling.py": "from .helper import WIDTH\n", "helper.py": helper_source}
        for number, (name, source) in enumerate(sources.items()):
            (model / "blobs" / f"blob{number}").write_text(source)
            (snapshot / name).symlink_to(f"../../blobs/blob{number}")
        return _compute_local_source_files_hash(snapshot, snapshot / "modeling.py")


digest = hash_of_snapshot("WIDTH = 1\n")
assert len(digest) == 16, digest
assert digest == hash_of_snapshot("WIDTH = 1\n"), "the hash depends on where the cache lies"
assert digest != hash_of_snapshot("WIDTH = 2\n"), "the hash ignores an imported file"
