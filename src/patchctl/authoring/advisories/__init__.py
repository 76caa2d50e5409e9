"""Goes from an OSV record to the commits that fix it, and to the releases that have them."""
