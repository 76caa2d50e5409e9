"""What patchctl stores in an environment, and the transaction that writes it."""
