"""Interpreters, and the distributions installed for them."""
