"""What vulnerability scanners are told about the patches."""
