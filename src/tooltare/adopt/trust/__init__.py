"""What of a cloned project may be started."""
