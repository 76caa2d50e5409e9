"""Takes a fix's tests from upstream, with what they need, and finds those that prove it."""
