"""What the clients' `launch` and `lane` modules are built from."""
