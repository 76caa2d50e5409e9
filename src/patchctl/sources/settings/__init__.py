"""What each installer's own files and variables say about indexes."""
