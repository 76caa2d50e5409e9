"""Tries patches on other releases, each in a scratch install."""
