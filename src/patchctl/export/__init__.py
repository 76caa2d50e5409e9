"""Hands the patches to other tools: as patched wheels, and as statements for scanners."""
