"""One module per kind of post-condition. A kind is imported only when a manifest uses it."""

KINDS = {
    "signature": "patchctl.checks.signature:Signature",
    "import": "patchctl.checks.imports:Imports",
    "python": "patchctl.checks.python:Python",
    "pytest": "patchctl.checks.pytest:Pytest",
    "text": "patchctl.checks.text:Text",
    "files": "patchctl.checks.files:Files",
    "unchanged": "patchctl.checks.unchanged:Unchanged",
}
