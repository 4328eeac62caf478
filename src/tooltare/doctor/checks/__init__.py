"""One module for each kind of waste."""
