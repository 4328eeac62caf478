"""`import`, `install` and `uninstall`, each as a plan of changes for the journal to make.

To *import* a server is to copy its entry from a client's file into `tooltare.toml`. To *install* is to import a
client's servers, take their entries out of its files, and add one entry for the gateway. A server then has *moved*; one
that keeps its own entry *stays*.
"""
