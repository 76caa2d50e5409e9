"""Works out file changes and patch states from a request. Nothing here writes to disk."""
