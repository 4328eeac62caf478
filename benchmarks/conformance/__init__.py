"""The official MCP conformance suite, run against both sides of tooltare."""
