"""Paths, and every call that differs between operating systems."""
