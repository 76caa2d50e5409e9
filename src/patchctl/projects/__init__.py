"""A project's settings, and its registry as a package. The cached check loads the first two."""
