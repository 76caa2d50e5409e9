"""Moves a change to a release that it does not fit, by three-way merge."""
