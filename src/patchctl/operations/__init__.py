"""One module per verb, which the public API re-exports, and what the verbs share."""
