"""Editing a user's files: a change of values, its diff, and the journal that can take it back."""
