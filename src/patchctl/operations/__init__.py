"""One module per verb. The public API re-exports them."""
