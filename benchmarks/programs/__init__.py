"""Programs that the benchmarks start. Each is one file that imports nothing from this repository."""
