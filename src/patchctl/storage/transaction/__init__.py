"""The one way in which patchctl writes to an environment, and recovers from a crash."""
