"""Tools, their names, their risk and their signatures."""
