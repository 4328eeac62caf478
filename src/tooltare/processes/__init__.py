"""Child processes.

A *process tree* is a program that we start for the user, with all its descendants. A *worker* is a child that runs
tooltare's own code. The *reaper* is a small process that ends every tree if tooltare itself is killed.
"""
