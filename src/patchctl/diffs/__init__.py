"""Unified diffs: reading, placing, applying and writing them."""
