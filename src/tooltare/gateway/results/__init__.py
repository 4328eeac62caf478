"""Shorten, read back and mask what tools return."""
