"""The guard: the hook in each registry's wheel, and the judgement and repair that it asks for."""
