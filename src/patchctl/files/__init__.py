"""Files as values, so that a change can be planned before anything is written."""
