"""A project's settings, and its registry as a package."""
