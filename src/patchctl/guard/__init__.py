"""The guard: a hook in each registry's wheel, and the child process that does its slow work."""
