"""The Bill: what a request or a set of servers weighs."""
