"""Editing a user's files so that nothing is lost and every edit can be undone.

A *change* is one file's content before and after an edit. A *step* is the changes of one command. The *journal* keeps
each step on disk, and is the only code that writes to a user's files.
"""
