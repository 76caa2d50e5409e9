"""What patchctl keeps in an environment, and the one way in which it writes there."""
