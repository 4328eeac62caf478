"""Starting a client with a lane, through a proxy or as a dry run. None of these edits a user's file.

A *launch* is a command with its variables and temporary files. A *lane* is a named subset of tools and skills. A *dry
run* starts the real client headless against a local endpoint that answers by itself, to see what the client sends.
"""
