"""Starting a client in a changed way, through flags, variables and temporary files alone.

A `LaunchBuilder` collects the changes and makes a `Launch`. A `LaneFilter` says what a lane leaves out.
"""
