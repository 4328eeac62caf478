"""A trial in which a real model, given only one gateway's tools, works through tasks one at a time."""
