"""Plans the edits that make a registry a package, and a dependency of its project."""
