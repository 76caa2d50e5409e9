"""Manifests and bare diffs in, patches out."""
