"""Makes patches and keeps them up: from edits, from upstream, and for other releases."""
