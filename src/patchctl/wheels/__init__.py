"""Writes patched wheels."""
