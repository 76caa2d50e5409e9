"""One module per kind of post-condition. A kind is imported only when a manifest uses it."""

KINDS = {
    "signature": "patchctl.registry.checks.signature:Signature",
    "import": "patchctl.registry.checks.imports:Imports",
    "python": "patchctl.registry.checks.python:Python",
    "pytest": "patchctl.registry.checks.pytest:Pytest",
    "text": "patchctl.registry.checks.text:Text",
    "files": "patchctl.registry.checks.files:Files",
    "unchanged": "patchctl.registry.checks.unchanged:Unchanged",
}
