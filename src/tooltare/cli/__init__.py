"""The command line. A command parses its options, calls one function of another package, and prints.

Related commands share a module, which is imported only when one of them is used. `main.py` has the table.
"""
