"""Dry runs: a real client against a loopback endpoint that answers by itself."""
