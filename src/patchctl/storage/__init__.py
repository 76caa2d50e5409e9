"""The formats that patchctl stores in an environment."""
