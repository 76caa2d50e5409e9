"""One module per kind of step. A kind is imported only when a manifest uses it."""

KINDS = {
    "diff": "patchctl.registry.steps.diff:Diff",
    "ast": "patchctl.registry.steps.ast_rewrite:AstRewrite",
    "lazy-import": "patchctl.registry.steps.lazy_import:LazyImport",
    "add-import": "patchctl.registry.steps.add_import:AddImport",
    "text": "patchctl.registry.steps.text:Text",
    "copy": "patchctl.registry.steps.copy:Copy",
    "link": "patchctl.registry.steps.link:Link",
    "delete": "patchctl.registry.steps.delete:Delete",
    "backport": "patchctl.registry.steps.backport:Backport",
    "archive": "patchctl.registry.steps.archive:Archive",
}
