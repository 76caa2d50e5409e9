"""The cached check, which runs at every container start. Its modules import almost nothing."""
