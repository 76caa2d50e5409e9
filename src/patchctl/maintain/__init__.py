"""Trying patches on other releases, and capturing edits, for the maintainer's verbs."""
