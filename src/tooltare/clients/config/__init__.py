"""What the clients' `setup` modules are built from, and the questions asked of a `Setup`."""
