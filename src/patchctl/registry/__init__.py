"""Patches: their manifests, the kinds of step and check, and the folders that hold them."""
