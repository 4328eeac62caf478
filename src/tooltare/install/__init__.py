"""`import`, `install` and `uninstall`, each as a plan of changes for the journal to make."""
