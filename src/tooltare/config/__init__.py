"""Settings and lanes."""
