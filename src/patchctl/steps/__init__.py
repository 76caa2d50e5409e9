"""One module per kind of step. A kind is imported only when a manifest uses it."""

KINDS = {
    "diff": "patchctl.steps.diff:Diff",
    "ast": "patchctl.steps.ast_rewrite:AstRewrite",
    "lazy-import": "patchctl.steps.lazy_import:LazyImport",
    "add-import": "patchctl.steps.add_import:AddImport",
    "text": "patchctl.steps.text:Text",
    "copy": "patchctl.steps.copy:Copy",
    "link": "patchctl.steps.link:Link",
    "delete": "patchctl.steps.delete:Delete",
    "backport": "patchctl.steps.backport:Backport",
    "archive": "patchctl.steps.archive:Archive",
}
