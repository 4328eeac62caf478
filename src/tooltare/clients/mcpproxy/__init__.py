"""MCPProxy."""
