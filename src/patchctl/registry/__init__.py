"""Reads manifests, and diffs that have no manifest ("bare" diffs), into patches."""
