"""`tooltare report`: `runs` gathers the past, one module answers each question about it, and `sections` words it."""
