"""Turns edits made in an installed package into patches."""
