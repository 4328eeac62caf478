"""Start, watch, restart and stop the user's MCP servers."""
