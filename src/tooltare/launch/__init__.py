"""Starting a client with a lane, through a proxy or as a dry run. None of these edits a user's file."""
