"""Prints the tables of docs/performance.md. Run it with `nox -s bench`."""

import importlib
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

SUITES = ("peers", "script", "wheels", "scaling", "verbs", "adopt", "guard")

# Each suite patches environments of its own, and an active one would be the target.
for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
    os.environ.pop(name, None)

with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
    os.environ["PATCHCTL_CACHE_DIR"] = f"{scratch}/cache"
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    for suite in sys.argv[1:] or SUITES:
        start = time.monotonic()
        importlib.import_module(suite).main(Path(scratch, suite))
        print(f"The suite `{suite}` took {time.monotonic() - start:.0f} s.", file=sys.stderr)
