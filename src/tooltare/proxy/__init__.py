"""The model wing."""
