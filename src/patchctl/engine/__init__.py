"""What the verbs share: lock, plan, download what the plan lacks, and carry it out."""
