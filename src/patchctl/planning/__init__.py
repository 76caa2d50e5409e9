"""Wanted patches and current files in, changes and states out. Nothing here writes."""
