"""What MCP servers and lanes cost."""
