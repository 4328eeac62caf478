"""The error that a user is meant to read."""


class TooltareError(Exception):
    """Bad usage or input. Its message is one line that names the cause and the remedy."""
